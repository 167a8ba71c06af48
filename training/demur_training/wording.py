"""Numbers and guarantees in plain words, the same in the terminal and in the report."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Protocol, TypeVar

from demur_model.guarantees import Guarantee, Promise
from demur_model.manifest import Policy
from demur_model.quoting import (
    NOTHING,
    counted as counted,
    listed as listed,
    percent as percent,
    quoted as quoted,
    stated as stated,
)


class _HasPromise(Protocol):
    @property
    def promise(self) -> Promise: ...


Promised = TypeVar("Promised", bound=_HasPromise)
"""A guarantee, or a check of one."""


def decimal(value: float | None) -> str:
    return NOTHING if value is None else f"{value:.3f}"


def families(given: Sequence[Promised]) -> list[list[Promised]]:
    """Those that one flag asked for: a guarantee for each class, or for each value of a column."""
    found: dict[tuple[str, str | None], list[Promised]] = {}
    for each in given:
        named = each.promise.class_name if each.promise.classes == "named" else None
        found.setdefault((each.promise.kind, named), []).append(each)
    return list(found.values())


def joint_promise(family: Sequence[Promised]) -> str:
    first = family[0].promise
    if len(family) == 1:
        return str(first)
    whole = replace(first, within=None, class_name=first.class_name if first.classes == "named" else None)
    if first.within is None:
        return str(whole)
    values = list(dict.fromkeys(each.promise.within.value for each in family if each.promise.within))
    return f"{whole} That holds for each of these values of {quoted(first.within.column)}: {listed(values)}."


def part(promise: Promise) -> str:
    """What tells it from the others of its family."""
    names = [promise.within and promise.within.value, promise.classes == "each" and promise.class_name]
    return ": ".join(name for name in names if isinstance(name, str))


def part_title(promise: Promise) -> str:
    titles = [promise.within and promise.within.column, promise.classes == "each" and "True class"]
    return ": ".join(title for title in titles if isinstance(title, str))


def runs(rows_a_trial: float) -> str:
    return (
        f"The rows come in runs, as readings of one machine do, so about {rows_a_trial:,.1f} count as one. "
        "Name the column that ties them with --group or, if they are independent, shuffle the file."
    )


def commonest_class(guarantees: Sequence[Guarantee]) -> list[str]:
    """A remark, if a bound on all classes takes no model and nothing else protects the rarer ones."""
    bounds = [each for each in guarantees if each.promise.is_bound]
    if len(bounds) != 1 or (bounded := bounds[0]).class_name is not None or not bounded.by_class:
        return []
    commonest = max(bounded.by_class, key=lambda count: count.rows)
    if (error := (bounded.rows - commonest.rows) / bounded.rows) > bounded.bound:
        return []
    return [
        f"Always answering the commonest class, {quoted(commonest.name)}, would meet "
        f"{bounded.promise.option} too: only {percent(error)} of the rows are anything else. "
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
    share, error = percent(answered / rows if rows else None), percent(wrong / answered if answered else None)
    seen = f"the model answered {answered:,} ({share}) and got {wrong:,} wrong ({error})"
    return f"Of {counted(rows, 'held-out row')} {seen}.{cost} This is no guarantee."


def training_overlap(share: float) -> str:
    if share == 1:
        return "These rows are the model's training data."
    return f"About {max(share, 0.01):.0%} of these rows are in the model's training data."


def calibration_overlap(share: float) -> str:
    if share == 1:
        return "These are the rows that the model was calibrated on, so they can't test a guarantee."
    return (
        f"About {max(share, 0.01):.0%} of these rows are ones that the model was calibrated on, "
        "so they can't test a guarantee."
    )


def unknown_labels(names: Sequence[str]) -> str:
    return f"The model has no class for these labels, so their rows are never right: {listed(names)}."
