"""Counts of what the model answers."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import TypeAlias

from prometheus_client.core import CounterMetricFamily, HistogramMetricFamily, Metric, SummaryMetricFamily

from demur_model.answers import Answer
from demur_model.instances import Row
from demur_model.manifest import Manifest
from demur_service.observe.shared_counters import Buckets, CellAllocator, SharedCounters, WorkerSlot

MAX_CLASSES = 200
"""Later classes share the empty label with predictions that have no class, so that series stay few."""

_MASSES = (0.001, 0.01, 0.025, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1)
_ABSTAIN = ("false", "true")

Draft: TypeAlias = tuple[dict[int, float], dict[int, float]]


class PredictionCounts:
    """Outcomes run on through every reload. Counts by class and by view do while those stay the same."""

    def __init__(
        self, manifest: Manifest, slot: WorkerSlot | None, earlier: "PredictionCounts | None"
    ) -> None:
        allocator = CellAllocator()
        self._outcomes = allocator.take(2)
        self._reasons = {"vacuity": allocator.take(), "risk": allocator.take()}
        self._vacuity, self._conflict = Buckets(allocator, _MASSES), Buckets(allocator, _MASSES)
        self._lasting: SharedCounters = (
            earlier._lasting if earlier else SharedCounters("outcomes", allocator.size, slot)
        )

        allocator = CellAllocator()
        self._views = [view.name for view in manifest.views]
        self._classes: dict[str | None, int] = {
            name: allocator.take(2) for name in manifest.classes[:MAX_CLASSES]
        }
        self._no_class = allocator.take(2)
        self._rows = allocator.take()
        self._missing, self._distrust = allocator.take(len(self._views)), allocator.take(len(self._views))
        judges = [_sources_of(view, manifest) for view in self._views]
        self._views_judged_by = {
            source.name: [(view, 1 / len(own)) for view, own in enumerate(judges) if source.name in own]
            for source in manifest.sources
        }
        self._name: str = hashlib.sha256(repr((self._views, self._classes)).encode()).hexdigest()[:16]
        is_same = earlier is not None and earlier._name == self._name
        self._named: SharedCounters = (
            earlier._named if earlier and is_same else SharedCounters(self._name, allocator.size, slot)
        )

    def count(self, answers: Sequence[Answer], rows: Sequence[Row], draft: Draft | None = None) -> None:
        lasting, named = draft or (self._lasting.cells, self._named.cells)
        named[self._rows] += len(rows)
        for index, answer in enumerate(answers):
            present = rows[index][-1]
            lasting[self._outcomes + answer.abstain] += 1.0
            for reason in answer.reasons:
                lasting[self._reasons[reason]] += 1.0
            self._vacuity.observe(lasting, answer.vacuity)
            self._conflict.observe(lasting, answer.conflict)
            named[self._classes.get(answer.label, self._no_class) + answer.abstain] += 1.0
            # Most views are present and trusted, so only the exceptions are counted.
            for source, own in answer.sources.items():
                if own.trust != 1.0:
                    for view, weight in self._views_judged_by[source]:
                        named[self._distrust + view] += weight * (1.0 - own.trust) * present[view]
            if 0 in present:
                for view, is_present in enumerate(present):
                    named[self._missing + view] += not is_present

    def draft(self) -> Draft:
        """Cells for a request that is answered in pieces, and counts only if every piece is."""
        return defaultdict(float), defaultdict(float)

    def commit(self, draft: Draft) -> None:
        for counters, changes in zip((self._lasting, self._named), draft, strict=True):
            for cell, change in changes.items():
                counters.cells[cell] += change

    def collect(self) -> Iterator[Metric]:
        lasting, named = self._lasting.by_worker().sum(0), self._named.by_worker().sum(0)

        outcomes = CounterMetricFamily("demur_predictions", "Instances predicted.", labels=["abstain"])
        by_class = CounterMetricFamily(
            "demur_class_predictions", "Instances by class of largest belief.", labels=["class", "abstain"]
        )
        for offset, abstain in enumerate(_ABSTAIN):
            outcomes.add_metric([abstain], lasting[self._outcomes + offset])
            for name, first in (*self._classes.items(), (None, self._no_class)):
                by_class.add_metric([name or "", abstain], named[first + offset])

        reasons = CounterMetricFamily(
            "demur_abstentions", "Abstentions; one can have both.", labels=["reason"]
        )
        for reason, cell in self._reasons.items():
            reasons.add_metric([reason], lasting[cell])

        trust = SummaryMetricFamily("demur_view_trust", "Trust in a view that is present.", labels=["view"])
        missing = CounterMetricFamily("demur_view_missing", "Instances that lack a view.", labels=["view"])
        for index, view in enumerate(self._views):
            absences = named[self._missing + index]
            presences = named[self._rows] - absences
            trust.add_metric([view], presences, max(0, presences - named[self._distrust + index]))
            missing.add_metric([view], absences)

        yield from (outcomes, by_class, reasons, trust, missing)
        yield HistogramMetricFamily("demur_vacuity", "Mass on any class.", *self._vacuity.read(lasting))
        yield HistogramMetricFamily("demur_conflict", "Conflict of sources.", *self._conflict.read(lasting))


def _sources_of(view: str, manifest: Manifest) -> list[str]:
    """The sources that read only this view or, if there are none, those that read it among others."""
    own = [source.name for source in manifest.sources if source.views == (view,)]
    return own or [source.name for source in manifest.sources if view in source.views]
