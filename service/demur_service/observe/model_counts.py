"""What a version of a model answers, which cells its rows lack, and what alerts should expect of it."""

import threading
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain, compress
from operator import itemgetter
from typing import Any, TypeAlias

import numpy as np

from demur_model import devices
from demur_model.answers import REASONS
from demur_model.manifest import Manifest
from demur_model.row_runner import Block
from demur_model.runtime import Model
from demur_model.views import TableView, tables_of
from demur_service.engine.observer import Answered
from demur_service.observe.shared_counters import Reading, Series, SharedCounters, WorkerSlot, gauge

MAX_CLASSES = 200
"""Later classes share the empty label with predictions that have no class, so that series stay few."""

_ROWS_AT_ONCE = 256
_MASSES = (0.001, 0.01, 0.025, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1)
Outcome: TypeAlias = tuple[Any, ...]
outcome_of = itemgetter("label", "abstain", "reasons", "vacuity", "conflict", "sources")

_ABSTAIN = ("false", "true")


class VersionCounts:
    """Rows wait until `count`, which takes little longer for hundreds than for one."""

    _predictions: "PredictionCounts"
    _gaps: "GapCounts"

    def __init__(self, model: Model, slot: WorkerSlot | None, earlier: "VersionCounts | None") -> None:
        self._predictions = PredictionCounts(model, slot, earlier._predictions if earlier else None)
        self._gaps = GapCounts(model, slot, earlier._gaps if earlier else None)
        self._answers, self._blocks = deque[tuple[list[Outcome], list[bytes]]](), deque[Block]()
        self._rows, self._counting = 0, threading.Lock()
        self._is_costly, self._is_shared = any(view.costly for view in model.manifest.views), slot is not None

    def add_answers(self, answered: Answered) -> None:
        self._answers.append((list(map(outcome_of, answered.predictions)), answered.present))
        if self._is_shared:  # another worker may be asked for the metrics, and can't make this one count
            self._count_answers()

    def add_blocks(self, blocks: Sequence[Block], rows: int) -> None:
        self._blocks += blocks
        self._rows += rows
        if self._rows > _ROWS_AT_ONCE or self._is_costly:
            self.count()

    def count(self) -> None:
        """It may be called in any thread."""
        self._count_answers()
        with self._counting:
            self._rows = 0
            if blocks := [self._blocks.pop() for _ in range(len(self._blocks))]:
                self._gaps.count(blocks)

    def read(self) -> Iterator[Reading]:
        yield from self._predictions.read()
        yield from self._gaps.counters.read()

    def _count_answers(self) -> None:
        with self._counting:
            answers = [self._answers.pop() for _ in range(len(self._answers))]
            if outcomes := [each for own, _ in answers for each in own]:
                self._predictions.count(outcomes, b"".join([each for _, own in answers for each in own]))


class PredictionCounts:
    """Outcomes run on through every reload. Counts by class and by view do while those stay the same."""

    def __init__(self, model: Model, slot: WorkerSlot | None, earlier: "PredictionCounts | None") -> None:
        lasting = self._lasting = SharedCounters(slot, model=model.name)
        self._outcomes = [lasting.counter("demur_predictions", "Instances.", abstain=on) for on in _ABSTAIN]
        self._reasons = {
            reason: lasting.counter("demur_abstentions", "Abstentions; one can have several.", reason=reason)
            for reason in (*REASONS, "broken")  # the store's, which no model gives
        }
        self._vacuity = lasting.histogram("demur_vacuity", "Mass on any class.", _MASSES)
        self._conflict = lasting.histogram("demur_conflict", "Conflict of sources.", _MASSES)
        lasting.open(earlier._lasting if earlier else None)

        named = self._named = SharedCounters(slot, model=model.name)
        by_class = ("demur_class_predictions", "Instances by class of largest belief.")
        self._classes = {
            name: [named.counter(*by_class, **{"class": name or "", "abstain": on}) for on in _ABSTAIN]
            for name in (*model.manifest.classes[:MAX_CLASSES], None)
        }
        trust = ("summary", "demur_view_trust", "Trust in a view that is present.")
        self._views = [
            (
                _sources_of(view.name, model.manifest),
                named.declare(Series(*trust, {"view": view.name}, "_count")),
                named.declare(Series(*trust, {"view": view.name}, "_sum")),
                named.counter("demur_view_missing", "Instances that lack a view.", view=view.name),
            )
            for view in model.manifest.views
        ]
        named.open(earlier._named if earlier else None)

    def count(self, outcomes: Sequence[Outcome], present: bytes) -> None:
        """`present` has one byte a view for each row."""
        lasting, named, classes = self._lasting.cells, self._named.cells, self._classes
        labels, abstains, reasons, vacuities, conflicts, sources = zip(*outcomes, strict=True)
        for (label, abstain), count in Counter(zip(labels, abstains, strict=True)).items():
            lasting[self._outcomes[abstain]] += count
            named[(classes.get(label) or classes[None])[abstain]] += count
        for reason in chain.from_iterable(reasons):
            lasting[self._reasons[reason]] += 1.0
        self._vacuity(*vacuities)
        self._conflict(*conflicts)
        for index, (judges, count, total, missing) in enumerate(self._views):
            with_view = list(compress(sources, present[index :: len(self._views)]))
            named[count] += len(with_view)
            named[missing] += len(sources) - len(with_view)
            for judge in judges:
                named[total] += sum([each[judge]["trust"] for each in with_view]) / len(judges)

    def read(self) -> Iterator[Reading]:
        yield from self._lasting.read()
        yield from self._named.read()


