"""Training from start to finish: hold out, fit, certify, write."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from demur_model import model_file
from demur_model.errors import CertificationError
from demur_model.runtime import Model
from demur_training.certify.calibration import Targets, calibrate
from demur_training.data.dataset import Dataset
from demur_training.data.digest import describe
from demur_training.data.splits import hold_out
from demur_training.fit.encoders.networks import choose_networks
from demur_training.fit.job import Recipe
from demur_training.fit.pipeline import fit_model
from demur_training.reporter import Reporter
from demur_training.summary import Training

# More calibration rows than this barely tighten a bound.
_MOST_CALIBRATION_ROWS = 10_000


def train_and_write(
    dataset: Dataset,
    recipe: Recipe[Any],
    targets: Targets,
    output: Path,
    reporter: Reporter,
    encoders: Mapping[str, Any] | None = None,
) -> Training:
    dataset, networks = choose_networks(dataset, encoders or {}, recipe.settings, reporter)
    training_data, calibration = describe(dataset), None
    if not targets:
        content = fit_model(dataset, recipe, training_data, reporter, networks)
    else:
        share = recipe.settings.calibration_share
        if dataset.groups is None:
            share = min(share, _MOST_CALIBRATION_ROWS / len(dataset))
        kept, held = hold_out(dataset, share, recipe.settings.seed)
        reporter.note(f"Holding out {len(held):,} rows for the guarantee.")
        content = fit_model(dataset.take(kept), recipe, training_data, reporter, networks)
        try:
            calibration = calibrate(
                content, dataset.take(held), targets, reporter=reporter, held_out_by_training=True
            )
        except CertificationError as error:
            spare = output.with_suffix(f".uncertified{output.suffix}")
            model_file.write(content, spare)
            raise CertificationError(f"{error}\nThe model is kept, with no guarantee, as {spare}.") from None
        content = calibration.content
    model_file.write(content, output)
    return Training(output, Model(content, output.stem), calibration)
