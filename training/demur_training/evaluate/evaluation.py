"""How a model file does on labelled rows, and whether to sign it off."""

import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any

from demur_model.quoting import legible
from demur_model.runtime import Model
from demur_training import wording
from demur_training.certify.outcomes import Outcomes
from demur_training.data.dataset import Dataset
from demur_training.display import Block, Result
from demur_training.evaluate import figures, verdict
from demur_training.evaluate.guarantee_checks import checks_grid
from demur_training.evaluate.measurement import Measurement, measure
from demur_training.evaluate.verdict import Verdict
from demur_training.evaluate.view_study import ViewFaults, ViewStudy
from demur_training.reporter import Reporter


@dataclass(frozen=True, repr=False)
class Evaluation(Result, Verdict, Measurement):
    """A model's figures on labelled rows, and a verdict. As a DataFrame it has one row for each class."""

    view_faults: tuple[ViewFaults, ...]

    def to_json(self) -> str:
        return json.dumps(asdict(self), indent=2, allow_nan=False)

    def _blocks(self) -> list[Block]:
        mark = ""
        for name, share in (("calibration", self.calibration_share), ("training", self.training_share)):
            mark = f" {'of' if share == 1 else 'that overlap'} its {name} data" if share else mark
        return [
            f"{legible(self.model)} ({self.version}) on {wording.counted(self.rows, 'row')}{mark}",
            figures.overall_grid(self, self.auc),
            figures.class_grid(self.by_class),
            *self._promises(),
            f"Verdict: {self.headline}\n{self.summary}",
            figures.fate_grid(verdict.classes_to_show(self.by_class)),
            *(["\n".join(f"- {concern}" for concern in self.concerns)] if self.concerns else []),
        ]

    def _promises(self) -> Iterator[Block]:
        for family in wording.families(self.guarantees):
            promise = f"Guarantee: {wording.joint_promise(family)}"
            if len(family) == 1:
                yield f"{promise}\n{family[0].finding}"
            else:
                yield promise
                yield checks_grid(family)
        if self.policy:
            yield f"Policy: {self.policy.rule}\n{self.policy.finding}"

    def _records(self) -> list[dict[str, Any]]:
        return [{"name": row.name} | asdict(row) for row in self.by_class]


def evaluate(model: Model, dataset: Dataset, reporter: Reporter) -> tuple[Evaluation, Outcomes]:
    measured, outcomes = measure(model, dataset)
    faults = ViewStudy(model, dataset).faults(reporter)
    reached = verdict.reach(measured, faults)
    return Evaluation(**vars(measured), **vars(reached), view_faults=faults), outcomes
