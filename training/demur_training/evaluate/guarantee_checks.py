"""Whether new rows bear a model's guarantees out, on the whole and for each value of a category column."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import betaln

from demur_model.guarantees import KINDS, Guarantee, MaxError, Promise, Within
from demur_model.manifest import Manifest
from demur_model.views import tables_of
from demur_training import wording
from demur_training.certify import binomial, conformal
from demur_training.certify.sample import Sample
from demur_training.data.runs import run_length_of
from demur_training.display import Grid

# A miss this unlikely under the guarantee is taken to contradict it.
SIGNIFICANCE = 0.05

Status = Literal["met", "within_chance", "undecided", "broken", "untested"]
Codes = Mapping[str, NDArray[np.intp]]
"""For each category column, the index of each row's value."""


@dataclass(frozen=True)
class Promised:
    """A promise as plain fields, for JSON."""

    kind: str
    bound: float
    confidence: float | None
    class_name: str | None
    within: Within | None

    @property
    def promise(self) -> Promise:
        return KINDS[self.kind](self.bound, self.confidence, self.class_name, self.within)


@dataclass(frozen=True)
class GuaranteeCheck(Promised):
    rows: int
    """The rows that it counts, one a group. Copies count once here if that decides the matter."""
    observed: float | None
    """The share that `bound` speaks of, on those rows."""
    status: Status
    rows_needed: int
    """With fewer, even a flawless run would not support the bound."""
    doubt: str | None = None
    """Why it is `undecided`."""
    is_seen: bool = False
    """Whether it is `untested` because the model has seen the rows."""

    @property
    def is_borne_out(self) -> bool:
        """Sets aim at their bound and not above it, so half of all fair tests fall a little short."""
        return self.status == "met" or (not self.promise.is_bound and self.status == "within_chance")

    @property
    def lacks_rows(self) -> bool:
        return self.rows < self.rows_needed

    @property
    def shortage(self) -> str:
        needed = self.promise.counted(self.rows_needed)
        return f"a bound of {wording.stated(self.bound)} takes {needed} to test, and has {self.rows:,} here"

    @property
    def finding(self) -> str:
        promise = self.promise
        if self.observed is None:
            return f"Not tested here: there were {promise.counted(0)}."
        seen = f"{wording.percent(self.observed)} of {promise.counted(self.rows)} {promise.fate}"
        if self.is_seen:
            return f"Not tested here: {seen}, but the model has seen these rows."
        if self.lacks_rows and self.status in ("met", "within_chance"):
            return f"Too few to tell here: {seen}, and the bound takes {self.rows_needed:,} to test."
        return {
            "met": f"Met here: {seen}.",
            "within_chance": f"Within chance of the bound here: {seen}.",
            "undecided": f"Undecided here: {seen}, but {self.doubt}.",
            "broken": f"Broken here: {seen}, which chance doesn't explain.",
        }[self.status]


@dataclass(frozen=True)
class WorstGroup:
    """The value of a category column whose rows are served worst, by more than the search explains."""

    column: str
    value: str
    kind: str
    class_name: str | None
    rows: int
    observed: float
    overall: float
    """The same share, on all rows."""
    p_value: float
    """Multiplied by the number of values that were searched."""

    @property
    def finding(self) -> str:
        promise = KINDS[self.kind](self.overall, None, self.class_name)
        return (
            f"It does worst where {wording.quoted(self.column)} is {wording.quoted(self.value)}: "
            f"{wording.percent(self.observed)} of {promise.counted(self.rows)} {promise.fate}, against "
            f"{wording.percent(self.overall)} for the whole. "
            f"--within {self.column} gives each value its own bound."
        )


class _Tallied(NamedTuple):
    """One promise, in one way of counting the rows."""

    rows: int
    failed: int
    may_be_over: bool
    """If the rows without a label went against it."""
    chance: float
    """Of so many failures under the promise, if they went for it."""
    rows_a_trial: float

    @property
    def rate(self) -> float:
        return self.failed / max(self.rows, 1)


def check_all(
    manifest: Manifest, samples: Sequence[Sample], codes: Codes, *, is_seen: bool
) -> tuple[GuaranteeCheck, ...]:
    """Rows that the model has seen flatter it, so they can break a guarantee and never bear it out."""
    checks, kinds = [], Counter(guarantee.kind for guarantee in manifest.guarantees)
    for guarantee in manifest.guarantees:
        own = samples
        if within := guarantee.within:
            has_value = codes[within.column] == _categories(manifest)[within.column].index(within.value)
            own = [sample.where(has_value[sample.rows]) for sample in samples]
        # Of many classes or values, one would otherwise look broken by luck.
        check = _check(guarantee, own, SIGNIFICANCE / kinds[guarantee.kind])
        is_void = is_seen and check.status != "broken"
        checks.append(replace(check, status="untested", doubt=None, is_seen=True) if is_void else check)
    return tuple(checks)


def worst_group(manifest: Manifest, sample: Sample, codes: Codes) -> WorstGroup | None:
    sample = sample.where(~sample.unlabelled)
    # A bound within a column's values also holds on the whole, and can hide a value of another column.
    promises = {
        replace(each.promise, within=None): each.within
        for each in manifest.guarantees
        if each.promise.is_bound
    }
    if not promises and (answered := sample.outcomes.answered).any():
        promises = {MaxError(float((~sample.outcomes.correct[answered]).mean())): None}
    searched = list(_groups(promises, sample, codes, _categories(manifest)))
    worst = min(searched, key=lambda group: group.p_value, default=None)
    if worst is None or worst.p_value * len(searched) >= SIGNIFICANCE:
        return None
    return replace(worst, p_value=worst.p_value * len(searched))


