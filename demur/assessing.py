"""`plan`, `calibrate`, `evaluate` and `compare`, from model files to a result. The commands call these."""

import os
from collections.abc import Sequence
from contextlib import ExitStack
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Unpack

from demur import extras
from demur.arguments import names_wrong_types
from demur_model import model_file
from demur_model.errors import CertificationError, SettingsError
from demur_model.files import check_writable
from demur_model.guarantees import KINDS
from demur_model.runtime import Model, read_model
from demur_training.certify import calibration
from demur_training.certify.memorised import refuse_memorised
from demur_training.certify.plan import USUAL_ROWS, Plan, plan_of, pointer_to_plan
from demur_training.certify.result import Calibration
from demur_training.certify.targets import CONFIDENCE, Asked, Targets, renewed
from demur_training.data.dataset import Dataset
from demur_training.data.dependence import with_known_ties
from demur_training.data.loading import Data, load_labelled
from demur_training.evaluate import evaluation
from demur_training.evaluate.compare import compare as compare_on
from demur_training.evaluate.comparison import Comparison
from demur_training.evaluate.evaluation import Evaluation
from demur_training.reporter import Reporter


@names_wrong_types
def plan(
    model: str | os.PathLike[str] | Model,
    *,
    rows: Sequence[int] = USUAL_ROWS,
    max_error: Sequence[float] = (),
    confidence: float = CONFIDENCE,
) -> Plan:
    """What share each bound on the error would answer, if certified on each number of new labelled rows."""
    return plan_of(_loaded(model).manifest, rows, max_error, confidence)


@names_wrong_types
def calibrate(
    model: str | os.PathLike[str],
    data: "Data | None" = None,
    *,
    output: str | os.PathLike[str],
    store: str | os.PathLike[str] | None = None,
    since: datetime | str | None = None,
    group: str | None = None,
    unseen: bool = False,
    encoding: str = "utf-8",
    quiet: bool = False,
    **asked: Unpack[Asked],
) -> Calibration:
    """Certify a model on labelled rows that it has never seen, and write it to `output`.

    In place of `data`, `store` gives its random sample, by default from the version's alarm on. With no
    guarantee named, the model's own are then renewed. `unseen` is as for `wrap`.

    Raises CertificationError, and leaves `output` as it was, if the rows don't support a guarantee.
    """
    if isinstance(model, Model):
        raise SettingsError(
            "calibrate rewrites a model file, so give it the file's path, not a loaded model."
        )
    if (data is None) == (store is None):
        raise SettingsError("calibrate needs labelled rows: give either a file of them, or --store.")
    if since is not None and store is None:
        raise SettingsError("--since chooses among a store's rows, so it needs --store.")
    _check_output(Path(output), data, store)
    content = read_model(Path(model))
    loaded = Model(content, os.fspath(model))
    manifest, reporter = loaded.manifest, Reporter(quiet=quiet)
    if store is not None and not any(map(asked.get, [*KINDS, "review_cost", "review_share"])):
        given: Any = {name: value for name, value in asked.items() if value}
        asked = renewed(manifest) | given
    if not (targets := Targets.of(**asked)):
        flags = ", ".join(kind(0).flag for kind in KINDS.values())
        raise SettingsError(
            f"Say what to certify, with any of {flags}; "
            "or set a policy, with --review-cost or --review-share."
        )
    targets.for_manifest(manifest)  # before the rows are read
    with ExitStack() as stack:
        if store is not None:
            from demur.storing import export_recent_sample  # it loads SQLAlchemy

            data = Path(stack.enter_context(TemporaryDirectory(prefix="demur-"))) / "random-sample.parquet"
            export_recent_sample(store, loaded, since, data, reporter)
        dataset = _rows(loaded, data, encoding, reporter, unseen=unseen, group=group)
        try:
            result = calibration.calibrate(content, loaded, dataset, targets, reporter)
        except CertificationError as refusal:
            raise CertificationError(f"{refusal}{pointer_to_plan(manifest, Path(model))}") from None
    model_file.write(result.content, Path(output))
    reporter.note(f"Wrote {output}.")
    return result


@names_wrong_types
def evaluate(
    model: str | os.PathLike[str] | Model,
    data: Data,
    *,
    report: str | os.PathLike[str] | None = None,
    unseen: bool = False,
    encoding: str = "utf-8",
    quiet: bool = False,
) -> Evaluation:
    """Measure a model on labelled rows, and give a verdict. `report` names an HTML page to write as well."""
    if report is not None:
        extras.require("train", "A report", "jinja2", "matplotlib")
        _check_output(Path(report), data, model)
        if Path(report).suffix.lower() not in (".html", ".htm", ""):
            raise SettingsError(
                f"A report is a web page, so {report} must end in .html. For a PDF, print it from a browser."
            )
    loaded, reporter = _loaded(model), Reporter(quiet=quiet)
    dataset = _rows(loaded, data, encoding, reporter, unseen=unseen)
    result, outcomes = evaluation.evaluate(loaded, dataset, reporter)
    for caution in result.cautions:
        reporter.warn(caution)
    if report is not None:
        from demur_training.evaluate.report import page

        data_name = Path(data).name if isinstance(data, str | os.PathLike) else None
        page.write(page.render(loaded, dataset, outcomes, result, data_name, reporter), Path(report))
        reporter.note(f"Wrote {report}.")
    return result


@names_wrong_types
def compare(
    old: str | os.PathLike[str] | Model,
    new: str | os.PathLike[str] | Model,
    data: Data,
    *,
    group: str | None = None,
    label: str | None = None,
    unseen: bool = False,
    encoding: str = "utf-8",
    quiet: bool = False,
) -> Comparison:
    """Run two models on the same labelled rows. The verdict says how `new` does beside `old`."""
    old, new, reporter = _loaded(old), _loaded(new), Reporter(quiet=quiet)
    group, label = group or new.manifest.group or old.manifest.group, label or new.manifest.label
    old_rows, new_rows = (
        _rows(model, data, encoding, reporter, unseen=unseen, group=group, label=label)
        for model in (old, new)
    )
    comparison = compare_on(old, old_rows, new, new_rows)
    for side, measured in (("Old", comparison.old), ("New", comparison.new)):
        for caution in measured.cautions:
            reporter.warn(f"{side} model: {caution}")
    return comparison


def _loaded(model: str | os.PathLike[str] | Model) -> Model:
    return model if isinstance(model, Model) else Model.load(model)


def _rows(
    model: Model,
    data: Data,
    encoding: str,
    reporter: Reporter,
    *,
    unseen: bool,
    group: str | None = None,
    label: str | None = None,
) -> Dataset:
    """Labelled rows that can tell of this model."""
    manifest = model.manifest.model_copy(update={"label": label or model.manifest.label})
    dataset = load_labelled(data, manifest, group=group, encoding=encoding, reporter=reporter)
    if not unseen:
        refuse_memorised(model, dataset)
    return with_known_ties(dataset, manifest)


def _check_output(output: Path, *inputs: object) -> None:
    check_writable(output)
    for source in inputs:
        if isinstance(source, str | os.PathLike) and Path(source).resolve() == output.resolve():
            raise SettingsError(
                f"{output} is an input, and would be overwritten; give another name to write."
            )
