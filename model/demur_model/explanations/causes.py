"""Sharing out the belief that a prediction lost among its causes.

`robust` and wrapped models give belief = r·q, with q the probability and r = (max q)^caution · the rest. The
first factor is lost to a torn q, and the rest to weak evidence or to strange input. A paper's recipe has only
vacuity and a divided belief. Which sign in the row stands behind a factor is an inference.
"""

import math
from dataclasses import dataclass

from demur_model.answers import Record
from demur_model.instances import Row
from demur_model.manifest import Manifest
from demur_model.views import tables_of
from demur_model.views.base import Oddity

DISTRUSTED_BELOW = 0.5
_LEAST_SHARE = 0.15
_SLIGHT_LOSS = 0.05
_CLEAR_FAVOURITE = 0.8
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
    return Signs(trust, missing, votes, oddities, tables - {oddity.view for oddity in oddities})


def rank_causes(manifest: Manifest, prediction: Record, signs: Signs) -> list[str]:
    """Largest first, without those that cost little. Losses are logarithms, so that they add up."""
    if not signs.trust:
        return ["missing"]
    caution, committed = _caution(manifest), 1 - prediction["vacuity"]
    if caution is None:
        torn, rest = _loss(max(prediction["belief"]) / committed) if committed else 0.0, _loss(committed)
    else:
        torn = _loss(max(prediction["probability"])) * caution
        rest = max(0.0, _loss(committed) - torn)
    undecided = "disagreement" if len(signs.votes) > 1 else "ambiguous"
    losses = dict.fromkeys(("strange", "missing", "disagreement", "ambiguous"), 0.0)

    # The views that went unheard might have settled it, so they bear their part of a torn opinion.
    views = len(manifest.views)
    lost = {
        "missing": len(signs.missing) / views,
        "strange": sum(1 - t for t in signs.trust.values()) / views,
    }
    for cause, share in (*lost.items(), (undecided, 1 - sum(lost.values()))):
        losses[cause] += torn * share

    is_odd = any(odd.distance == math.inf or (odd.is_far and caution is not None) for odd in signs.oddities)
    suspects = ["strange"] * bool(signs.distrusted or is_odd) + ["missing"] * bool(signs.missing)
    if suspects:
        for cause in suspects:
            losses[cause] += rest / len(suspects)
    elif caution is None or undecided == "disagreement":
        losses[undecided] += rest
    else:
        # Sources that agree leave at most the product of their vacuities. More doubt than that is distrust.
        weak = min(rest, _loss(1 - math.prod(source["vacuity"] for source in prediction["sources"].values())))
        losses[undecided] += weak
        losses["strange"] += rest - weak
    least = dict.fromkeys(losses, _LEAST_SHARE * sum(losses.values()))
    if is_odd:  # such a value is what a reader most needs to hear of
        least["strange"] = min(least["strange"], _SLIGHT_LOSS)
    causes = sorted((name for name in losses if losses[name] > least[name]), key=lambda name: -losses[name])
    if len(causes) > 1 and causes[0] != "ambiguous" and max(prediction["probability"]) > _CLEAR_FAVOURITE:
        causes = [cause for cause in causes if cause != "ambiguous"]
    return causes + ["missing"] * bool(signs.gaps and "missing" not in causes)


def _caution(manifest: Manifest) -> float | None:
    caution = manifest.settings.get("caution") if manifest.format_version == 1 else manifest.caution
    return caution if isinstance(caution, int | float) else None


def _loss(factor: float) -> float:
    return -math.log(min(1.0, max(factor, _SMALLEST_FACTOR)))


def lacks_belief(manifest: Manifest, prediction: Record) -> bool:
    guarantee = manifest.guarantee("max_error")
    return guarantee is not None and prediction["interval"][0] < (guarantee.threshold or 0)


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
    return causes, Signs(trust, missing, signs.votes, unusual + gaps, signs.usual_cells)
