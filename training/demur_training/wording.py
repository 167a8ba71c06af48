"""Numbers and guarantees in plain words, the same in the terminal and in the report."""

from collections.abc import Sequence
from typing import Any

from demur_model.guarantees import KINDS, Guarantee, answers_in_words
from demur_model.manifest import Policy
from demur_model.quoting import (
    NOTHING,
    counted as counted,
    listed as listed,
    percent as percent,
    quoted,
    stated as stated,
)


def decimal(value: float | None) -> str:
    return NOTHING if value is None else f"{value:.3f}"


def promise(given: Any) -> str:
    return str(KINDS[given.kind](given.bound, given.confidence, given.class_name))


def evidence(guarantee: Guarantee) -> str:
    return guarantee.evidence


def conditions(guarantee: Guarantee) -> list[str]:
    return guarantee.conditions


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
    seen = answers_in_words(rows, answered, wrong)
    return f"Of {counted(rows, 'held-out row')} {seen}{cost} This is no guarantee."


def training_overlap(share: float) -> str:
    if share == 1:
        return "These rows are the model's training data."
    return f"About {max(share, 0.01):.0%} of these rows are in the model's training data."


def unknown_labels(names: Sequence[str]) -> str:
    return f"The model has no class for these labels, so their rows are never right: {listed(names)}."