def checks_grid(family: Sequence[GuaranteeCheck]) -> Grid:
    promise = family[0].promise
    rows = [
        [
            wording.part(each.promise),
            f"{each.rows:,}",
            wording.percent(each.observed),
            "too few" if each.lacks_rows and each.is_borne_out else each.status.replace("_", " "),
        ]
        for each in family
    ]
    return Grid(
        [wording.part_title(promise), f"{promise.unit.capitalize()}s", promise.fate.capitalize(), "Here"],
        rows,
    )


def rows_to_support(failure_rate: float) -> int:
    """How many flawless rows make a rate this high unlikely."""
    return binomial.fewest_rows(failure_rate, SIGNIFICANCE)


def _categories(manifest: Manifest) -> dict[str, tuple[str, ...]]:
    return {column.name: column.categories for view in tables_of(manifest.views) for column in view.columns}


def _groups(
    promises: Mapping[Promise, Within | None],
    sample: Sample,
    codes: Codes,
    categories: Mapping[str, Sequence[str]],
) -> Iterator[WorstGroup]:
    """Each value that has rows enough to stand out at all."""
    for promise, within in promises.items():
        trials, rows_a_trial = sample.trials(promise), sample.rows_a_trial(promise)
        # Where the whole is over its bound, a value must be worse than the whole.
        rate = max(promise.failure_rate, overall := float(trials.failed.sum() / max(1, np.sum(trials))))
        for column in sorted(codes.keys() - {within and within.column}):
            passed, failed = (np.bincount(codes[column][sample.rows] + 1, flags)[1:] for flags in trials)
            for code in np.flatnonzero(rate ** (passed + failed) < SIGNIFICANCE).tolist():
                rows = int(passed[code] + failed[code])
                chance = binomial.p_value_of_excess(
                    passed[code] / rows_a_trial, failed[code] / rows_a_trial, rate
                )
                names = column, categories[column][code], promise.kind, promise.class_name
                observed = promise.as_promised(float(failed[code]) / rows)
                yield WorstGroup(*names, rows, observed, promise.as_promised(overall), chance)


def _check(guarantee: Guarantee, samples: Sequence[Sample], level: float) -> GuaranteeCheck:
    promise, counts = guarantee.promise, [_count(guarantee, sample) for sample in samples]
    once, every, doubt = counts[0], counts[-1], None
    is_over = [count.rate > promise.failure_rate for count in counts]
    status: Status = "within_chance" if any(is_over) else "met"
    if not once.rows:
        status = "untested"
    elif is_over[0] and once.chance < level:
        status = "broken"
    elif is_over[-1] and every.chance < level:
        distinct = wording.percent(promise.as_promised(once.rate))
        status, doubt = "undecided", f"a few rows recur, and counting each once makes it {distinct}"
    elif status == "met" and any(count.may_be_over for count in counts):
        status, doubt = "undecided", "the random sample's rows with no label could take it past the bound"
    needed = round(rows_to_support(promise.failure_rate) * once.rows_a_trial)
    shown = once if once.rows < needed or (is_over[0] and once.rate > every.rate) else every
    observed = shown.rows - shown.failed if promise.is_floor else shown.failed
    return GuaranteeCheck(
        kind=promise.kind,
        **vars(promise),
        rows=shown.rows,
        observed=observed / shown.rows if shown.rows else None,
        status=status,
        rows_needed=needed,
        doubt=doubt,
    )


def _count(guarantee: Guarantee, sample: Sample) -> _Tallied:
    promise, rows_a_trial = guarantee.promise, sample.rows_a_trial(guarantee.promise)
    worst, best = (np.array(sample.trials(promise, hopeful=hopeful)) for hopeful in (False, True))
    # Failures that come together may be a breakdown, so only runs in the rows themselves excuse them.
    passed, failed = best.sum(1) / run_length_of(sample.order)
    chance = binomial.p_value_of_excess(passed, failed, promise.failure_rate)
    if not promise.is_bound:
        chance = _chance_of_covering_at_most(round(passed), round(passed + failed), guarantee)
    labelled = worst[:, ~sample.unlabelled]
    may_be_over = worst[1].sum() > promise.failure_rate * worst.sum()
    return _Tallied(int(labelled.sum()), int(labelled[1].sum()), may_be_over, chance, rows_a_trial)


def _chance_of_covering_at_most(count: int, rows: int, guarantee: Guarantee) -> float:
    """Beta-binomial, since one calibration's true coverage is itself a Beta draw around the bound."""
    inside = conformal.rows_to_cover(guarantee.rows, guarantee.bound)
    if (outside := guarantee.rows + 1 - inside) <= 0:
        return 0  # so few calibration rows put the class in every set
    hits = np.arange(count + 1)  # scipy.stats has this sum, but takes a second to import
    orders = -np.log(rows + 1) - betaln(hits + 1, rows - hits + 1) - betaln(inside, outside)
    return float(np.exp(orders + betaln(hits + inside, rows - hits + outside)).sum())
