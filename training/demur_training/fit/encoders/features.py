"""Building each view's encoder, and computing the features once."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from demur_model.errors import SettingsError, TrainingError
from demur_model.nn.encoders import Encoder, Encoders, TableEncoder
from demur_model.nn.encoders.table import TableNetworkEncoder
from demur_model.nn.features import Features
from demur_model.views import ImageView, SignalView, TextView, View
from demur_training.data.dataset import Dataset, Indices
from demur_training.fit.encoders import image_networks, signal_encoder, text_networks
from demur_training.fit.encoders.networks import Networks
from demur_training.fit.encoders.pretrained import first_line
from demur_training.fit.job import Job
from demur_training.reporter import Reporter

_TABLE_ROWS_AT_ONCE, _NETWORK_ROWS_AT_ONCE = 1024, 16
_DOUBTED_SHARE = 0.02


def build_encoders(
    dataset: Dataset, networks: Networks, *, camera_check: bool = True, sensor_check: bool = True
) -> Encoders:
    each = {
        view.name: _encoder(view, networks.get(view.name), dataset, camera_check, sensor_check)
        for view in dataset.views
    }
    return Encoders(each).eval()


@torch.no_grad()
def compute_features(
    encoders: Encoders, dataset: Dataset, device: torch.device, reporter: Reporter
) -> Features:
    """One view and one batch at a time, and only where the view is present."""
    values = torch.full((len(dataset), sum(encoders.layout.widths)), torch.nan, device=device)
    trust = torch.zeros(len(dataset), len(dataset.views), device=device)
    columns = values.split(encoders.layout.widths, 1)
    for index, (view, encoder) in enumerate(zip(dataset.views, encoders.each, strict=True)):
        present = _in_cheapest_order(dataset, view, np.flatnonzero(dataset.present[:, index]))
        size = _NETWORK_ROWS_AT_ONCE if encoder.is_embedding else _TABLE_ROWS_AT_ONCE
        starts = range(0, len(present), size)
        title = f"Encoding {len(present):,} rows of {view.name!r}"
        for start in reporter.progress(starts, title) if view.costly else starts:
            rows = present[start : start + size]
            features, own_trust = encoder(torch.tensor(dataset.inputs[view.name][rows], device=device))
            if encoder.is_embedding and not features.isfinite().all():
                raise TrainingError(f"The encoder of {view.name!r} gives features that aren't finite.")
            columns[index][rows] = features
            trust[rows, index] = 1.0 if own_trust is None else own_trust[:, 0]
    return Features(values, trust)


def encode_rows(encoders: Encoders, dataset: Dataset, rows: Indices, device: torch.device) -> Features:
    """One batch, with gradients."""
    *inputs, present = (torch.tensor(array, device=device) for array in dataset.tensors(rows).values())
    features: Features = encoders(inputs, present)
    return features


@torch.no_grad()
def encode_texts(job: Job, texts: Sequence[str]) -> Features:
    """Texts that are none of the job's rows, for a job of one text view."""
    assert job.encoders is not None
    [view], [encoder], parts = job.dataset.views, job.encoders.each, [job.features.take(job.labels[:0])]
    for start in range(0, len(texts), _NETWORK_ROWS_AT_ONCE):
        tokens = np.array([view.to_row(text) for text in texts[start : start + _NETWORK_ROWS_AT_ONCE]])
        parts.append(Features(*encoder(torch.tensor(tokens, device=job.device))))
    return Features(*map(torch.cat, zip(*parts, strict=True)))


def warn_of_doubts(dataset: Dataset, trust: Tensor, reporter: Reporter) -> None:
    """Training rows that an encoder distrusts teach the model little, which its user should hear."""
    doubted = ((trust.cpu().numpy() < 0.75) & dataset.present).sum(0)
    for view, count, rows in zip(dataset.views, doubted, dataset.present.sum(0), strict=True):
        if count <= _DOUBTED_SHARE * rows:
            continue
        if isinstance(view, ImageView):
            reporter.warn(
                f"{count:,} of the {rows:,} images of {view.name!r} look like a dead camera's (flat, or only "
                "noise), and get little trust. If they are sound, set camera_check = false."
            )
        elif isinstance(view, SignalView):
            reporter.warn(
                f"{count:,} of the {rows:,} windows of {view.name!r} look like a failed sensor's (flat, "
                "clipped, broken off or far too loud), and get little trust. If they are sound, set "
                "sensor_check = false."
            )


def _in_cheapest_order(dataset: Dataset, view: View, rows: Indices) -> Indices:
    """A batch of texts takes as long as its longest, so texts of like length go together."""
    if not isinstance(view, TextView) or not len(rows):
        return rows
    parts = np.array_split(rows, -(-len(rows) // _TABLE_ROWS_AT_ONCE))
    lengths = np.concatenate([dataset.inputs[view.name][part][:, 1].sum(1) for part in parts])
    return rows[lengths.argsort(kind="stable")]


@torch.no_grad()
def _encoder(
    view: View, network: nn.Module | None, dataset: Dataset, camera_check: bool, sensor_check: bool
) -> Encoder:
    encoder: Encoder
    if isinstance(view, SignalView):
        encoder = signal_encoder.build_encoder(view, network, dataset, sensor_check)
    elif network is None:
        assert view.kind == "table", "choose_networks gives every other view a network"
        return TableEncoder(view)
    elif isinstance(view, ImageView):
        encoder = image_networks.build_encoder(view, network, dataset, camera_check)
    elif isinstance(view, TextView):
        encoder = text_networks.build_encoder(view, network)
    else:
        encoder = TableNetworkEncoder(view, network)
    first = dataset.present[:, dataset.views.index(view)].argmax()
    sample = torch.tensor(dataset.inputs[view.name][np.array([first, first])])
    try:
        encoder.eval().measure(sample)
    except Exception as error:  # a user's network may raise anything
        raise SettingsError(
            f"The encoder of {view.name!r} must turn a batch into a tensor with a row of features "
            f"for each sample, and fails: {first_line(error)}."
        ) from error
    return encoder
