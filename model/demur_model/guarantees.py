"""The kinds of guarantee, and the record of one that was certified.

Each kind bounds a share of failures among the rows that it counts. Certifying, `evaluate`, the report, the
live check and the command line all ask its class, so a new kind is one class here and a line in `KINDS`.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, NamedTuple, TypeAlias

import numpy as np
from pydantic import BaseModel, ConfigDict, field_validator

from demur_model.quoting import counted, listed, percent, quoted, stated

Flags: TypeAlias = Any
"""NumPy booleans: one, or an array with one a row."""

MODEL_LABELLED = "fallback"
"""Who gave a label that came from another model."""


class Facts(NamedTuple):
    """What a guarantee may ask of a row. "The class" is the guarantee's own."""

    answered: Flags
    right: Flags
    """Its label is the truth, answered or not."""
    covered: Flags
    """Its prediction set holds the truth."""
    says_class: Flags
    is_class: Flags


@dataclass(frozen=True)
class Within:
    """The rows with one value of a category column."""

    column: str
    value: str


@dataclass(frozen=True)
class Promise(ABC):
    """One kind of guarantee, with its numbers."""

    bound: float
    confidence: float | None = None
    class_name: str | None = None
    within: Within | None = None

    kind: ClassVar[str]
    """Also its Python keyword and, with hyphens, its flag."""
    help: ClassVar[str]
    classes: ClassVar[Literal["none", "named", "each"]] = "none"
    """Whether it is about no class, those that the user names, or each of the model's."""
    is_floor: ClassVar[bool] = False
    """Whether `bound` is the least share that passes, and not the most that fails."""
    lever: ClassVar[Literal["belief", "miss", "set"]] = "belief"
    """The threshold that certifying moves: on the largest belief, on the class's probability beside another
    label, or on the probability that enters a set."""
    counts_answers: ClassVar[bool] = False
    """Whether abstaining takes a row out of the count. If not it can only help, which is easier to test."""
    unit: ClassVar[str] = "row"
    measure: ClassVar[str]
    fate: ClassVar[str]
    """What befell the share of rows that `bound` speaks of."""
    caveat: ClassVar[str]

    @abstractmethod
    def counts(self, row: Facts) -> Flags: ...

    def fails(self, row: Facts) -> Flags:
        """Only asked of a row that counts."""
        return row.answered & ~row.right

    def governs(self, says_class: Flags) -> Flags:
        """The answers that it speaks of: those that its threshold, or its breaking, declines."""
        return says_class | True

    @abstractmethod
    def _claim(self) -> str: ...

    def judge(self, answer: str | None, in_set: Sequence[str] | None, truth: str) -> bool | None:
        """Whether one row fails, or None if it doesn't count. `answer` is None for an abstention."""
        own = self.class_name
        facts = answer is not None, answer == truth, truth in (in_set or ()), answer == own, truth == own
        row = Facts(*map(np.bool_, facts))
        return bool(self.fails(row)) if self.counts(row) else None

    def speaks_of(self, answer: str) -> bool:
        return bool(self.governs(np.bool_(answer == self.class_name)))

    @property
    def flag(self) -> str:
        return "--" + self.kind.replace("_", "-")

    @property
    def option(self) -> str:
        """As it is typed."""
        return f"{self.flag} {f'{self.class_name}=' if self.classes == 'named' else ''}{self.bound:g}"

    @property
    def subject(self) -> tuple[str, str | None, Within | None]:
        return self.kind, self.class_name, self.within

    @property
    def is_bound(self) -> bool:
        """A bound holds at a confidence and is kept by abstaining. Sets hold on average."""
        return self.lever != "set"

    @property
    def failure_rate(self) -> float:
        """The most that it allows."""
        return self.as_promised(self.bound)

    def as_promised(self, rate: float) -> float:
        """Between a share of failures and the terms of `bound`, either way."""
        return round(1 - rate, 12) if self.is_floor else rate

    def implies(self, other: "Promise") -> bool:
        return self.subject == other.subject and self._is_as_tight(other)

    def _is_as_tight(self, other: "Promise") -> bool:
        return self.failure_rate <= other.failure_rate and (self.confidence or 0) >= (other.confidence or 0)

    @property
    def name(self) -> str:
        """Short, for a list or a log."""
        of_class = "" if self.class_name is None else f" for {quoted(self.class_name)}"
        return f"{self.kind} {self.bound:g}{of_class}{self._where}"

    @property
    def brief(self) -> str:
        """To stand inside a sentence."""
        return f"at {'least' if self.is_floor else 'most'} {stated(self.bound)} {self.measure}{self._where}"

    def __str__(self) -> str:
        confidence = "" if self.confidence is None else f", with {stated(self.confidence)} confidence"
        return f"{self._claim()}{self._where}{confidence}."

    def counted(self, rows: int) -> str:
        """So many of the rows that it counts."""
        return counted(rows, self.unit) + ("" if self.class_name is None else f" of {self._class}")

    def threshold_rule(self, threshold: float) -> str | None:
        """What the model does to keep it."""
        return f"The model abstains when its largest belief is under {threshold:.5g}." if threshold else None

    @property
    def _class(self) -> str:
        return quoted(str(self.class_name))

    @property
    def _where(self) -> str:
        return f" where {quoted(self.within.column)} is {quoted(self.within.value)}" if self.within else ""


