"""The guarantees and the policy that a user asks for."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self, TypedDict, Unpack

from demur_model.errors import SettingsError
from demur_model.guarantees import KINDS, Promise
from demur_model.manifest import Manifest
from demur_model.quoting import listed, quoted
from demur_model.views import View, tables_of
from demur_model.views.words import Vocabulary
from demur_training.data.column_names import tidy

ByClass = Mapping[Any, float]
"""Keyed by a class's name, or by the number or boolean that the label column holds."""

CONFIDENCE = 0.95


class Asked(TypedDict, total=False):
    """The keywords that `train`, `wrap` and `calibrate` share. The first are the kinds of guarantee."""

    max_error: float | None
    max_wrong: float | None
    max_miss: ByClass | None
    min_precision: ByClass | None
    set_coverage: float | None
    class_coverage: float | None
    confidence: float | None
    within: str | None
    labels_by: str | None
    costs: ByClass | None
    review_cost: float | None
    review_share: float | None


@dataclass(frozen=True)
class Targets:
    """False when it asks for nothing."""

    promises: tuple[Promise, ...] = ()
    confidence: float = CONFIDENCE
    within: str | None = None
    labels_by: str | None = None
    costs: dict[str, float] = field(default_factory=dict)
    review_cost: float | None = None
    review_share: float | None = None

    @classmethod
    def of(cls, **asked: Unpack[Asked]) -> Self:
        given: dict[str, Any] = {name: value for name, value in asked.items() if value is not None}
        confidence = _share("--confidence", given.get("confidence", CONFIDENCE), is_floor=True)
        promises = [each for kind in KINDS.values() for each in _read(kind, given, confidence)]
        costs = _by_class("costs", given.pop("costs", {}))
        return cls(tuple(promises), costs=costs, **given)

    def __post_init__(self) -> None:
        if self.confidence < 0.5:
            raise SettingsError(
                f"--confidence is the chance that the guarantee is true, so it must be at least 0.5, "
                f"such as 0.95 for 95%, not {self.confidence:g}."
            )
        if self.within is not None and not self.promises:
            raise SettingsError(
                "--within needs a guarantee to hold for each value, such as --max-error 0.05."
            )
        if self.review_share is not None:
            _share("--review-share", self.review_share)
        if self.costs and self.review_cost is None:
            raise SettingsError("--cost needs --review-cost: what an abstention costs, in the same unit.")
        if self.review_cost is not None and not 0 < self.review_cost < math.inf:
            raise SettingsError(f"--review-cost must be a number above 0, not {self.review_cost:g}.")
        for cost in self.costs.values():
            if not 0 <= cost < math.inf:
                raise SettingsError(f"--cost must be a number of at least 0, not {cost:g}.")

    def __bool__(self) -> bool:
        return bool(self.promises) or self.has_policy

    @property
    def has_policy(self) -> bool:
        """Whether it asks for costs or a review share, which promise nothing."""
        return bool(self.review_cost or self.review_share)

    @property
    def keywords(self) -> dict[str, Any]:
        """Those that ask for it."""
        others = {name: getattr(self, name) for name in ("within", "costs", "review_cost", "review_share")}
        return {name: value for name, value in (_keywords(self.promises) | others).items() if value}

    @property
    def bounds(self) -> list[Promise]:
        """The promises that share the confidence."""
        return [promise for promise in self.promises if promise.is_bound]

    def for_model(self, classes: Sequence[str], views: Sequence[View], *, has_caution: bool) -> Self:
        """With the model's own spelling of each class and column. Refuses what the model can't do."""
        if self.review_share and not has_caution:
            raise SettingsError(
                "--review-share can't apply to a paper's recipe, which has no caution to set. "
                "Use the default recipe, robust."
            )
        promises: list[Promise] = []
        for promise in self.promises:
            if promise.class_name is not None:
                named = [_class(promise.class_name, classes, promise.flag)]
                if replace(promise, class_name=named[0]).subject in (each.subject for each in promises):
                    raise SettingsError(f"{promise.flag} names the class {quoted(named[0])} twice.")
            else:
                named = list(classes) if promise.classes == "each" else []
            promises += [replace(promise, class_name=name) for name in named] or [promise]
        costs = {_class(name, classes, "--cost"): cost for name, cost in self.costs.items()}
        if len(costs) < len(self.costs):
            raise SettingsError("--cost names a class twice.")
        within = None if self.within is None else _category_column(self.within, views)
        return replace(self, promises=tuple(promises), costs=costs, within=within)

    def for_manifest(self, manifest: Manifest) -> Self:
        if manifest.format_version == 1:
            # Its graph has one threshold for the belief and one for the sets.
            newer = [promise.flag for promise in self.promises if promise.classes != "none"]
            newer += [f"--{name.replace('_', '-')}" for name in _NOT_IN_FORMAT_1 if getattr(self, name)]
            if newer:
                raise SettingsError(
                    f"{', '.join(dict.fromkeys(newer))} can't apply to a format 1 file, whose graph has "
                    "no such rule. Train the model again, or use --max-error, --max-wrong and --set-coverage."
                )
        return self.for_model(manifest.classes, manifest.views, has_caution=manifest.caution is not None)


