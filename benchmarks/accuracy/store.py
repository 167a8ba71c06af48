"""Each run's answers on disk, so that a long benchmark can be stopped, shared between cores and resumed."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks.accuracy.answers import Answers


@dataclass(frozen=True)
class Run:
    """One method on one split."""

    labels: np.ndarray
    answers: dict[str, Answers]

    def correct(self, condition: str = "clean") -> np.ndarray:
        return self.answers[condition].label == self.labels


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        folder.mkdir(parents=True, exist_ok=True)

    def has(self, data_set: str, job: str, seed: int) -> bool:
        return any(self.folder.glob(f"{data_set}/{seed}/{job}/*.npz"))

    def save(self, data_set: str, job: str, seed: int, runs: dict[str, Run]) -> None:
        folder = self.folder / data_set / str(seed) / job
        folder.mkdir(parents=True, exist_ok=True)
        for method, run in runs.items():
            arrays = {
                f"{condition}/{field}": values
                for condition, answers in run.answers.items()
                for field, values in answers._asdict().items()
            }
            np.savez(folder / method, labels=run.labels, **arrays)

    def runs(self, data_set: str, method: str) -> list[Run]:
        """In the order of the seeds."""
        return [_read(path) for path in sorted(self.folder.glob(f"{data_set}/*/*/{method}.npz"))]


def _read(path: Path) -> Run:
    arrays = dict(np.load(path))
    labels = arrays.pop("labels")
    conditions = {key.partition("/")[0] for key in arrays}
    return Run(
        labels, {c: Answers(*(arrays[f"{c}/{field}"] for field in Answers._fields)) for c in conditions}
    )
