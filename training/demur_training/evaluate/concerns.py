"""The points that a team should weigh before it signs a model off."""

from collections.abc import Iterator, Sequence

from scipy.special import bdtr, bdtrc

from demur_model.quoting import listed, quoted
from demur_training.evaluate.figures import ClassFigures
from demur_training.evaluate.guarantee_checks import SIGNIFICANCE, rows_to_support
from demur_training.evaluate.measurement import Measurement
from demur_training.evaluate.view_study import Trial, ViewFaults
from demur_training.wording import counted, decimal, families, part, percent, stated

# Whatever a model promises, fewer rows can't even show that under one answer in ten is wrong.
FEWEST_ROWS = rows_to_support(0.1)
POOR_CALIBRATION = 0.05
# Under this many rows, sampling alone gives a calibration error near the limit above.
ROWS_TO_JUDGE_CALIBRATION = 500
# A faulty view is a concern when it adds wrong answers on this share of all rows.
HARM = 0.03
# A rare class can be lost with less harm than that, so it is also one on this share of a class.
HARM_TO_A_CLASS = 0.4
FEW_ANSWERS = 0.5
MANY_UNLABELLED = 0.1


def concerns(measured: Measurement, faults: Sequence[ViewFaults]) -> Iterator[str]:
    yield from measured.cautions
    yield from _guarantees(measured)
    if absent := [row.name for row in measured.by_class if not row.rows]:
        yield f"These rows don't test the classes {listed(absent)}."
    if measured.independent_rows < FEWEST_ROWS:  # anything else would be a finding from too few rows
        return
    if measured.policy:
        yield from measured.policy.concerns(measured.rows)
    yield from _baseline(measured)
    yield from _classes(measured)
    yield from _views(faults)
    error = measured.calibration_error or 0
    if error > POOR_CALIBRATION and measured.rows >= ROWS_TO_JUDGE_CALIBRATION:
        yield f"Its probabilities are off: the calibration error is {decimal(error)}."
    if 0 < (measured.share_answered or 0) < FEW_ANSWERS:
        yield "It abstains on most rows, so most of the work is left to someone else."
    if (share := measured.unlabelled_rows / (measured.rows + measured.unlabelled_rows)) > MANY_UNLABELLED:
        yield (
            f"{percent(share)} of the file's rows have no label. The figures hold for those only if "
            "the labelled rows were chosen at random."
        )


def _guarantees(measured: Measurement) -> Iterator[str]:
    bounds = [check.promise for check in measured.guarantees if check.promise.is_bound]
    if not bounds:
        yield "Its error rate is not certified, so the figures here are measurements and not promises."
    for family in families(measured.guarantees):
        if len(family) > 1 and (thin := [part(check.promise) for check in family if check.lacks_rows]):
            needed = counted(family[0].rows_needed, family[0].promise.unit)
            yield f"{family[0].promise.option} takes {needed} to test, and these have fewer: {listed(thin)}."
        for check in family:
            if not (check.is_borne_out or check.is_seen) and (check.rows or len(family) == 1):
                yield f"{check.promise} {check.finding}"
    if measured.worst_group:
        yield measured.worst_group.finding
    is_overall = bounds and all(promise.class_name is None for promise in bounds)
    if (
        is_overall
        and measured.independent_rows >= FEWEST_ROWS
        and 0 < measured.baseline.error <= (tightest := min(promise.bound for promise in bounds))
    ):
        yield (
            f"Always naming {quoted(measured.baseline.label)} would also meet the bound of "
            f"{stated(tightest)}, which therefore doesn't protect a rarer class. --max-miss does."
        )


def _baseline(measured: Measurement) -> Iterator[str]:
    wrong = sum(row.missed for row in measured.by_class)
    answers = wrong + sum(row.caught for row in measured.by_class)
    if wrong and measured.baseline.error and bdtr(wrong, answers, measured.baseline.error) >= SIGNIFICANCE:
        yield (
            f"Its answers are not clearly right more often than always naming "
            f"{quoted(measured.baseline.label)}: {percent(wrong / answers)} wrong, "
            f"against {percent(measured.baseline.error)}."
        )