class MaxError(Promise):
    kind, measure = "max_error", "errors"
    help = "Certify that at most this share of the answers is wrong, such as 0.05."
    counts_answers, unit, fate = True, "answer", "were wrong"
    caveat = "It holds over all those answers together, not for each class or each row."

    def counts(self, row: Facts) -> Flags:
        return row.answered

    def _claim(self) -> str:
        return f"At most {stated(self.bound)} of the answers are wrong"


class MaxWrong(Promise):
    kind, measure = "max_wrong", "wrong answers among all rows"
    help = "Certify that at most this share of all rows gets a wrong answer, such as 0.02."
    fate = "got a wrong answer"
    caveat = "An abstention is not wrong, so the error among the answers is higher."

    def counts(self, row: Facts) -> Flags:
        return row.answered | True

    def _claim(self) -> str:
        return f"At most {stated(self.bound)} of all rows get a wrong answer"


class MaxMiss(Promise):
    kind, measure = "max_miss", "misses"
    help = "Certify that at most this share of a class is answered as another, such as fault=0.1."
    classes, lever, fate = "named", "miss", "were missed"
    caveat = "An abstention is no miss, so someone must look at the declined rows."

    def counts(self, row: Facts) -> Flags:
        return row.is_class

    def governs(self, says_class: Flags) -> Flags:
        return ~says_class

    def _claim(self) -> str:
        rows = f"the rows that are truly {self._class}"
        return f"At most {stated(self.bound)} of {rows} are answered as another class"

    def threshold_rule(self, threshold: float) -> str | None:
        rule = f"the probability of {self._class} is over {max(threshold, 0):.3g}"
        return f"The model names no other class when {rule}." if threshold < 1 else None


class MinPrecision(Promise):
    kind, measure = "min_precision", "precision"
    help = "Certify that at least this share of the answers that say a class is right, such as fraud=0.9."
    classes, is_floor, counts_answers, unit, fate = "named", True, True, "answer", "were right"
    caveat = "It doesn't say how many rows of that class are caught."

    def counts(self, row: Facts) -> Flags:
        return row.answered & row.says_class

    def governs(self, says_class: Flags) -> Flags:
        return says_class

    def _claim(self) -> str:
        return f"At least {stated(self.bound)} of the answers that say {self._class} are right"

    def threshold_rule(self, threshold: float) -> str | None:
        return f"The model says {self._class} only with a belief of {threshold:.5g}." if threshold else None


class SetCoverage(Promise):
    kind, measure = "set_coverage", "coverage"
    help = "Add prediction sets that hold the true class for at least this share of rows, such as 0.9."
    is_floor, lever, unit, fate = True, "set", "set", "held the true class"
    caveat = (
        "It holds over all rows and on average over calibration sets: "
        "not for each class, and not among the answered rows alone."
    )

    def counts(self, row: Facts) -> Flags:
        return row.covered | True

    def fails(self, row: Facts) -> Flags:
        return ~row.covered

    def governs(self, says_class: Flags) -> Flags:
        return says_class & False

    def _claim(self) -> str:
        return f"The prediction set holds the true class for at least {stated(self.bound)} of all rows"

    def threshold_rule(self, threshold: float) -> str | None:
        return None


class ClassCoverage(SetCoverage):
    kind = "class_coverage"
    help = "Add prediction sets that hold the true class for at least this share of each class, such as 0.9."
    classes = "each"
    caveat = "It holds on average over calibration sets, not among answered rows alone."

    def counts(self, row: Facts) -> Flags:
        return row.is_class

    def implies(self, other: Promise) -> bool:
        """It is given for every class, and sets that cover each class cover all rows."""
        covers_all = type(other) is SetCoverage and self.within == other.within and self._is_as_tight(other)
        return covers_all or super().implies(other)

    def _claim(self) -> str:
        rows = "each class's rows" if self.class_name is None else f"the rows that are truly {self._class}"
        return f"The prediction set holds the true class for at least {stated(self.bound)} of {rows}"


_ALL: tuple[type[Promise], ...] = (MaxError, MaxWrong, MaxMiss, MinPrecision, SetCoverage, ClassCoverage)
KINDS = {kind.kind: kind for kind in _ALL}


