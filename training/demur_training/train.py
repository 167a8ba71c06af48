"""Training, from top to bottom: read, split, learn columns, fit, export, certify."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from demur_model import model_file
from demur_model.errors import CertificationError
from demur_model.runtime import Model
from demur_training.certify.calibration import calibrate, set_policy
from demur_training.certify.held_out_rows import set_aside
from demur_training.certify.targets import Targets
from demur_training.data.columns.learning import learn_columns
from demur_training.data.columns.limits import with_limits
from demur_training.data.copies import originals
from demur_training.data.dataset import Dataset
from demur_training.data.digest import describe
from demur_training.data.loading import Data, load_training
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
    dataset = replace(dataset, originals=originals(dataset))
    targets = targets.for_model(dataset.classes, has_caution=hasattr(recipe.settings, "caution"))

    fitting, held = set_aside(dataset, targets, recipe.settings.calibration_share, recipe.settings.seed)
    if len(held):
        reporter.note(f"Holding out {len(held):,} rows for the guarantee.")
        dataset = learn_columns(dataset, fitting)
    dataset = add_dates(dataset, fitting, reporter)
    # The papers' recipes notice no strange input, so they get only the limits that are stated.
    dataset = with_limits(dataset, fitting if hasattr(recipe.settings, "caution") else None, selection.valid)

    trained = fit(dataset.take(fitting), recipe, networks, reporter, chosen_device)
    content = export(trained, recipe.name, recipe.settings.model_dump(), describe(dataset), reporter)
    check_labels(
        dataset, fitting, cross_fitted(trained, recipe if suspects else None), content, suspects, reporter
    )
    return certify_and_write(content, trained, dataset.take(held), targets, output, reporter)


def certify_and_write(
    content: bytes, trained: Trained, held: Dataset, targets: Targets, output: Path, reporter: Reporter
) -> Training:
    """`held` are the rows set aside for the guarantees. `wrap` ends here too."""
    calibration = None
    try:
        if targets.has_guarantee:
            calibration = calibrate(content, held, targets, reporter=reporter, held_out_by_training=True)
        elif targets:
            calibration = set_policy(content, trained.held_out_outcomes, targets, reporter=reporter)
    except CertificationError as error:
        spare = output.with_suffix(f".uncertified{output.suffix}")
        model_file.write(content, spare)
        raise CertificationError(f"{error}\nThe model is kept, with no guarantee, as {spare}.") from None
    content = calibration.content if calibration else content
    model_file.write(content, output)
    return Training(output, Model(content, output.stem), calibration)
