"""From the graph's outputs to one prediction a row."""

from collections.abc import Sequence
from functools import lru_cache, partial
from itertools import chain, compress
from typing import Any, TypeAlias

import msgspec
import numpy as np
from numpy.typing import NDArray

from demur_model.instances import Tensors
from demur_model.manifest import Manifest

Record: TypeAlias = dict[str, Any]
"""A plain dictionary in the shape of `Prediction`."""


class SourceAnswer(msgspec.Struct, gc=False):
    present: bool
    label: str | None
    vacuity: float
    trust: float


class Answer(msgspec.Struct, gc=False, rename={"id": "_id"}):
    """The fields of `Prediction`, in a form that is many times quicker to make and to write as JSON."""

    id: Any
    label: str | None
    abstain: bool
    reasons: list[str]
    belief: list[float]
    plausibility: list[float]
    interval: list[float]
    vacuity: float
    conflict: float
    probability: list[float]
    prediction_set: list[str] | None
    sources: dict[str, SourceAnswer]


class AnswerWriter:
    def __init__(self, manifest: Manifest) -> None:
        self._classes = manifest.classes
        self._labels = [*manifest.classes, None]  # index -1 is no label
        self._has_sets = manifest.guarantee("set_coverage") is not None
        self._sources = [source.name for source in manifest.sources]
        reads = [[view.name in source.views for view in manifest.views] for source in manifest.sources]
        self._sources_present = lru_cache(maxsize=256)(partial(_sources_present, reads))

    def write(self, outputs: Tensors, present: Sequence[bytes]) -> list[Answer]:
        """`present` has one byte a view for each row."""
        labels, source_belief = self._labels, outputs["source_belief"].reshape(-1, len(self._classes))
        # Without any belief, argmax points at the first class, whose belief is then 0.
        tops = zip(source_belief.argmax(1).tolist(), source_belief[:, 0].tolist(), strict=True)
        sources = map(
            SourceAnswer,
            chain.from_iterable(map(self._sources_present, present)),
            [labels[top] if top or first_belief else None for top, first_belief in tops],
            outputs["source_vacuity"].ravel().tolist(),
            outputs["source_trust"].ravel().tolist(),
        )
        in_set = outputs["prediction_set"].tolist() if self._has_sets else None
        names = ("label_index", "abstain", "belief", "plausibility", "vacuity", "conflict", "probability")
        rows = enumerate(zip(*[outputs[name].tolist() for name in names], strict=True))
        return [
            Answer(
                msgspec.UNSET,
                labels[label],
                abstain,
                _reasons(outputs, row) if abstain else [],
                belief,
                plausibility,
                [belief[label], plausibility[label]] if label >= 0 else [0.0, 1.0],
                vacuity,
                conflict,
                probability,
                list(compress(self._classes, in_set[row])) if in_set else None,
                dict(zip(self._sources, sources)),  # noqa: B905 - each row takes its own from `sources`
            )
            for row, (label, abstain, belief, plausibility, vacuity, conflict, probability) in rows
        ]


def to_records(manifest: Manifest, outputs: Tensors, present: NDArray[np.bool_]) -> list[Record]:
    answers = AnswerWriter(manifest).write(outputs, [row.tobytes() for row in present])
    records: list[Record] = msgspec.to_builtins(answers)
    return records


def _sources_present(reads: list[list[bool]], views_present: bytes) -> list[bool]:
    return [any(compress(views_present, views)) for views in reads]


def _reasons(outputs: Tensors, row: int) -> list[str]:
    return [reason for reason in ("vacuity", "risk") if outputs[f"abstain_{reason}"][row]]