def _sources_of(view: str, manifest: Manifest) -> list[str]:
    """The sources that read only this view or, if there are none, those that read it among others."""
    own = [source.name for source in manifest.sources if source.views == (view,)]
    return own or [source.name for source in manifest.sources if view in source.views]


MAX_COLUMNS = 200
"""A view's later columns share the empty label, so that series stay few."""


class GapCounts:
    """Missing cells, in the views that are present."""

    def __init__(self, model: Model, slot: WorkerSlot | None, earlier: "GapCounts | None") -> None:
        self.counters = own = SharedCounters(slot, model=model.name)
        views = enumerate(model.manifest.views)
        self._tables = {index: view for index, view in views if isinstance(view, TableView)}
        self._cells = {
            index: [
                own.counter("demur_cell_missing", "Rows that lack a cell.", view=view.name, column=column)
                for column in column_labels(view)
            ]
            for index, view in self._tables.items()
        }
        own.open(earlier.counters if earlier else None)

    def count(self, blocks: list[Block]) -> None:
        for index, view in self._tables.items():
            tensor = np.frombuffer(b"".join([block[index] for block in blocks]), view.row_dtype)
            if not (gaps := view.gaps(tensor.reshape(-1, *view.row_shape))).any():
                continue
            flags = np.frombuffer(b"".join([block[-1] for block in blocks]), np.bool_)
            gaps = gaps[flags.reshape(len(gaps), -1)[:, index]]
            counts = [*gaps[:, :MAX_COLUMNS].sum(0).tolist(), int(gaps[:, MAX_COLUMNS:].any(1).sum())]
            for cell, count in zip(self._cells[index], counts, strict=False):
                self.counters.cells[cell] += count


def column_labels(view: TableView) -> list[str]:
    return [*view.column_names[:MAX_COLUMNS], *[""] * (len(view.columns) > MAX_COLUMNS)]


def model_facts(model: Model, *, gpu_wanted: bool) -> Iterator[Reading]:
    own, manifest = partial(gauge, model=model.name), model.manifest
    facts = {"name": model.name, "version": model.version, "recipe": manifest.recipe}
    yield own("demur_model_info", "The model in service.", 1, **facts, provider=model.provider)
    yield own("demur_gpu_wanted", "1 if the settings call for a GPU.", gpu_wanted)
    yield own("demur_gpu_in_use", "1 if the model runs on CUDA.", model.provider == devices.CUDA)
    if (rate := manifest.expected_abstention) is not None:
        yield own("demur_baseline_abstention_ratio", "Abstention on held-out rows.", rate)
    for table in tables_of(manifest.views):
        for column in table.columns[:MAX_COLUMNS]:
            if (share := column.gap_share) is not None:
                labels = {"view": table.name, "column": column.name}
                yield own("demur_baseline_cell_missing_ratio", "Training rows that lack it.", share, **labels)
    if held_out := manifest.held_out:
        for view, trust in held_out.view_trust.items():
            yield own("demur_baseline_view_trust", "Mean trust on held-out rows.", trust, view=view)
        for view, rate in held_out.view_missing.items():
            yield own("demur_baseline_view_missing_ratio", "Held-out rows that lack it.", rate, view=view)
