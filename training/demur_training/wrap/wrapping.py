"""Wrapping, from top to bottom: read, convert, split, fit what Demur adds, export, certify."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from demur_model.runtime import Model
from demur_training.certify.held_out_rows import set_aside
from demur_training.certify.memorised import WRAPPED, refuse_memorised
from demur_training.certify.targets import Targets
from demur_training.data.columns.limits import with_limits
from demur_training.data.dataset import Dataset
from demur_training.data.dependence import with_dependence
from demur_training.data.digest import describe
from demur_training.data.loading import Data
from demur_training.data.selection import Selection
from demur_training.fit.pipeline import export
from demur_training.fit.threads import torch_threads
from demur_training.reporter import Reporter
from demur_training.summary import Training
from demur_training.suspects import check_labels
from demur_training.train import certify_and_write
from demur_training.wrap import recipe
from demur_training.wrap.classes import in_models_order
from demur_training.wrap.rows import learn_numbers
from demur_training.wrap.user_model import UserModel


def wrap(
    model: UserModel,
    data: "Data | Sequence[Data]",
    selection: Selection,
    targets: Targets,
    output: Path,
    *,
    classes: Sequence[Any] | None,
    unseen: bool,
    seed: int,
    encoding: str,
    suspects: Path | None = None,
    reporter: Reporter,
) -> Training:
    with torch.no_grad(), torch_threads():
        prepared = model.prepare(data, selection, encoding, reporter)
    count = prepared.model.classes
    dataset = in_models_order(prepared, model, classes, reporter)
    targets = targets.for_model(dataset.classes[:count], dataset.views, has_caution=True)
    dataset = with_dependence(dataset)

    aside = set_aside(dataset, targets, seed, reporter, recipe.share_to_certify(dataset))
    fitting = aside.fitting
    dataset = _with_limits(learn_numbers(dataset, fitting), selection, prepared.unwatched)

    trained = recipe.fit(dataset.take(fitting), prepared, seed, reporter)
    settings = model.described() | {"seed": seed, "fusion": "dempster", "caution": recipe.CAUTION}
    content = export(trained, WRAPPED, settings, describe(dataset), reporter)
    if not unseen:
        refuse_memorised(Model(content, model.name), dataset)
    unjudged = np.empty((0, count), np.float32)  # the user's model has seen none of the rows
    check_labels(dataset, fitting[:0], unjudged, content, suspects, reporter)
    return certify_and_write(content, trained, dataset, aside, targets, output, reporter)


def _with_limits(dataset: Dataset, selection: Selection, unwatched: Sequence[str]) -> Dataset:
    """The fitted rows are too few to rule anything out. No label is read, and no held-out answer changes."""
    learned, stated = (
        with_limits(dataset, rows, selection.valid) for rows in (np.arange(len(dataset)), None)
    )
    pairs = zip(learned.views, stated.views, strict=True)
    return replace(dataset, views=tuple(plain if own.name in unwatched else own for own, plain in pairs))
