"""`demur plan`: what share each bound would answer with how many labels, before anyone labels."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from demur_model.errors import SettingsError
from demur_model.guarantees import MaxError
from demur_model.manifest import Manifest
from demur_model.quoting import stated
from demur_training.certify.forecast import forecast
from demur_training.certify.targets import CONFIDENCE, Targets
from demur_training.display import Block, Grid, Result

USUAL_ROWS = (200, 500, 2000, 10_000)
_MOST_ROWS = 10_000_000
_USUAL_BOUNDS = (0.005, 0.01, 0.02, 0.05, 0.1, 0.2)
_OUTLOOK_ROWS = (500, 2000)


@dataclass(frozen=True)
class Line:
    rows: int
    max_error: float
    answered: float
    """The share of rows expected to be answered, counting a refusal as none."""
    chance: float
    """Of being certified."""


@dataclass(frozen=True, repr=False)
class Plan(Result):
    """What calibrations are expected to answer. As a DataFrame it has one row for each size and bound."""

    plans: tuple[Line, ...]

    def to_json(self) -> str:
        return json.dumps(asdict(self), indent=2)

    def _blocks(self) -> list[Block]:
        sizes, cells = dict.fromkeys(line.rows for line in self.plans), dict[float, list[str]]()
        for line in self.plans:
            cells.setdefault(line.max_error, []).append(f"{line.answered:.0%} ({line.chance:.0%})")
        return [
            "The share of rows expected to be answered and, in brackets, the chance of being certified.\n"
            "A refusal counts as no answers. It assumes independent rows like those that were trained on.",
            Grid(
                ["--max-error", *(f"{rows:,} labels" for rows in sizes)],
                [[f"{bound:g}", *row] for bound, row in cells.items()],
            ),
        ]

    def _records(self) -> list[dict[str, Any]]:
        return [asdict(line) for line in self.plans]


def plan_of(
    manifest: Manifest, rows: Sequence[int], bounds: Sequence[float] = (), confidence: float = CONFIDENCE
) -> Plan:
    if manifest.held_out is None or (curve := manifest.held_out.error_curve) is None:
        raise SettingsError(
            "This model can't be planned for: it keeps no record of how its error grows on held-out rows, "
            "as no file of format 1 or 2 does. Train it again."
        )
    if not rows or not all(isinstance(count, int) and 0 < count <= _MOST_ROWS for count in rows):
        raise SettingsError(f"--rows takes a whole number from 1 to {_MOST_ROWS:,}, such as 500.")
    own = [each.bound for each in manifest.guarantees if isinstance(each.promise, MaxError)]
    for bound in (bounds := sorted(set(bounds or (*_USUAL_BOUNDS, *own)))):
        Targets.of(max_error=bound, confidence=confidence)
    return Plan(
        tuple(
            Line(count, bound, *(round(share, 3) for share in forecast(curve, count, bound, 1 - confidence)))
            for count in sorted(set(rows))
            for bound in bounds
        )
    )


def outlook(manifest: Manifest, path: Path) -> list[str]:
    """Three lines of the plan: up to the first bound that would answer about all that there is to answer."""
    if manifest.held_out is None or (curve := manifest.held_out.error_curve) is None:
        return []
    error = sum(curve.error_rates) / len(curve.error_rates)
    last = max(3, min(len(_USUAL_BOUNDS), 1 + sum(bound < error for bound in _USUAL_BOUNDS)))
    bounds = _USUAL_BOUNDS[last - 3 : last]
    few, many = (plan_of(manifest, [rows], bounds).plans for rows in _OUTLOOK_ROWS)
    lines = [
        f"- At most {stated(line.max_error)} wrong: about {line.answered:.0%} answered with {line.rows:,} "
        f"new labels, and {more.answered:.0%} with {more.rows:,}."
        for line, more in zip(few, many, strict=True)
    ]
    return ["\n".join([f"What a certificate would answer (`demur plan {path}` has more):", *lines])]


def pointer_to_plan(manifest: Manifest, path: Path) -> str:
    """The last line of a refusal."""
    has_curve = manifest.held_out and manifest.held_out.error_curve
    return f"\n`demur plan {path}` shows what more labels would certify." if has_curve else ""
