"""Wrapping, from top to bottom: read, convert, split, fit what Demur adds, export, certify."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from demur_training.certify.held_out_rows import set_aside
from demur_training.certify.targets import Targets
from demur_training.data.columns.limits import with_limits
from demur_training.data.copies import originals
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
from demur_training.wrap.classes import in_models_order, warn_of_odd_accuracy
from demur_training.wrap.conversion import convert, user_model
from demur_training.wrap.rows import learn_numbers, read_rows


def wrap(
    given: Any,
    data: "Data | Sequence[Data]",
    selection: Selection,
    targets: Targets,
    output: Path,
    *,
    classes: Sequence[Any] | None,
    seed: int,
    encoding: str,
    suspects: Path | None = None,
    reporter: Reporter,
) -> Training:
    settings = recipe.settings(seed)
    model = user_model(given)
    with torch_threads(1):
        rows = read_rows(data, model, selection, encoding, reporter)
        converted, answers = convert(model, rows, reporter)
    dataset = in_models_order(rows.dataset, model, converted.classes, classes, reporter)
    dataset = replace(dataset, originals=originals(dataset))
    warn_of_odd_accuracy(model.name, answers, dataset.labels, reporter)
    targets = targets.for_model(dataset.classes[: converted.classes], has_caution=True)

    fitting, held = set_aside(dataset, targets, settings.calibration_share, seed)
    if len(held):
        reporter.note(f"Holding out {len(held):,} rows for the guarantee.")
    dataset = learn_numbers(dataset, fitting)
    # The fitted rows are too few to rule anything out. No label is read, and no held-out answer changes.
    dataset = with_limits(dataset, np.arange(len(dataset)), selection.valid)

    trained = recipe.fit(dataset.take(fitting), converted, settings, reporter)
    described = {"model": Path(model.name).name} | settings.model_dump(include=recipe.SETTINGS_USED)
    content = export(trained, recipe.NAME, described, describe(dataset), reporter)
    unjudged = np.empty((0, converted.classes), np.float32)  # the user's model has seen none of the rows
    check_labels(dataset, fitting[:0], unjudged, content, suspects, reporter)
    return certify_and_write(content, trained, dataset.take(held), targets, output, reporter)
