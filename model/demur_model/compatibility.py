"""What changes for its callers when one model takes the place of another."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Self

from demur_model.manifest import Guarantee, Manifest
from demur_model.quoting import listed, quoted
from demur_model.views.base import BaseView


@dataclass(frozen=True)
class Changes:
    requests: tuple[str, ...]
    """Why a request that the old model took would be refused, or misread. One sentence a cause."""
    answers: tuple[str, ...]
    """Why a caller might misread the new model's answers."""
    lost: tuple[Guarantee, ...]
    """The old model's guarantees that the new one gives more weakly, or not at all."""
    gained: tuple[Guarantee, ...]

    @classmethod
    def between(cls, old: Manifest, new: Manifest) -> Self:
        return cls(
            requests=tuple(_request_changes(old, new)),
            answers=tuple(_answer_changes(old, new)),
            lost=_not_implied(old.guarantees, by=new.guarantees),
            gained=_not_implied(new.guarantees, by=old.guarantees),
        )

    @property
    def breaking(self) -> tuple[str, ...]:
        return self.requests + self.answers

    @property
    def obstacles(self) -> tuple[str, ...]:
        """Every reason why the new model can't simply replace the old. Empty if it can."""
        dropped = (f"The guarantee {lost.promise.name} is dropped or weakened." for lost in self.lost)
        return (*self.breaking, *dropped)


def _request_changes(old: Manifest, new: Manifest) -> Iterator[str]:
    views = {view.name: view for view in new.views}
    if gone := _without([view.name for view in old.views], views):
        yield f"Instances with these views would be refused, since the views are gone: {listed(gone)}."
    for view in old.views:
        if view.name in views:
            yield from _view_changes(view, views[view.name])
    before, after = _column_kinds(old.views), _column_kinds(new.views)
    if needed := _without(after, before):
        yield f"Rows would need columns that they did not before: {listed(needed)}."
    changed: dict[tuple[str, str], list[str]] = {}
    for name, kind in before.items():
        if after.get(name, kind) != kind:
            changed.setdefault((kind, after[name]), []).append(name)
    for (was, now), names in changed.items():
        yield f"These columns change from {was} to {now}: {listed(names)}."


def _view_changes(old: BaseView, new: BaseView) -> Iterator[str]:
    view = f"The view {quoted(old.name)}"
    if old.kind != new.kind:
        yield f"{view} changes from {old.kind} to {new.kind}."
    else:
        yield from (f"{view} {change}." for change in old.changes_to(new))


def _answer_changes(old: Manifest, new: Manifest) -> Iterator[str]:
    if gone := _without(old.classes, new.classes):
        yield f"These classes would never be answered again: {listed(gone)}."
    if added := _without(new.classes, old.classes):
        yield f"Callers would get classes that they have not seen before: {listed(added)}."
    if not gone and not added and old.classes != new.classes:
        yield "The classes are in another order, so `belief` and `probability` would be misread by position."
    if old.has_sets and not new.has_sets:
        yield "`prediction_set` would be null."


def _column_kinds(views: Sequence[BaseView]) -> dict[str, str]:
    return {name: kind for view in views for name, kind in view.column_kinds.items()}


def _without(names: Iterable[str], others: Iterable[str]) -> list[str]:
    known = set(others)
    return [name for name in names if name not in known]


def _not_implied(guarantees: Sequence[Guarantee], by: Sequence[Guarantee]) -> tuple[Guarantee, ...]:
    promises = [given.promise for given in by]
    return tuple(each for each in guarantees if not any(given.implies(each.promise) for given in promises))