_NOT_IN_FORMAT_1 = ("within", "review_cost", "review_share")


def renewed(manifest: Manifest) -> Asked:
    """The keywords that ask again for what this model has."""
    asked: Asked = _keywords(guarantee.promise for guarantee in manifest.guarantees)
    if manifest.policy:
        policy = manifest.policy
        asked |= Asked(costs=policy.costs, review_cost=policy.review_cost, review_share=policy.review_share)
    return asked


def _keywords(promises: Iterable[Promise]) -> Any:
    asked: Any = {}
    for promise in promises:
        if promise.classes == "named":
            asked.setdefault(promise.kind, {})[promise.class_name] = promise.bound
        else:
            asked[promise.kind] = promise.bound
        if promise.confidence:
            asked["confidence"] = promise.confidence
        if promise.within:
            asked["within"] = promise.within.column
    return asked


def _read(kind: type[Promise], given: dict[str, Any], confidence: float) -> Iterator[Promise]:
    """Takes this kind's keyword out of `given`."""
    if (value := given.pop(kind.kind, None)) is None:
        return
    shares = _by_class(kind.kind, value).items() if kind.classes == "named" else [(None, value)]
    for name, share in shares:
        promise = kind(share, None, name)
        share = _share(promise.flag, share, is_floor=kind.is_floor)
        yield kind(share, confidence if promise.is_bound else None, name)


def _by_class(keyword: str, given: object) -> dict[str, float]:
    if not isinstance(given, Mapping):
        raise SettingsError(f'{keyword} maps a class to a number, such as {{"fault": 0.1}}.')
    return {str(name): value for name, value in given.items()}


def _share(flag: str, value: float, *, is_floor: bool = False) -> float:
    if not 0 < value < 1:
        usual = "0.95 for 95%" if is_floor else "0.05 for 5%"
        raise SettingsError(f"{flag} must be above 0 and below 1, such as {usual}, not {value:g}.")
    return float(value)


def _class(name: str, classes: Sequence[str], flag: str) -> str:
    if (index := Vocabulary(classes).find(name.strip())) is None:
        raise SettingsError(f"{flag} names {quoted(name)}, but the classes are {listed(classes)}.")
    return classes[index]


def _category_column(name: str, views: Sequence[View]) -> str:
    kinds = {column.name: column.kind for view in tables_of(views) for column in view.columns}
    if kinds.get(name := tidy(name)) == "category":
        return name
    if name in kinds:
        raise SettingsError(
            f"--within needs a category column, and {quoted(name)} is a {kinds[name]}. "
            f"If its values are codes, train with --categories {name}."
        )
    categories = listed([column for column, kind in kinds.items() if kind == "category"]) or "none"
    raise SettingsError(
        f"--within names {quoted(name)}, which isn't one of the model's columns. "
        f"Its category columns are: {categories}. To add one, train or wrap with it in a --view."
    )
