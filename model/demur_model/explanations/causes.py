"""The causes of an abstention, from the factors by which the graph discounted its belief."""

import math
from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from demur_model.answers import Record, with_factors
from demur_model.guarantees import Guarantee
from demur_model.instances import Row
from demur_model.manifest import Manifest
from demur_model.names import FACTORS
from demur_model.views import tables_of
from demur_model.views.base import Oddity

DISTRUSTED_BELOW = 0.5
_LEAST_SHARE = 0.15
_SMALLEST_FACTOR = 1e-6


@dataclass(frozen=True)
class Signs:
    """What one prediction and its row show."""

    trust: dict[str, float]
    """Of each view that is present."""
    missing: list[str]
    votes: dict[str, list[str]]
    """The trusted sources that favour each class."""
    oddities: list[Oddity]
    """Those of distrusted views first, then the furthest out."""
    usual_cells: frozenset[str] = frozenset()
    """The table views in which no cell stands out."""
    bounds: tuple[Guarantee, ...] = ()
    """Those that speak of this answer."""
    uncertified: str | None = None
    """The column of `--within`, if the row's value in it has no guarantee."""

    @property
    def distrusted(self) -> list[str]:
        return [view for view, trust in self.trust.items() if trust < DISTRUSTED_BELOW]

    @property
    def gaps(self) -> list[Oddity]:
        return [oddity for oddity in self.oddities if oddity.is_gap]


def read_signs(manifest: Manifest, prediction: Record, row: Row | None) -> Signs:
    trust, missing, oddities = {}, [], []
    votes: dict[str, list[str]] = {}
    for index, view in enumerate(manifest.views):
        own = {s.name: prediction["sources"][s.name] for s in manifest.sources if s.views == (view.name,)}
        if not (any(source["present"] for source in own.values()) if own else row is None or row[-1][index]):
            missing.append(view.name)
            continue
        trust[view.name] = max((source["trust"] for source in own.values()), default=1.0)
        if manifest.recipe == "mp-enn":  # its trust is a learned weight, and no sign of strange input
            trust[view.name] = 1.0
        oddities += [] if row is None else view.oddities(row[index])
        for name, source in own.items():
            if source["trust"] >= DISTRUSTED_BELOW and source["label"] is not None:
                votes.setdefault(source["label"], []).append(name)
    oddities.sort(key=lambda oddity: (trust[oddity.view] >= DISTRUSTED_BELOW, -oddity.distance))
    tables = frozenset(view.name for view in tables_of(manifest.views) if row is not None)
    usual_cells = tables - {oddity.view for oddity in oddities}
    return Signs(trust, missing, votes, oddities, usual_cells, *_bounds(manifest, prediction["label"], row))


def _bounds(
    manifest: Manifest, label: str | None, row: Row | None
) -> tuple[tuple[Guarantee, ...], str | None]:
    bounds = [each for each in manifest.guarantees if each.promise.is_bound]
    if bounds and (within := bounds[0].within):
        if row is None:
            return (), None
        view, place = manifest.find_column(within.column)
        index = manifest.views.index(view)
        value = (
            view.columns[place].from_cell(np.frombuffer(row[index], np.float32)[place])
            if row[-1][index]
            else None
        )
        if not (bounds := [each for each in bounds if each.within and each.within.value == value]):
            return (), within.column
    return tuple(each for each in bounds if each.promise.speaks_of(str(label))), None


def rank_causes(manifest: Manifest, prediction: Record, signs: Signs) -> list[str]:
    """Largest first, without those that cost little. Last comes whatever else is wrong with the row."""
    if not signs.trust:
        return ["missing"]
    kept = with_factors(prediction).get("belief_factors") or _factors_of_an_older_file(manifest, prediction)
    is_odd = bool(signs.distrusted) or any(oddity.is_far for oddity in signs.oddities)
    is_split, lacks = len(signs.votes) > 1, bool(signs.missing or signs.gaps)
    # Losses are logarithms, so that they add up.
    losses = Counter({"strange": _loss(kept["trust"])})
    losses.update({"missing" if lacks else "strange": _loss(kept["completeness"])})
    # A view that fits another class is unfamiliar for the favoured one.
    losses.update({"disagreement" if is_split and not is_odd else "strange": _loss(kept["familiarity"])})
    torn = _loss(kept["caution"] * max(prediction["probability"]))
    losses.update({"disagreement" if is_split else "ambiguous": torn})
    causes = [cause for cause, loss in losses.most_common() if loss >= _LEAST_SHARE * losses.total()]
    return list(dict.fromkeys(causes + ["strange"] * is_odd + ["missing"] * lacks))


def _factors_of_an_older_file(manifest: Manifest, prediction: Record) -> dict[str, float]:
    """Caution's factor is known. With caution, the rest is doubt about the input; without, weak evidence."""
    caution = manifest.settings.get("caution") if manifest.caution is None else manifest.caution
    factors, committed = dict.fromkeys(FACTORS, 1.0), 1 - prediction["vacuity"]
    if not isinstance(caution, int | float):
        return factors | {"caution": committed}
    decisiveness = max(prediction["probability"]) ** caution
    return factors | {"caution": decisiveness, "familiarity": committed / max(decisiveness, _SMALLEST_FACTOR)}


def _loss(factor: float) -> float:
    return -math.log(min(1.0, max(factor, _SMALLEST_FACTOR)))


def wanting_belief(prediction: Record, signs: Signs) -> Guarantee | None:
    """The bound that asks for the most belief, if the prediction has less."""
    bounds = [each for each in signs.bounds if each.promise.lever == "belief"]
    strictest = max(bounds, key=lambda each: each.threshold or 0, default=None)
    return strictest if strictest and prediction["interval"][0] < (strictest.threshold or 0) else None


def uncovered(manifest: Manifest, signs: Signs) -> tuple[list[str], Signs]:
    """The causes and signs that put a row outside the guarantees."""
    views, columns, trusted = (
        {name for guarantee in manifest.guarantees for name in getattr(guarantee, field)}
        for field in ("required_views", "required_columns", "trusted_views")
    )
    missing = [view for view in signs.missing if view in views]
    distrusted = [view for view in signs.distrusted if view in trusted]
    gaps = [gap for gap in signs.gaps if gap.column in columns]
    if not (missing or distrusted or gaps):  # several lesser gaps, which weigh too much together
        gaps = signs.gaps
    unusual = [oddity for oddity in signs.oddities if oddity.view in distrusted and not oddity.is_gap]
    trust = {view: trust if view in distrusted else 1.0 for view, trust in signs.trust.items()}
    causes = ["strange"] * bool(distrusted) + ["missing"] * bool(missing or gaps)
    return causes, replace(signs, trust=trust, missing=missing, oddities=unusual + gaps)
