"""The report's conclusion, in words for someone who won't read the plots."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from scipy.stats import binom, binomtest

from demur_training.certify.outcomes import Outcomes
from demur_training.evaluate.evaluation import ClassFigures, Evaluation, Figures
from demur_training.evaluate.guarantee_checks import SIGNIFICANCE
from demur_training.evaluate.report.view_study import ViewStudy
from demur_training.wording import counted, decimal, listed, percent, promise

POOR_CALIBRATION = 0.05
# Under this many rows, sampling alone gives a calibration error near the limit above.
ROWS_TO_JUDGE_CALIBRATION = 500
# A broken view is a concern when it adds wrong answers on this share of all rows.
HARM = 0.03
FEW_ANSWERS = 0.5


@dataclass(frozen=True)
class Verdict:
    level: Literal["stop", "look", "clear"]
    headline: str
    summary: str
    concerns: list[str]


def reach(evaluation: Evaluation, outcomes: Outcomes, study: ViewStudy, grouped: bool) -> Verdict:
    concerns = [*evaluation.cautions, *_guarantees(evaluation), *_classes(evaluation), *_views(study)]
    error = evaluation.calibration_error or 0
    if error > POOR_CALIBRATION and evaluation.rows >= ROWS_TO_JUDGE_CALIBRATION:
        concerns.append(f"Its probabilities are off: the calibration error is {decimal(error)}.")
    if 0 < (evaluation.share_answered or 0) < FEW_ANSWERS:
        concerns.append("It abstains on most rows, so most of the work is left to someone else.")
    summary = _summary(outcomes, grouped)
    if evaluation.is_training_data or evaluation.is_calibration_data:
        return Verdict("stop", "Don't sign off on these rows: the model has seen them.", summary, concerns)
    if any(check.status == "broken" for check in evaluation.guarantees):
        return Verdict("stop", "Don't sign off: a guarantee fails on these rows.", summary, concerns)
    if not outcomes.answered.any():
        return Verdict("stop", "Don't sign off: the model answers none of these rows.", summary, concerns)
    if concerns:
        return Verdict(
            "look", f"Weigh {counted(len(concerns), 'point')} before signing off.", summary, concerns
        )
    return Verdict("clear", "The model keeps its guarantees, and no check raised a concern.", summary, [])


def _summary(outcomes: Outcomes, grouped: bool) -> str:
    rows, answered = len(outcomes), int(outcomes.answered.sum())
    forced = f"Made to answer every row, it would get {percent(float((~outcomes.correct).mean()))} wrong."
    if not answered:
        return f"The model abstained on all {counted(rows, 'row')}. {forced}"
    wrong = int((outcomes.answered & ~outcomes.correct).sum())
    sentences = [
        f"The model answered {answered:,} of {counted(rows, 'row')} ({percent(answered / rows)}), and got "
        f"{wrong:,} of those wrong ({percent(wrong / answered)})."
    ]
    # The interval assumes independent rows, which rows of one group are not.
    if not grouped:
        low, high = binomtest(wrong, answered).proportion_ci(0.95)
        sentences.append(f"The true rate is {percent(low)} to {percent(high)}, with 95% confidence.")
    sentences.append(forced if answered < rows else "It never abstained.")
    return " ".join(sentences)


def _guarantees(evaluation: Evaluation) -> Iterator[str]:
    if all(check.kind != "max_error" for check in evaluation.guarantees):
        yield "Its error rate is not certified, so the figures here are measurements and not promises."
    for check in evaluation.guarantees:
        if not check.is_borne_out:
            yield f"{promise(check)} {check.finding}"


def _classes(evaluation: Evaluation) -> Iterator[str]:
    own = [row for row in evaluation.by_class if row.name not in evaluation.unknown_labels]
    if absent := [row.name for row in own if not row.rows]:
        yield f"These rows don't test the classes {listed(absent)}."
    if not evaluation.share_answered:
        return
    if never := [
        row.name for row in own if row.rows and (not row.share_answered or row.error_among_answered == 1)
    ]:
        yield f"It gave no right answer on any row of the classes {listed(never)}."
    if weak := [row for row in own if row.name not in never and _stands_out(row, evaluation, len(own))]:
        weak.sort(key=lambda row: row.error_among_answered or 0, reverse=True)
        yield (
            f"It is wrong far more often on rows of {listed([row.name for row in weak])}: "
            f"up to {percent(weak[0].error_among_answered)} of the answers."
        )


def _stands_out(row: ClassFigures, overall: Figures, classes: int) -> bool:
    """At least twice the overall error, and not by the luck that one of so many classes would have."""
    error, usual = row.error_among_answered or 0, overall.error_among_answered or 0
    answered = round(row.rows * (row.share_answered or 0))
    chance = binom.sf(round(error * answered) - 1, answered, usual)
    return bool(error >= 2 * usual and chance < SIGNIFICANCE / classes)


def _views(study: ViewStudy) -> Iterator[str]:
    usual = study.views[0].intact.wrong_answers
    by_luck = binom.isf(SIGNIFICANCE / len(study.views), study.rows, max(usual, 1 / study.rows)) / study.rows
    worst = {view.name: max(view.noisy.wrong_answers, view.broken.wrong_answers) for view in study.views}
    if harmful := [name for name, wrong in worst.items() if wrong > max(usual + HARM, by_luck)]:
        yield (
            f"Noise in {listed(harmful)} turns into wrong answers rather than abstentions: "
            f"up to {percent(max(worst.values()))} of all rows, from {percent(usual)}."
        )
