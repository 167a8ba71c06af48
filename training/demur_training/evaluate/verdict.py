"""Whether to sign a model off, in words for someone who won't read the plots."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from scipy.special import bdtr, bdtrc

from demur_model.quoting import listed, quoted
from demur_training.evaluate import metrics
from demur_training.evaluate.concerns import FEWEST_ROWS, concerns
from demur_training.evaluate.figures import ClassFigures
from demur_training.evaluate.guarantee_checks import SIGNIFICANCE
from demur_training.evaluate.measurement import Measurement
from demur_training.evaluate.view_study import ViewFaults
from demur_training.wording import counted, families, percent

MOST_CLASSES_SHOWN = 12
NEARLY_ALL = 0.95

Level = Literal["sign_off", "weigh", "too_few_rows", "do_not_sign_off"]


@dataclass(frozen=True, repr=False)
class Verdict:
    verdict: Level
    headline: str
    summary: str
    concerns: tuple[str, ...]


def reach(measured: Measurement, faults: Sequence[ViewFaults]) -> Verdict:
    points, summary = tuple(concerns(measured, faults)), " ".join(_summary(measured))
    if objection := next(_objections(measured), None):
        return Verdict("do_not_sign_off", f"Don't sign off: {objection}.", summary, points)
    if shortage := next(_shortages(measured), None):
        return Verdict("too_few_rows", f"These rows can't tell: {shortage}.", summary, points)
    if points:
        return Verdict("weigh", f"Weigh {counted(len(points), 'point')} before signing off.", summary, points)
    headline = "Sign off: the model keeps its guarantees, and no check raised a concern."
    return Verdict("sign_off", headline, summary, ())


def classes_to_show(by_class: Sequence[ClassFigures]) -> list[ClassFigures]:
    """Of many classes, those that are caught least."""
    present = [row for row in by_class if row.rows]
    if len(present) <= MOST_CLASSES_SHOWN:
        return present
    return sorted(present, key=lambda row: (row.caught / row.rows, -row.missed))[:MOST_CLASSES_SHOWN]


def _objections(measured: Measurement) -> Iterator[str]:
    if measured.is_seen:
        yield "these rows prove nothing, since the model has seen them"
    if any(check.status == "broken" for check in measured.guarantees):
        yield "a guarantee fails on these rows"
    if not measured.share_answered and measured.independent_rows >= FEWEST_ROWS:
        yield "the model answers none of these rows"
    if _loses_to_baseline(measured):
        yield f"the model does worse than always naming {quoted(measured.baseline.label)}"
    if lost := _mostly_missed(measured):
        counts = f" ({lost[0].missed:,} of {lost[0].rows:,})" if len(lost) == 1 else ""
        yield f"the model gives a wrong answer on most rows of {listed([row.name for row in lost])}{counts}"


def _loses_to_baseline(measured: Measurement) -> bool:
    """More errors are a fair price for catching a rare class, so it must also do no better class by class."""
    answered = [row for row in measured.by_class if row.caught + row.missed]
    wrong, answers = _wrong_and_answered(measured)
    # With one class in the rows the baseline is flawless, which says nothing of the model.
    usual = measured.baseline.error or 0.5
    is_worse = bool(wrong) and bdtrc(wrong - 1, answers, usual) < SIGNIFICANCE
    return is_worse and sum(row.caught / (row.caught + row.missed) for row in answered) <= 1


def _mostly_missed(measured: Measurement) -> list[ClassFigures]:
    """Beyond the luck that one of so many classes would have."""
    own = [row for row in measured.by_class if row.rows and row.name not in measured.unknown_labels]
    return [row for row in own if bdtr(row.rows - row.missed, row.rows, 0.5) < SIGNIFICANCE / len(own)]


def _shortages(measured: Measurement) -> Iterator[str]:
    for family in families(measured.guarantees):
        # A few thin classes or values among many are a point to weigh.
        if all(check.lacks_rows for check in family) and family[0].promise.classes != "each":
            yield family[0].shortage
    for check in measured.guarantees:
        if check.doubt:
            yield f"{check.promise.option} is undecided, since {check.doubt}"
    if (count := measured.independent_rows) < FEWEST_ROWS:
        unit = "distinct row" if measured.groups is None else "group"
        yield f"a verdict takes at least {counted(FEWEST_ROWS, unit)}, and has {count:,} here"


def _summary(measured: Measurement) -> Iterator[str]:
    rows, (wrong, answered) = measured.rows, _wrong_and_answered(measured)
    if not answered:
        yield f"The model abstained on all {counted(rows, 'row')}."
    else:
        yield (
            f"The model answered {answered:,} of {counted(rows, 'row')} ({percent(answered / rows)}), "
            f"and got {wrong:,} of those wrong ({percent(wrong / answered)})."
        )
    # The interval assumes independent rows, which copies and the rows of one group are not.
    if answered and not measured.is_seen and measured.independent_rows >= NEARLY_ALL * rows:
        low, high = metrics.share_interval(wrong, answered)
        yield f"The true rate is {percent(low)} to {percent(high)}, with 95% confidence."
    if answered < rows:
        yield f"Made to answer every row, it would get {percent(1 - (measured.accuracy or 0))} wrong."
    if measured.independent_rows >= FEWEST_ROWS:
        yield (
            f"Always naming the commonest class, {quoted(measured.baseline.label)}, "
            f"would get {percent(measured.baseline.error)} wrong."
        )
    if measured.groups is None and measured.independent_rows < rows:
        yield f"Copies and runs leave {measured.independent_rows:,} independent rows."
    if measured.unlabelled_rows:
        yield f"The figures leave out {counted(measured.unlabelled_rows, 'row')} with no label."
    if (classes := sum(row.rows > 0 for row in measured.by_class)) > MOST_CLASSES_SHOWN:
        yield f"Of the {classes:,} classes, the table has the {MOST_CLASSES_SHOWN} that are caught least."


def _wrong_and_answered(measured: Measurement) -> tuple[int, int]:
    wrong = sum(row.missed for row in measured.by_class)
    return wrong, wrong + sum(row.caught for row in measured.by_class)