class ClassCount(BaseModel):
    """How one true class fared on the calibration rows. A guarantee doesn't bound these."""

    model_config = ConfigDict(frozen=True)

    name: str
    rows: int
    answered: int
    """For prediction sets, every row."""
    wrong: int
    """Wrong answers, or sets that miss the class."""


class Guarantee(BaseModel):
    """A promise that was certified, with its threshold and what the calibration rows showed."""

    model_config = ConfigDict(frozen=True)

    kind: str
    class_name: str | None = None
    within: Within | None = None
    bound: float
    confidence: float | None
    """None for a coverage, which holds on average over calibration sets."""
    rows: int
    unlabelled: int = 0
    """Further rows of an export's random sample, which counted as failures."""
    threshold: float | None = None
    """The least largest belief that is answered; the most probability of a class that another may be named
    beside; or the least probability that enters a set."""
    group: str | None = None
    """The column that gave one row a group."""
    required_views: tuple[str, ...] = ()
    required_columns: tuple[str, ...] = ()
    """A gap in one of these abstains, as do gaps in several lesser columns."""
    trusted_views: tuple[str, ...] = ()
    """Distrust of one of these abstains."""
    mean_set_size: float | None = None
    by_class: tuple[ClassCount, ...] = ()
    data_digest: str | None = None
    """Recognises the calibration data."""
    labels_by: str | None = None
    """Who or what gave the calibration labels."""

    @field_validator("kind")
    @classmethod
    def _is_known(cls, kind: str) -> str:
        if kind not in KINDS:
            raise ValueError(f"the kinds are {', '.join(KINDS)}")
        return kind

    @property
    def promise(self) -> Promise:
        return KINDS[self.kind](self.bound, self.confidence, self.class_name, self.within)

    @property
    def answered(self) -> int:
        return sum(count.answered for count in self.by_class)

    @property
    def wrong(self) -> int:
        return sum(count.wrong for count in self.by_class)

    @property
    def observed(self) -> float | None:
        """The share that `bound` speaks of, on the calibration rows."""
        rows = self.answered if self.promise.counts_answers else self.rows
        return self.promise.as_promised(self.wrong / rows) if rows else None

    @property
    def evidence(self) -> str:
        """What was seen on the calibration rows."""
        promise, answered, wrong = self.promise, self.answered, self.wrong
        rows = counted(self.rows, "calibration row")
        if self.class_name is not None:
            rows += " that lean to that class" if promise.counts_answers else " of that class"
        if self.group is not None:
            rows += f" (one for each {quoted(self.group)})"
        if not promise.is_bound:
            held = percent(self.observed)
            return f"On {rows} the sets held it for {held}, with {self.mean_set_size:.2f} classes on average."
        if promise.lever == "miss":
            caught, declined = answered - wrong, self.rows - answered
            return f"Of {rows} the model caught {caught:,}, declined {declined:,} and missed {wrong:,}."
        share = percent(answered / self.rows if self.rows else None)
        seen = f"{percent(self.observed)} of {'those' if promise.counts_answers else 'all'} {promise.fate}"
        return f"Of {rows} the model answered {answered:,} ({share}) and got {wrong:,} wrong: {seen}."

    @property
    def conditions(self) -> list[str]:
        found = [self.threshold is not None and self.promise.threshold_rule(self.threshold)]
        if self.unlabelled:
            found.append(f"It allows for {counted(self.unlabelled, 'more row')} with no label being wrong.")
        if self.class_name is None and (absent := [count.name for count in self.by_class if not count.rows]):
            found.append(f"It says nothing of classes that the calibration rows lack: {listed(absent)}.")
        return [*self.shared_conditions, *(sentence for sentence in found if isinstance(sentence, str))]

    @property
    def shared_conditions(self) -> list[str]:
        """Those that are the same for each class, or each value of a column."""
        unit = "rows" if self.group is None else f"{quoted(self.group)} groups, each counting once,"
        found = [
            f"It holds for new {unit} that are like the calibration data and independent of each other.",
            self.promise.caveat,
            self.labels_by and labels_in_words(self.labels_by),
        ]
        response = "The model abstains" if self.promise.is_bound else "The set holds every class"
        for names, row in (
            (self.required_views, "that lacks a view which the calibration rows seldom lacked"),
            (self.required_columns, "with a gap in a column that matters, and seldom had one"),
            (self.trusted_views, "where it distrusts a view that matters, and seldom lost its trust"),
        ):
            found += [f"{response} on a row {row}: {listed(names)}."] * bool(names)
        if self.within and self.promise.is_bound:
            found.append(f"The model abstains on a row with any other {quoted(self.within.column)}, or none.")
        return [sentence for sentence in found if isinstance(sentence, str)]


def labels_in_words(labels_by: str) -> str:
    if labels_by == MODEL_LABELLED:
        return "The rows are model-labelled: it bounds agreement with the fallback model, not the truth."
    return f"“Wrong” means that an answer differs from the labels by {quoted(labels_by)}."
