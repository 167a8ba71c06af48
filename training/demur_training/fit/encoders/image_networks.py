"""An image view's network, the size that suits it, and what its encoder learns from the training frames."""

import inspect
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from demur_model.errors import SettingsError
from demur_model.nn.encoders.camera import CameraCheck, Look
from demur_model.nn.encoders.image import ImageEncoder, PretrainedVision, to_frames
from demur_model.views import ImageView
from demur_training.data.dataset import Dataset, Indices
from demur_training.fit.encoders.pretrained import Pretrained, first_line

DEFAULT_IMAGE_ENCODER = "facebook/dinov2-small"

_USUAL_SIDE = 224
_IMAGENET_MEAN, _IMAGENET_DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
# Small images are enlarged this far, and not to the network's own size: below it accuracy drops steeply,
# and above it little is gained for the time.
_FEWEST_PATCHES, _SMALLEST_SIDE = 11, 128
_SAMPLED_FRAMES, _SAMPLED_PER_CLASS, _FRAMES_AT_ONCE = 1000, 20, 32


def pretrained_network(view: ImageView, source: Pretrained, size: int | None) -> tuple[ImageView, nn.Module]:
    return _transformers_network(view, source.model, source.preprocessing(), source.name, size)


def own_network(view: ImageView, network: nn.Module, size: int | None) -> tuple[ImageView, nn.Module]:
    name = type(network).__name__
    if hasattr(network, "main_input_name"):
        return _transformers_network(view, network, {}, name, size)
    sized = view.model_copy(update={"encoder": name} | ({"height": size, "width": size} if size else {}))
    _channels_taken(sized, network)
    return sized, network


def build_encoder(view: ImageView, network: nn.Module, dataset: Dataset, camera_check: bool) -> ImageEncoder:
    rows = _sample(dataset, dataset.present[:, dataset.views.index(view)])
    white = 255.0
    if view.bits == 16:
        # Few 16-bit images use their whole range: depth in millimetres, or a sensor of 12 bits.
        brightest = torch.cat(
            [pixels.flatten(1).quantile(0.99, 1) for pixels in _pixels(dataset, view, rows)]
        )
        white = max(1.0, float(brightest.quantile(0.95, interpolation="higher")))
    camera = None
    if camera_check:
        looks = [Look.of(to_frames(pixels, white)) for pixels in _pixels(dataset, view, rows)]
        camera = CameraCheck(
            Look(*map(torch.cat, zip(*looks, strict=True))), torch.tensor(dataset.labels[rows])
        )
    return ImageEncoder(network, _channels_taken(view, network), white, camera)


def _transformers_network(
    view: ImageView, model: Any, preprocessing: dict[str, Any], name: str, size: int | None
) -> tuple[ImageView, nn.Module]:
    model = getattr(model, "vision_model", model)
    config, arguments = model.config, inspect.signature(model.forward).parameters
    if "pixel_values" not in arguments:
        raise SettingsError(f"The encoder {name} doesn't take images, which the view {view.name!r} holds.")
    mean: Sequence[float] = (0.0,)
    deviation: Sequence[float] = (1.0,)
    if preprocessing.get("do_normalize", True):
        channels = getattr(config, "num_channels", 3)
        mean = preprocessing.get("image_mean") or _IMAGENET_MEAN[:channels]
        deviation = preprocessing.get("image_std") or _IMAGENET_DEVIATION[:channels]
    options = {"interpolate_pos_encoding": True} if "interpolate_pos_encoding" in arguments else {}
    network = PretrainedVision(model, mean, deviation, options).eval()
    native = _native_side(preprocessing, config)
    side = size or _side_for(
        view, native, getattr(config, "patch_size", None) if network.has_class_token else None
    )
    sized = view.model_copy(update={"height": side, "width": side, "encoder": name})
    try:
        _channels_taken(sized, network)
    except SettingsError:
        if size or side == native:
            raise
        return _transformers_network(view, model, preprocessing, name, native)
    return sized, network


def _native_side(preprocessing: dict[str, Any], config: Any) -> int:
    size = preprocessing.get("crop_size") or preprocessing.get("size") or getattr(config, "image_size", None)
    if isinstance(size, dict):
        size = size.get("height") or size.get("shortest_edge")
    return size if isinstance(size, int) else _USUAL_SIDE


def _side_for(view: ImageView, native: int, patch: object) -> int:
    step, smallest = (patch, _FEWEST_PATCHES * patch) if isinstance(patch, int) else (32, _SMALLEST_SIDE)
    own = max(view.height, view.width, smallest)
    return native if own >= min(native, _USUAL_SIDE) else min(native, -(-own // step) * step)


@torch.no_grad()
def _channels_taken(view: ImageView, network: nn.Module) -> int:
    """The view's own, or three copies of a grey one."""
    for channels in sorted({view.channels, 3}):
        try:
            output = network(torch.zeros(2, channels, view.height, view.width))
        except Exception as error:  # a user's network may raise anything
            cause = first_line(error)
        else:
            if isinstance(output, Tensor) and output.ndim >= 2 and len(output) == 2:
                return channels
            cause = "it must return one tensor, with a row of features for each image"
    raise SettingsError(
        f"The encoder of {view.name!r} fails on images of {view.height} × {view.width} "
        f"(the setting image_size changes that): {cause}."
    )


def _sample(dataset: Dataset, present: Any) -> Indices:
    """Evenly spread rows of every class."""
    each = max(_SAMPLED_PER_CLASS, _SAMPLED_FRAMES // len(dataset.classes))
    by_class = [np.flatnonzero(present & (dataset.labels == label)) for label in range(len(dataset.classes))]
    rows = np.concatenate([rows[:: max(1, -(-len(rows) // each))] for rows in by_class])
    return rows if len(rows) else np.arange(1)


def _pixels(dataset: Dataset, view: ImageView, rows: Indices) -> Iterator[Tensor]:
    for start in range(0, len(rows), _FRAMES_AT_ONCE):
        yield torch.from_numpy(dataset.inputs[view.name][rows[start : start + _FRAMES_AT_ONCE]])
