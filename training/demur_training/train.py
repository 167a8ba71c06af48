"""Training, from top to bottom: read, split, learn columns, fit, export, certify."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import onnx

from demur_model import model_file
from demur_model.errors import CertificationError
from demur_model.runtime import Model
from demur_training.certify.calibration import certify, set_policy
from demur_training.certify.held_out_rows import SetAside, set_aside
from demur_training.certify.plan import pointer_to_plan
from demur_training.certify.targets import Targets
from demur_training.data.columns.learning import learn_columns
from demur_training.data.columns.limits import with_limits
from demur_training.data.dataset import Dataset
from demur_training.data.dependence import with_dependence
from demur_training.data.digest import Fingerprint, describe
from demur_training.data.loading import Data, labeller, load_training
from demur_training.data.selection import Selection
from demur_training.fit.cross_fitted import cross_fitted
from demur_training.fit.dates import add_dates
from demur_training.fit.devices import choose_device
from demur_training.fit.encoders.networks import choose_networks
from demur_training.fit.job import Recipe
from demur_training.fit.pipeline import Trained, export, fit
from demur_training.reporter import Reporter
from demur_training.summary import Training
from demur_training.suspects import check_labels


def train(
    data: "Data | Sequence[Data]",
    selection: Selection,
    recipe: Recipe[Any],
    targets: Targets,
    output: Path,
    *,
    encoders: Mapping[str, Any],
    device: str,
    encoding: str,
    suspects: Path | None = None,
    reporter: Reporter,
) -> Training:
    chosen_device = choose_device(device)
    dataset = load_training(data, selection, encoding=encoding, reporter=reporter)
    dataset, networks = choose_networks(dataset, encoders, recipe.settings, reporter)
    targets = targets.for_model(
        dataset.classes, dataset.views, has_caution=hasattr(recipe.settings, "caution")
    )
    dataset = with_dependence(dataset)

    aside = set_aside(dataset, targets, recipe.settings.seed, reporter, recipe.settings.calibration_share)
    if len(fitting := aside.fitting) < len(dataset):
        dataset = learn_columns(dataset, fitting)
    dataset = add_dates(dataset, fitting, reporter)
    # The papers' recipes notice no strange input, so they get only the limits that are stated.
    dataset = with_limits(dataset, fitting if hasattr(recipe.settings, "caution") else None, selection.valid)

    trained = fit(dataset.take(fitting), recipe, networks, reporter, chosen_device)
    content = export(trained, recipe.name, recipe.settings.model_dump(), describe(dataset), reporter)
    check_labels(
        dataset, fitting, cross_fitted(trained, recipe if suspects else None), content, suspects, reporter
    )
    return certify_and_write(content, trained, dataset, aside, targets, output, reporter)


def certify_and_write(
    content: bytes,
    trained: Trained,
    dataset: Dataset,
    aside: SetAside,
    targets: Targets,
    output: Path,
    reporter: Reporter,
) -> Training:
    """`wrap` ends here too."""
    model, calibration = Model(content, output.stem), None
    targets = replace(targets, labels_by=targets.labels_by or labeller(dataset))
    options = model.manifest.options | targets.keywords
    manifest = model.manifest.model_copy(update={"labels_by": targets.labels_by, "options": options})
    if targets.labels_by or targets:
        content = model_file.to_bytes(onnx.load_model_from_string(content), manifest)
    try:
        if targets.promises:
            rows = aside.rows(dataset, manifest)
            seen, held_out = Fingerprint.of(rows.labelled), trained.held_out_outcomes
            calibration = certify(content, model, manifest, rows, seen, targets, reporter, held_out)
        elif targets:
            calibration = set_policy(content, manifest, trained.held_out_outcomes, targets, reporter)
    except CertificationError as error:
        spare = output.with_suffix(f".uncertified{output.suffix}")
        model_file.write(content, spare)
        kept = f"The model is kept, with no guarantee, as {spare}.{pointer_to_plan(manifest, spare)}"
        raise CertificationError(f"{error}\n{kept}") from None
    del model  # with a pretrained encoder, hundreds of megabytes
    content = calibration.content if calibration else content
    model_file.write(content, output)
    return Training(output, Model(content, output.stem), calibration)
