"""Features of a signal view, and the trust that its sensor still works."""

import torch
from torch import Tensor, nn

from demur_model.nn.encoders.encoder import Encoded, Encoder, NetworkEncoder
from demur_model.nn.encoders.signal_features import Projection
from demur_model.nn.encoders.waveform import Spectrum, interpolated
from demur_model.views import SignalView
from demur_model.views.signal_faults import Limits, doubts, measure, scaled

# A dead sensor is as good as missing. One that is too loud may be right, so it stays present, and doubted.
_LEAST_TRUST = 1e-3


class Window(nn.Module):
    """Readings [N, C, T], in the units of `Measures`: as they are, with no NaN, and as a power spectrum."""

    def __init__(self, view: SignalView) -> None:
        super().__init__()
        self.mean, self.spread = (nn.Buffer(torch.tensor(each)) for each in view.limits[:2])
        self.spectrum = Spectrum(view.length)

    def forward(self, given: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        readings = scaled(torch, given, self.mean, self.spread)
        # Said apart, since a runtime's Clip may turn NaN into a number.
        readings = torch.where(given.isnan(), torch.nan, readings)
        filled = interpolated(readings)
        return readings, filled, self.spectrum(filled)


class SensorCheck(nn.Module):
    """Trust [N, 1] in a window: that in its worst channel."""

    def __init__(self, view: SignalView) -> None:
        super().__init__()
        for name, values in view.limits._asdict().items():
            self.register_buffer(name, torch.tensor(values))

    def forward(self, readings: Tensor, filled: Tensor, power: Tensor) -> Tensor:
        limits = Limits(*map(self.get_buffer, Limits._fields))
        dropout, lost, *others = doubts(
            torch, measure(torch, readings, filled, power), limits, filled.shape[2]
        )
        dead, suspect = (torch.cat(each, 1).amax(1, keepdim=True) for each in ([dropout, lost], others))
        return (1 - dead) * (1 - suspect).clamp(min=_LEAST_TRUST)


class OwnNetwork(NetworkEncoder):
    """A user's network. It takes float [N, C, T] in the sensor's own units, with lost readings filled in."""

    def forward(self, readings: Tensor) -> Encoded:
        return Encoded(self.network(readings).flatten(1).float())


class SignalEncoder(Encoder):
    is_embedding = True

    def __init__(self, window: Window, features: Projection | OwnNetwork, check: SensorCheck | None) -> None:
        super().__init__()
        self.window, self.features, self.check = window, features, check

    def forward(self, given: Tensor) -> Encoded:
        readings, filled, power = self.window(given)
        if isinstance(self.features, OwnNetwork):
            features = self.features(filled * self.window.spread + self.window.mean).features
        else:
            features = self.features(filled, power)
        trust = (~given.isnan()).float().flatten(1).amax(1, keepdim=True)
        return Encoded(features, trust if self.check is None else trust * self.check(readings, filled, power))