def _classes(measured: Measurement) -> Iterator[str]:
    own = [row for row in measured.by_class if row.name not in measured.unknown_labels]
    if not measured.share_answered:
        return
    if never := [row for row in own if row.rows and not row.caught]:
        yield f"It gave no right answer on any row of {_named(never)}."
    if seldom := [row for row in own if 0 < row.caught < FEW_ANSWERS * row.rows]:
        yield f"It catches under half of the rows of {_named(seldom)}."
    usual = measured.error_among_answered or 0
    if weak := [row for row in own if row.caught and _stands_out(row, usual, len(own))]:
        weak.sort(key=lambda row: row.error_among_answered or 0, reverse=True)
        yield (
            f"It is wrong far more often on rows of {listed([row.name for row in weak])}: "
            f"{'up to ' * (len(weak) > 1)}{percent(weak[0].error_among_answered)} of the answers."
        )


def _named(classes: Sequence[ClassFigures]) -> str:
    if len(classes) > 1:
        return f"the classes {listed([row.name for row in classes])}"
    (row,) = classes
    return (
        f"{quoted(row.name)}: of {counted(row.rows, 'row')} it caught {row.caught:,}, "
        f"missed {row.missed:,} and declined {row.declined:,}"
    )


def _stands_out(row: ClassFigures, usual: float, classes: int) -> bool:
    """At least twice the usual error, and not by the luck that one of so many classes would have."""
    answered = row.caught + row.missed
    if not row.missed or row.missed / answered < 2 * usual:
        return False
    return bool(bdtrc(row.missed - 1, answered, usual) < SIGNIFICANCE / classes)


def _views(faults: Sequence[ViewFaults]) -> Iterator[str]:
    # Slight noise and a frozen reading look like sound rows, unless another view can contradict them.
    has_witness = len(faults) > 1
    noise = {view.name: [view.broken, view.noisy] if has_witness else [view.broken] for view in faults}
    yield from _harm("Noise in", noise, faults[0].intact)
    if has_witness:
        yield from _harm(
            "A frozen reading of", {view.name: [view.frozen] for view in faults}, faults[0].intact
        )


def _harm(fault: str, trials: dict[str, list[Trial]], intact: Trial) -> Iterator[str]:
    """Each view is named once, for the gravest harm that it does beyond chance."""
    level, left = SIGNIFICANCE / len(trials), dict(trials)

    def worst_of(rates: dict[str, list[float]]) -> tuple[str, float] | None:
        names = [name for name in rates if rates[name]]
        for name in names:
            del left[name]
        return (listed(names), max(max(rates[name]) for name in names)) if names else None

    for place, usual in enumerate(intact.guarantees):
        strains = {name: [trial.guarantees[place] for trial in tried] for name, tried in left.items()}
        over = {
            name: [s.rate for s in own if s.is_over and _rose(s.rate, usual.rate, s.rows, level)]
            for name, own in strains.items()
        }
        if found := worst_of(over):
            promise = usual.promise
            rows = f"the {promise.unit}s" + (
                "" if usual.class_name is None else f" of {quoted(usual.class_name)}"
            )
            yield (
                f"{fault} {found[0]} takes it past its bound of {stated(promise.bound)}: at worst "
                f"{percent(promise.as_promised(found[1]))} of {rows} {promise.fate}, "
                f"from {percent(promise.as_promised(usual.rate))}."
            )
    before = intact.wrong_answers
    wrong = {name: [trial.wrong_answers for trial in tried] for name, tried in left.items()}
    if found := worst_of(
        {
            name: [rate for rate in rates if rate > before + HARM and _rose(rate, before, intact.rows, level)]
            for name, rates in wrong.items()
        }
    ):
        yield (
            f"{fault} {found[0]} turns into wrong answers rather than abstentions: "
            f"up to {percent(found[1])} of all rows, from {percent(before)}."
        )
    for name, tried in left.items():
        harmed = max(tried, key=lambda trial: trial.harm).most_harmed
        if harmed and harmed.missed > harmed.missed_intact + HARM_TO_A_CLASS:
            yield (
                f"{fault} {quoted(name)} makes it miss {percent(harmed.missed)} of the rows of "
                f"{quoted(harmed.name)}, from {percent(harmed.missed_intact)}."
            )


def _rose(rate: float, usual: float, rows: int, level: float) -> bool:
    return bool(bdtrc(round(rate * rows) - 1, rows, max(usual, 1 / rows)) < level)
