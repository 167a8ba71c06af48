"""Whether a new model is better than an old one, on the same labelled rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from demur_model.compatibility import Changes
from demur_model.errors import DataError
from demur_model.guarantees import Guarantee
from demur_model.quoting import listed
from demur_model.runtime import Model
from demur_training.certify.outcomes import Flags, Outcomes
from demur_training.data.copies import first_copies
from demur_training.data.dataset import Dataset
from demur_training.data.dependence import with_dependence
from demur_training.data.runs import in_sequence, run_length_of
from demur_training.evaluate.comparison import ClassComparison, Comparison, EqualShare, Ranking
from demur_training.evaluate.concerns import FEWEST_ROWS
from demur_training.evaluate.guarantee_checks import SIGNIFICANCE, Promised
from demur_training.evaluate.measurement import Measurement, measure
from demur_training.evaluate.policy_check import mean_cost
from demur_training.wording import counted, percent, runs

# Rows are too few if they could hide a gap of both this much error, and this share of the old error.
NOTABLE_GAP, NOTABLE_PART = 0.02, 0.25
NOTABLE_SHIFT_IN_ANSWERS = 0.05
_RUNS_A_UNIT = 3

Counts = NDArray[np.int64]


@dataclass(frozen=True)
class PairedTest:
    excess: int
    """How many more rows the new model fails on than the old."""
    p_value: float
    """The chance of a gap this large, either way, if each group were as likely to favour either model."""
    resolution: float
    """In rows: about how large an excess chance alone could give or hide."""

    @classmethod
    def of(cls, old_fails: Flags, new_fails: Flags, groups: Counts) -> Self:
        """Rows of one group count as one piece of evidence. With one row a group, McNemar's exact test."""
        group = np.unique(groups, return_inverse=True)[1]
        gaps = np.bincount(group, new_fails.astype(np.int64) - old_fails).astype(np.int64)
        # Two more groups that disagree throughout, so that a few that happen to agree prove little.
        variance = (gaps**2).sum() + 2 * (len(old_fails) / len(gaps)) ** 2
        return cls(int(gaps.sum()), _sign_flip_chance(gaps), 1.96 * float(np.sqrt(variance)))


class _Decision(NamedTuple):
    verdict: Ranking
    headline: str
    too_few_rows: bool = False


def compare(old: Model, old_rows: Dataset, new: Model, new_rows: Dataset) -> Comparison:
    """The two data sets are one file, as each model reads it."""
    if len(old_rows) != len(new_rows):
        raise DataError(
            f"The old model finds {len(old_rows):,} labelled rows and the new one {len(new_rows):,}: "
            "a class of one is an empty label to the other. Remove those rows."
        )
    new_rows = with_dependence(new_rows)
    (was, before), (now, after) = measure(old, old_rows), measure(new, new_rows)
    rows, groups = len(new_rows), _units(new_rows)
    fewer, more = sorted(int(outcomes.answered.sum()) for outcomes in (before, after))
    # At the larger share, mere caution neither wins nor loses, and no answer of either model is left out.
    answers = more or rows
    old_wrong, new_wrong = _wrong_among_surest(before, answers), _wrong_among_surest(after, answers)
    test = PairedTest.of(old_wrong, new_wrong, groups)
    by_class = tuple(_by_class(before, after, new_rows, groups))

    promised = (*old.manifest.guarantees, *new.manifest.guarantees)
    protected = {given.class_name for given in promised if given.promise.lever == "miss"}
    # The 5% is shared between the tests that can decide.
    level = SIGNIFICANCE / 2 if protected else SIGNIFICANCE
    neglected = _missed_more([row for row in by_class if row.name in protected], level)
    notable = max(NOTABLE_GAP * answers, NOTABLE_PART * int(old_wrong.sum()))
    decision = _decide(test, level, neglected, was, now, notable)
    changes = Changes.between(old.manifest, new.manifest)
    prices = next((p for p in (new.manifest.policy, old.manifest.policy) if p and p.review_cost), None)
    return Comparison(
        **decision._asdict(),
        summary=_summary(test, int(old_wrong.sum()), answers, decision),
        p_value=test.p_value,
        rows=rows,
        groups=now.groups,
        old=was,
        new=now,
        mean_costs=(mean_cost(prices, was.by_class), mean_cost(prices, now.by_class)) if prices else None,
        equal_shares=tuple(_at(count, before, after) for count in sorted({fewer, more, rows} - {0})),
        by_class=by_class,
        guarantees_gained=tuple(map(_promised, changes.gained)),
        guarantees_lost=tuple(map(_promised, changes.lost)),
        breaking_changes=changes.breaking,
        cautions=tuple(_cautions(was, now, by_class, new_rows)),
    )


def _wrong_among_surest(outcomes: Outcomes, answers: int) -> Flags:
    """The wrong answers of a model that must give this many: its own first, then by largest belief."""
    # Ties fall the same way for both models, and not by the file's order, which may follow the label.
    luck = np.random.default_rng(0).random(len(outcomes))
    chosen = np.zeros(len(outcomes), np.bool_)
    chosen[np.lexsort((luck, -outcomes.belief, ~outcomes.answered))[:answers]] = True
    return chosen & ~outcomes.correct


