"""Numbers and guarantees in plain words, the same in the terminal and in the report."""

from collections.abc import Sequence
from typing import Protocol

from demur_model.manifest import Guarantee
from demur_model.quoting import listed as listed, quoted

NOTHING = "–"


class Promise(Protocol):
    """A guarantee, or a check of one."""

    @property
    def kind(self) -> str: ...
    @property
    def bound(self) -> float: ...
    @property
    def confidence(self) -> float | None: ...


def percent(share: float | None) -> str:
    """A measured share. Only none is 0% and only all is 100%."""
    if share is None:
        return NOTHING
    if 0 < share < 0.0005:
        return "<0.1%"
    return ">99.9%" if 0.9995 <= share < 1 else f"{share:.1%}"


def stated(share: float) -> str:
    """A share that the user chose, without rounding."""
    return f"{100 * share:.10g}%"


def decimal(value: float | None) -> str:
    return NOTHING if value is None else f"{value:.3f}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def promise(guarantee: Promise) -> str:
    if guarantee.kind == "set_coverage":
        return f"The prediction set holds the true class for at least {stated(guarantee.bound)} of all rows."
    confidence = "" if guarantee.confidence is None else f", with {stated(guarantee.confidence)} confidence"
    return f"At most {stated(guarantee.bound)} of the answers are wrong{confidence}."


def evidence(guarantee: Guarantee) -> str:
    """What was seen on the calibration rows."""
    rows = counted(guarantee.rows, "calibration row")
    if guarantee.group is not None:
        rows += f" (one for each {quoted(guarantee.group)})"
    if guarantee.kind == "set_coverage":
        return (
            f"On {rows} the sets held it for {percent(1 - guarantee.wrong / guarantee.rows)}, "
            f"with {guarantee.mean_set_size:.2f} classes on average."
        )
    answered, wrong = guarantee.answered, guarantee.wrong
    return (
        f"Of {rows} the model answered {answered:,} ({percent(answered / guarantee.rows)}) "
        f"and got {wrong:,} wrong ({percent(wrong / answered)})."
    )


def conditions(guarantee: Guarantee) -> list[str]:
    unit = "rows" if guarantee.group is None else f"{quoted(guarantee.group)} groups, each counting once,"
    found = [f"It holds for new {unit} that are like the calibration data and independent of each other."]
    if guarantee.kind == "set_coverage":
        found.append(
            "It holds over all rows and on average over calibration sets: "
            "not for each class, and not among the answered rows alone."
        )
    else:
        found.append("It holds over all answers together, not for each class or each row.")
        if guarantee.threshold:
            found.append(f"The model abstains when its largest belief is under {guarantee.threshold:.5g}.")
        if guarantee.required_views:
            found.append(
                "The model abstains on a row that lacks a view which every calibration row had: "
                f"{listed(guarantee.required_views)}."
            )
    if absent := [count.name for count in guarantee.by_class if not count.rows]:
        found.append(f"It says nothing of classes that the calibration rows lack: {listed(absent)}.")
    return found


def training_overlap(share: float) -> str:
    if share == 1:
        return "These rows are the model's training data."
    return f"About {max(share, 0.01):.0%} of these rows are in the model's training data."


def unknown_labels(names: Sequence[str]) -> str:
    return f"The model has no class for these labels, so their rows are never right: {listed(names)}."
