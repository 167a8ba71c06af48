"""Numbers and guarantees in plain words, the same in the terminal and in the report."""

from collections.abc import Sequence
from typing import Protocol

from demur_model.manifest import Guarantee, Policy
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
    bound, name = stated(guarantee.bound), getattr(guarantee, "class_name", None)
    own_rows = "each class's rows" if name is None else f"the rows that are truly {quoted(name)}"
    confidence = "" if guarantee.confidence is None else f", with {stated(guarantee.confidence)} confidence"
    return {
        "max_error": f"At most {bound} of the answers are wrong{confidence}.",
        "max_miss": f"At most {bound} of {own_rows} are answered as another class{confidence}.",
        "set_coverage": f"The prediction set holds the true class for at least {bound} of all rows.",
        "class_coverage": f"The prediction set holds the true class for at least {bound} of {own_rows}.",
    }[guarantee.kind]


def evidence(guarantee: Guarantee) -> str:
    """What was seen on the calibration rows."""
    rows, answered, wrong = counted(guarantee.rows, "calibration row"), guarantee.answered, guarantee.wrong
    if guarantee.class_name is not None:
        rows += " of that class"
    if guarantee.group is not None:
        rows += f" (one for each {quoted(guarantee.group)})"
    if guarantee.kind == "max_miss":
        caught, declined = answered - wrong, guarantee.rows - answered
        return f"Of {rows} the model caught {caught:,}, declined {declined:,} and missed {wrong:,}."
    if guarantee.kind == "max_error":
        return f"Of {rows} {_answers(guarantee.rows, answered, wrong)}"
    return (
        f"On {rows} the sets held it for {percent(1 - wrong / guarantee.rows if guarantee.rows else None)}, "
        f"with {guarantee.mean_set_size:.2f} classes on average."
    )


def conditions(guarantee: Guarantee) -> list[str]:
    unit = "rows" if guarantee.group is None else f"{quoted(guarantee.group)} groups, each counting once,"
    found = [
        f"It holds for new {unit} that are like the calibration data and independent of each other.",
        {
            "max_error": "It holds over all answers together, not for each class or each row.",
            "max_miss": "An abstention is no miss, so someone must look at the declined rows.",
            "set_coverage": "It holds over all rows and on average over calibration sets: "
            "not for each class, and not among the answered rows alone.",
            "class_coverage": "It holds on average over calibration sets, not among answered rows alone.",
        }[guarantee.kind],
    ]
    if guarantee.kind == "max_error" and guarantee.threshold:
        found.append(f"The model abstains when its largest belief is under {guarantee.threshold:.5g}.")
    if guarantee.kind == "max_miss" and (threshold := guarantee.threshold or 0) < 1:
        found.append(
            f"The model names no other class when the probability of {quoted(str(guarantee.class_name))} "
            f"is over {max(threshold, 0):.3g}."
        )
    for names, row in (
        (guarantee.required_views, "that lacks a view which every calibration row had"),
        (guarantee.required_columns, "with a gap in a column that matters, and seldom had one"),
        (guarantee.trusted_views, "where it distrusts a view that matters, and seldom lost its trust"),
    ):
        if names:
            found.append(f"The model abstains on a row {row}: {listed(names)}.")
    if not guarantee.kind.startswith("class") and (
        absent := [c.name for c in guarantee.by_class if not c.rows]
    ):
        found.append(f"It says nothing of classes that the calibration rows lack: {listed(absent)}.")
    return found


def commonest_class(guarantees: Sequence[Guarantee]) -> list[str]:
    """A remark, if the error bound is one that takes no model and nothing else protects the other classes."""
    kinds = {guarantee.kind: guarantee for guarantee in guarantees}
    if "max_miss" in kinds or (bounded := kinds.get("max_error")) is None:
        return []
    commonest = max(bounded.by_class, key=lambda count: count.rows)
    if (error := (bounded.rows - commonest.rows) / bounded.rows) > bounded.bound:
        return []
    return [
        f"Always answering the commonest class, {quoted(commonest.name)}, would meet --max-error "
        f"{bounded.bound:g} too: only {percent(error)} of the rows are anything else. "
        "To protect a rare class, add --max-miss CLASS=0.1."
    ]


def policy(chosen: Policy) -> str:
    sentences = []
    if chosen.review_cost:
        own = [f"{cost:g} on {quoted(name)}" for name, cost in chosen.costs.items()]
        costs = f"{', '.join(own)} and otherwise 1" if own else "1"
        sentences.append(
            f"Answer when that is cheaper: a review costs {chosen.review_cost:g}, and a wrong answer {costs}."
        )
    if chosen.review_share:
        sentences.append(f"Abstain on about {stated(chosen.review_share)} of rows.")
    return " ".join(sentences)


def policy_evidence(chosen: Policy) -> str:
    rows, answered, wrong = (
        sum(getattr(count, field) for count in chosen.by_class) for field in ("rows", "answered", "wrong")
    )
    cost = "" if chosen.mean_cost is None else f" The cost was {chosen.mean_cost:.3g} a row."
    return f"Of {counted(rows, 'held-out row')} {_answers(rows, answered, wrong)}{cost} This is no guarantee."


def _answers(rows: int, answered: int, wrong: int) -> str:
    return (
        f"the model answered {answered:,} ({percent(answered / rows)}) "
        f"and got {wrong:,} wrong ({percent(wrong / answered if answered else None)})."
    )


def training_overlap(share: float) -> str:
    if share == 1:
        return "These rows are the model's training data."
    return f"About {max(share, 0.01):.0%} of these rows are in the model's training data."


def unknown_labels(names: Sequence[str]) -> str:
    return f"The model has no class for these labels, so their rows are never right: {listed(names)}."