def _sign_flip_chance(gaps: Counts) -> float:
    """Exact over all choices of sign: the positive part's distribution, from its Fourier transform."""
    sizes, counts = np.unique(np.abs(gaps[gaps != 0]), return_counts=True)
    length = int(sizes @ counts) + 1
    angles = -2j * np.pi * np.arange(length // 2 + 1) / length
    transform = np.ones_like(angles)
    for size, count in zip(sizes, counts, strict=True):
        transform *= ((1 + np.exp(angles * size)) / 2) ** count
    smaller_side = min(gaps[gaps > 0].sum(), -gaps[gaps < 0].sum())
    return float(np.clip(2 * np.fft.irfft(transform, length)[: smaller_side + 1].sum(), 0, 1))


def _units(dataset: Dataset) -> Counts:
    """A group is one piece of evidence, and so are a row's copies, or a stretch of a few runs."""
    if dataset.groups is not None:
        return dataset.groups
    run_length = run_length_of(dataset.order)
    places = np.argsort(in_sequence(dataset, np.arange(len(dataset))))
    return places[first_copies(dataset)] // (1 if run_length == 1 else round(_RUNS_A_UNIT * run_length))


def _decide(
    test: PairedTest, level: float, neglected: list[str], old: Measurement, new: Measurement, notable: float
) -> _Decision:
    is_clear = test.p_value <= level
    if neglected:
        return _Decision("worse", f"The new model is worse: it misses more rows of {listed(neglected)}.")
    if is_clear and test.excess > 0:
        doubt = ", on rows that flatter the old one" if old.is_training_data else ""
        return _Decision("worse", f"The new model is worse{doubt}.")
    if not new.share_answered and (old.share_answered or 0) * old.independent_rows >= FEWEST_ROWS:
        return _Decision("worse", "The new model is worse: it answers none of these rows.")
    if new.is_training_data:
        return _Decision(
            "no_difference", "These rows can't tell, since the new model was trained on them.", True
        )
    if is_clear and new.share_answered:
        return _Decision("better", "The new model is better.")
    if test.resolution > notable:
        unit = "rows" if new.groups is None else "groups"
        return _Decision("no_difference", f"Too few {unit} to tell the models apart.", True)
    return _Decision("no_difference", "Neither model is clearly better.")


def _summary(test: PairedTest, old_wrong: int, answers: int, decision: _Decision) -> str:
    chance = "under 0.001" if test.p_value < 0.001 else f"{test.p_value:.3f}"
    summary = (
        f"When each answers {counted(answers, 'row')}, the old model gets {old_wrong:,} wrong "
        f"and the new one {old_wrong + test.excess:,} (p {'' if test.p_value < 0.001 else '= '}{chance})."
    )
    if decision.verdict != "no_difference" or test.p_value <= SIGNIFICANCE:
        return summary
    points = min(100, 100 * test.resolution / answers)
    return f"{summary} Chance could hide a gap of about {points:.1f} points of error."


def _at(answers: int, before: Outcomes, after: Outcomes) -> EqualShare:
    old, new = (int(_wrong_among_surest(outcomes, answers).sum()) / answers for outcomes in (before, after))
    return EqualShare(answers / len(before), old, new)


def _by_class(
    before: Outcomes, after: Outcomes, dataset: Dataset, groups: Counts
) -> Iterator[ClassComparison]:
    order = np.argsort(dataset.labels, kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(dataset.labels[order])) + 1):
        old, new = before.take(rows), after.take(rows)
        old_missed, new_missed = old.answered & ~old.correct, new.answered & ~new.correct
        yield ClassComparison(
            name=dataset.classes[dataset.labels[rows[0]]],
            rows=len(rows),
            old_missed=int(old_missed.sum()),
            new_missed=int(new_missed.sum()),
            old_declined=int((~old.answered).sum()),
            new_declined=int((~new.answered).sum()),
            p_value=PairedTest.of(old_missed, new_missed, groups[rows]).p_value,
        )


def _missed_more(classes: Sequence[ClassComparison], level: float) -> list[str]:
    return [
        row.name for row in classes if row.new_missed > row.old_missed and row.p_value <= level / len(classes)
    ]


def _promised(guarantee: Guarantee) -> Promised:
    return Promised(guarantee.kind, **vars(guarantee.promise))


def _cautions(
    old: Measurement, new: Measurement, by_class: Sequence[ClassComparison], dataset: Dataset
) -> Iterator[str]:
    for side, measured in (("Old", old), ("New", new)):
        yield from (f"{side} model: {caution}" for caution in measured.cautions)
        for check in measured.guarantees:
            if check.status == "broken":
                yield f"{side} model: {check.promise} {check.finding}"
    if missed := _missed_more(by_class, SIGNIFICANCE):
        yield f"The new model misses clearly more rows of {listed(missed)}."
    if abs((new.share_answered or 0) - (old.share_answered or 0)) > NOTABLE_SHIFT_IN_ANSWERS:
        yield (
            f"The new model answers {percent(new.share_answered)} of the rows, and the old one "
            f"{percent(old.share_answered)}. The verdict doesn't judge which share suits you."
        )
    if (run_length := run_length_of(dataset.order)) > 1:
        yield runs(run_length)
