"""A Hugging Face classifier of texts or images. Its logits are the first features of its view."""

import hashlib
import io
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageOps
from torch import Tensor, nn

from demur_model.errors import ConversionError, SettingsError
from demur_model.nn.encoders.text import without_padding
from demur_model.quoting import counted
from demur_model.views.image import open_picture
from demur_training.data.dataset import Dataset, Indices
from demur_training.data.formats import Data
from demur_training.data.loading import load_training
from demur_training.data.media.rows import ImageRows, MediaRows, TextRows
from demur_training.data.selection import Selection
from demur_training.fit.devices import CPU
from demur_training.fit.encoders.features import build_encoders, compute_features
from demur_training.fit.encoders.networks import choose_networks
from demur_training.fit.encoders.pretrained import Pretrained
from demur_training.fit.encoders.settings import EncoderSettings
from demur_training.reporter import Reporter
from demur_training.wrap.kinds.scores import ScoresAt
from demur_training.wrap.user_model import Converted, Prepared, UserModel, some_rows

_CHECKED_ROWS, _ROWS_AT_ONCE = 128, 16
# Two programs resize a picture a little differently, which can turn a close call.
_CLOSE_CALL, _MOST_RELABELLED = 0.1, 0.02
_USUAL_LENGTH = 512


class HuggingFaceModel(UserModel):
    def __init__(self, name: str) -> None:
        self._source = Pretrained.find(name)
        self.name = self._source.name

    def prepare(
        self, data: "Data | Sequence[Data]", selection: Selection, encoding: str, reporter: Reporter
    ) -> Prepared:
        name, *more = *selection.texts, *selection.images
        if more:
            raise SettingsError(f"{self.name} reads one view: give one --text or one --image.")
        task = "SequenceClassification" if selection.texts else "ImageClassification"
        self._model = self._source.load(f"AutoModelFor{task}")
        self.classes = _classes_of(self._model.config, self.name)
        if not (selection.views or selection.views_by_prefix):
            selection = replace(selection, drop=["*"])
        dataset = load_training(data, selection, encoding=encoding, reporter=reporter, for_wrapping=True)
        reader = (_TextReader if selection.texts else _ImageReader)(self._source, self._model)
        dataset, networks = choose_networks(dataset, {name: reader.encoder}, reader.settings, reporter)
        place = [view.name for view in dataset.views].index(name)
        view, rows = dataset.views[place], dataset.inputs[name]
        assert isinstance(rows, MediaRows)
        view = view.model_copy(update={"encoder": self.name, **reader.view_settings})
        views = (*dataset.views[:place], view, *dataset.views[place + 1 :])
        dataset = replace(dataset, views=views, inputs={**dataset.inputs, name: rows.with_view(view)})

        present = np.flatnonzero(dataset.present[:, place])
        tried = present[some_rows(dataset.take(present), _CHECKED_ROWS)]
        encoders = build_encoders(dataset.take(tried), networks, camera_check=False)
        features = compute_features(encoders, dataset.take(tried), CPU, reporter).values
        start = sum(encoders.layout.widths[:place])
        model = Converted(ScoresAt(start, self._model.config.num_labels), features)
        model.gives_probabilities = False
        self._check(reader, dataset, rows, tried, model(features).label[:, 0], reporter)
        others = [each.name for each in views if each.name != name]
        return Prepared(dataset, model, tried, model(features), networks, unread=others)

    def described(self) -> dict[str, Any]:
        return super().described() | {"model": self.name}

    def settings(self) -> Mapping[str, Any]:
        digest = hashlib.sha256()
        for path in sorted(self._source.folder.glob("model*.safetensors")):
            with path.open("rb") as file:
                hashlib.file_digest(file, lambda: digest)
        config = {key: each for key, each in self._model.config.to_diff_dict().items() if "label" not in key}
        return config | {"weights_sha256": digest.hexdigest()}

    def packages(self) -> set[str]:
        return {"transformers", "tokenizers", "torch"}

    def _check(
        self, reader: Any, dataset: Dataset, rows: Any, tried: Indices, labels: Tensor, reporter: Reporter
    ) -> None:
        """Against the library's own tokenizer or image processor."""
        parts = np.array_split(tried, -(-len(tried) // _ROWS_AT_ONCE))
        own = torch.cat([self._model(**reader.own_inputs(rows, part)).logits for part in parts]).softmax(1)
        behind = own.amax(1) - own[torch.arange(len(own)), labels]
        change = f"Converted, {self.name} gives another label on {(behind > 0).sum()} of {len(own)} rows"
        if (behind > _CLOSE_CALL).float().mean() > _MOST_RELABELLED:
            raise ConversionError(f"{change}, so no file was written. Use --scores.")
        if behind.any():
            reporter.warn(f"{change}. So few are put down to rounding and resizing.")
        else:
            reporter.note(
                f"{self.name} answers as the original does on a sample of {counted(len(own), 'row')}."
            )


class _TextReader:
    def __init__(self, source: Pretrained, model: Any) -> None:
        self._tokenizer = source.tokenizer()
        positions = getattr(model.config, "max_position_embeddings", None) or _USUAL_LENGTH
        skipped = getattr(getattr(model.base_model, "embeddings", None), "padding_idx", -1) + 1
        self._length = min(positions - skipped, self._tokenizer.model_max_length, _USUAL_LENGTH)
        if model.config.pad_token_id is None or self._tokenizer.pad_token is None:
            raise ConversionError(
                f"{source.name} has no padding token, so it can't take a batch. Use --scores."
            )
        self.encoder = _TextNetwork(model), self._tokenizer
        self.settings = EncoderSettings(text_length=self._length)
        self.view_settings: dict[str, Any] = {}

    def own_inputs(self, rows: TextRows, chosen: Indices) -> Any:
        columns = map(list, zip(*rows.take(chosen).texts(), strict=True))
        return self._tokenizer(
            *columns,
            padding=True,
            padding_side="right",
            truncation=True,
            max_length=self._length,
            return_tensors="pt",
        )


class _TextNetwork(nn.Module):
    """The logits, then the mean of a layer two thirds up: the last keeps only what the task needs."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model, self.has_segments = model, getattr(model.config, "type_vocab_size", 0) > 1

    def forward(self, tokens: Tensor) -> Tensor:
        ids, mask, segment = without_padding(tokens).unbind(1)  # [N, L]
        segments = {"token_type_ids": segment} if self.has_segments else {}
        output = self.model(input_ids=ids, attention_mask=mask, output_hidden_states=True, **segments)
        states, weights = output.hidden_states[len(output.hidden_states) * 2 // 3], mask[:, :, None].float()
        return torch.cat([output.logits, (states * weights).sum(1) / weights.sum(1).clamp(min=1)], 1)


class _ImageReader:
    def __init__(self, source: Pretrained, model: Any) -> None:
        self._processor = processor = source.image_processor()
        self._mode = "L" if getattr(model.config, "num_channels", 3) == 1 else "RGB"
        # Black and white show how it scales the levels, and how large it makes a picture.
        black, white = (
            self._pixels([Image.new(self._mode, (64, 48), each)])[0] for each in ("black", "white")
        )
        side = black.shape[1]
        if black.shape[2] != side:
            raise ConversionError(f"{source.name} doesn't take square pictures of one size. Use --scores.")
        self.encoder = _ImageNetwork(model, black[:, :1, :1], (white - black)[:, :1, :1])
        self.settings = EncoderSettings(image_size=side)
        size = {key: each for key, each in dict(processor.size).items() if each}
        centre = None
        if getattr(processor, "do_center_crop", False):
            centre = min(1.0, side / min(size.values()))
        elif "shortest_edge" in size and side < 384:  # ConvNeXt's processor stretches larger ones
            centre = getattr(processor, "crop_pct", None)
        self.view_settings = {
            "centre": centre,
            "resampling": "bilinear" if processor.resample == Image.Resampling.BILINEAR else "bicubic",
            "channels": len(self._mode),
        }

    def own_inputs(self, rows: ImageRows, chosen: Indices) -> Any:
        given = (rows.original(row) for row in chosen)
        opened = (
            Image.open(io.BytesIO(each)) if isinstance(each, bytes) else open_picture(each) for each in given
        )
        pictures = [ImageOps.exif_transpose(each).convert(self._mode) for each in opened if each is not None]
        return {"pixel_values": self._pixels(pictures)}

    def _pixels(self, pictures: list[Image.Image]) -> Tensor:
        pixels: Tensor = self._processor(pictures, return_tensors="pt")["pixel_values"]
        return pixels


class _ImageNetwork(nn.Module):
    """The logits, then the mean of the layer before the last."""

    def __init__(self, model: Any, black: Tensor, span: Tensor) -> None:
        super().__init__()
        self.model, self.black, self.span = model, nn.Buffer(black.clone()), nn.Buffer(span.clone())

    def forward(self, frames: Tensor) -> Tensor:
        output = self.model(pixel_values=self.black + frames * self.span, output_hidden_states=True)
        states = output.hidden_states[-2]
        return torch.cat([output.logits, states.mean(1) if states.ndim == 3 else states.mean((2, 3))], 1)


def _classes_of(config: Any, name: str) -> tuple[str, ...] | None:
    if config.num_labels < 2 or config.problem_type not in (None, "single_label_classification"):
        raise ConversionError(f"{name} isn't a classifier with one label a row and two or more classes.")
    classes = tuple(config.id2label[place] for place in range(config.num_labels))
    if classes == tuple(f"LABEL_{place}" for place in range(len(classes))):
        return None
    # ImageNet has two classes called "crane".
    return tuple(f"{each} ({at})" if classes.index(each) < at else each for at, each in enumerate(classes))
