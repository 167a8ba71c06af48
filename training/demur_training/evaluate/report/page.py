"""Putting the report together as one self-contained page."""

from collections.abc import Sequence
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

import jinja2

from demur_model.errors import SettingsError
from demur_model.files import replacing
from demur_model.guarantees import MaxError
from demur_model.quoting import legible
from demur_model.runtime import Model
from demur_training import provenance, wording
from demur_training.certify.outcomes import Outcomes
from demur_training.certify.plan import plan_of
from demur_training.certify.result import calibration_grid
from demur_training.data.dataset import Dataset
from demur_training.evaluate import figures, metrics, verdict
from demur_training.evaluate.evaluation import Evaluation
from demur_training.evaluate.guarantee_checks import GuaranteeCheck, checks_grid
from demur_training.evaluate.report import charts
from demur_training.evaluate.report.confusion import Confusion
from demur_training.evaluate.view_study import ViewStudy
from demur_training.reporter import Reporter


def render(
    model: Model,
    dataset: Dataset,
    outcomes: Outcomes,
    evaluation: Evaluation,
    data_name: str | None,
    reporter: Reporter,
) -> str:
    manifest = model.manifest
    errors = [each.bound for each in manifest.guarantees if isinstance(each.promise, MaxError)]
    curve = manifest.held_out and manifest.held_out.error_curve
    right, wrong = outcomes.vacuity[outcomes.correct], outcomes.vacuity[~outcomes.correct]
    return _template().render(
        manifest=manifest,
        evaluation=evaluation,
        data_name=data_name,
        tone=partial(_tone, evaluation),
        made=datetime.now(UTC),
        fates=figures.fate_grid(verdict.classes_to_show(evaluation.by_class)),
        guarantees=list(
            zip(wording.families(manifest.guarantees), wording.families(evaluation.guarantees), strict=True)
        ),
        required_views={name for given in manifest.guarantees for name in given.required_views},
        risk_chart=charts.risk_coverage(outcomes, min(errors, default=None)),
        plan_chart=curve and charts.plan(plan_of(manifest, charts.PLANNED_ROWS)),
        reliability_chart=charts.reliability(outcomes),
        vacuity_chart=charts.vacuity(outcomes),
        vacuity_auroc=metrics.auroc(wrong, right) if len(right) and len(wrong) else None,
        confusion=Confusion.of(outcomes, dataset.classes, len(manifest.classes)),
        worth=ViewStudy(model, dataset).worth(reporter),
    )


def write(page: str, path: Path) -> None:
    try:
        with replacing(path) as draft:
            draft.write_text(page, encoding="utf-8")
    except OSError as error:
        raise SettingsError(f"{path} can't be written: {error.strerror}.") from error


def _tone(
    evaluation: Evaluation, checks: Sequence[GuaranteeCheck], *, has_concern: bool = False
) -> verdict.Level:
    """A card is green only if these rows could have shown it wrong, and didn't."""
    if any(check.status == "broken" for check in checks):
        return "do_not_sign_off"
    is_thin = all(check.lacks_rows for check in checks) if checks else evaluation.verdict == "too_few_rows"
    if evaluation.is_seen or is_thin or any(check.doubt for check in checks):
        return "too_few_rows"
    is_whole = all(check.is_borne_out and not check.lacks_rows for check in checks)
    return "sign_off" if is_whole and not has_concern and not evaluation.unknown_labels else "weigh"


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("demur_training.evaluate.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "percent": wording.percent,
        "decimal": wording.decimal,
        "counted": wording.counted,
        "legible": legible,
    }
    environment.globals |= {
        "wording": wording,
        "provenance": provenance,
        "calibration_grid": calibration_grid,
        "checks_grid": checks_grid,
        "figures": figures,
    }
    return environment.get_template("page.html")
