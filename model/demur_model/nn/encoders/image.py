"""Features of an image view, from a pretrained network or a user's own."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from demur_model.nn.encoders.camera import CameraCheck
from demur_model.nn.encoders.encoder import Encoded, NetworkEncoder


class ImageEncoder(NetworkEncoder):
    """The network takes float [N, channels, H, W] from 0, black, to 1, which is the level `white`."""

    def __init__(self, network: nn.Module, channels: int, white: float, camera: CameraCheck | None) -> None:
        super().__init__(network)
        self.channels = channels
        self.white = white
        self.camera = camera

    def forward(self, pixels: Tensor) -> Encoded:
        frames = to_frames(pixels, self.white)
        trust = None if self.camera is None else self.camera(frames)
        if pixels.is_floating_point():
            seen = (~pixels.isnan()).float().flatten(1).amax(1, keepdim=True)
            trust = seen if trust is None else trust * seen
        return Encoded(self.network(frames.expand(-1, self.channels, -1, -1)).flatten(1).float(), trust)


def to_frames(pixels: Tensor, white: float) -> Tensor:
    """[N, H, W, C] levels to [N, C, H, W] from 0 to 1. NaN is black, as a depth camera's "no reading" is."""
    if pixels.is_floating_point():
        pixels = torch.where(pixels.isnan(), 0, pixels).clamp(0.0, white)
    return pixels.permute(0, 3, 1, 2).float() / white


class PretrainedVision(nn.Module):
    """One vector an image from a Transformers model."""

    def __init__(
        self, model: nn.Module, mean: Sequence[float], deviation: Sequence[float], options: dict[str, bool]
    ) -> None:
        super().__init__()
        self.model = model
        self.mean = nn.Buffer(torch.tensor(mean, dtype=torch.float32).view(-1, 1, 1))
        self.deviation = nn.Buffer(torch.tensor(deviation, dtype=torch.float32).view(-1, 1, 1))
        self.options = options
        self.has_class_token = any(
            name.endswith(("cls_token", "class_embedding")) for name, _ in model.named_parameters()
        )

    def forward(self, frames: Tensor) -> Tensor:
        output = self.model(
            pixel_values=(frames - self.mean) / self.deviation,
            output_hidden_states=not self.has_class_token,
            **self.options,
        )
        last: Tensor = output.last_hidden_state
        if last.ndim == 3:  # [N, tokens, width]
            return last[:, 0] if self.has_class_token else last.mean(1)
        # A convolutional network's last stage is tuned to its old classes; the one before is more general.
        earlier = [stage for stage in output.hidden_states if stage.shape[2] > last.shape[2]][-1:]
        return torch.cat([stage.mean((2, 3)) for stage in (*earlier, last)], 1)
