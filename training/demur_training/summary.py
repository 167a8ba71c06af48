"""A model in a few lines, as `train` and `inspect` show it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from demur_model.manifest import Manifest
from demur_model.runtime import Model
from demur_training import provenance, wording
from demur_training.certify.plan import outlook
from demur_training.certify.result import Calibration
from demur_training.display import Block, Grid, Result


@dataclass(frozen=True, repr=False)
class Training(Result):
    """A model that was trained and written. As a DataFrame it is one row of held-out figures."""

    path: Path
    model: Model
    calibration: Calibration | None

    @property
    def manifest(self) -> Manifest:
        return self.model.manifest

    def _blocks(self) -> list[Block]:
        lines = [f"Wrote {self.path}: {_outline(self.manifest)}", *_held_out(self.manifest)]
        findings = self.calibration._findings() if self.calibration else []
        return [
            *wording.commonest_class(self.manifest.guarantees),
            "\n".join(lines),
            *findings,
            *outlook(self.manifest, self.path),
        ]

    def _records(self) -> list[dict[str, Any]]:
        held_out = self.manifest.held_out
        return [held_out.model_dump(exclude={"view_trust", "view_missing"})] if held_out else []


@dataclass(frozen=True, repr=False)
class Inspection(Result):
    """What a model file says of itself. As a DataFrame it has one row for each view."""

    model: Model

    def _blocks(self) -> list[Block]:
        manifest = self.model.manifest
        columns = {"label": manifest.label, "group": manifest.group, "time": manifest.time}
        identity = [
            f"{self.model.name}, version {self.model.version}: {_outline(manifest)}",
            f"Format {manifest.format_version}, written by Demur {manifest.demur_version} "
            f"from {wording.counted(manifest.training_data.rows, 'row')}.",
            "Columns: " + ", ".join(f"{role} {name!r}" for role, name in columns.items() if name),
            f"Classes: {wording.listed(manifest.classes)}",
            f"Sources: {wording.listed([source.name for source in manifest.sources])}",
        ]
        views = [
            [view["name"], view["kind"], view["shape"], wording.decimal(view["trust"])]
            for view in self._records()
        ]
        guarantees = [
            f"Guarantee: {wording.joint_promise(each)}" for each in wording.families(manifest.guarantees)
        ]
        policy = [f"Policy: {wording.policy(manifest.policy)}"] if manifest.policy else []
        return [
            "\n".join(identity),
            Grid(["View", "Kind", "Input", "Held-out trust"], views),
            "\n".join([*_held_out(manifest), *(guarantees or ["No guarantees."]), *policy]),
            "\n".join(f"{title}: {text}" for title, text in provenance.facts(manifest).items()),
            provenance.WRONG_MEANS,
        ]

    def _records(self) -> list[dict[str, Any]]:
        manifest = self.model.manifest
        trust = manifest.held_out.view_trust if manifest.held_out else {}
        return [
            {
                "name": view.name,
                "kind": view.kind,
                "shape": " × ".join(map(str, view.row_shape)),
                "trust": trust.get(view.name),
            }
            for view in manifest.views
        ]


def _outline(manifest: Manifest) -> str:
    return (
        f"recipe {manifest.recipe}, {manifest.fusion.capitalize()}'s rule, "
        f"{wording.counted(len(manifest.views), 'view')}, {len(manifest.classes):,} classes."
    )


def _held_out(manifest: Manifest) -> list[str]:
    if (figures := manifest.held_out) is None:
        return []
    before = ", before calibration" if manifest.guarantees or manifest.policy else ""
    error = figures.error_among_answered
    return [
        f"On {wording.counted(figures.rows, 'held-out row')} ({figures.method}){before}: "
        f"accuracy {wording.percent(figures.accuracy)}, "
        + ("" if figures.auc is None else f"AUC {figures.auc:.3f}, ")
        + f"answered {wording.percent(1 - figures.abstention_rate)}"
        + ("." if error is None else f", error among the answered {wording.percent(error)}.")
    ]
