"""Counts of what a model answers."""

from collections.abc import Iterator

from demur_model.answers import REASONS
from demur_model.manifest import Manifest
from demur_model.runtime import Model
from demur_service.engine.observer import Answered
from demur_service.observe.shared_counters import Reading, Series, SharedCounters, WorkerSlot

MAX_CLASSES = 200
"""Later classes share the empty label with predictions that have no class, so that series stay few."""

_MASSES = (0.001, 0.01, 0.025, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1)
_ABSTAIN = ("false", "true")


class PredictionCounts:
    """Outcomes run on through every reload. Counts by class and by view do while those stay the same."""

    def __init__(self, model: Model, slot: WorkerSlot | None, earlier: "PredictionCounts | None") -> None:
        lasting = self._lasting = SharedCounters(slot, model=model.name)
        self._outcomes = [lasting.counter("demur_predictions", "Instances.", abstain=on) for on in _ABSTAIN]
        self._reasons = {
            reason: lasting.counter("demur_abstentions", "Abstentions; one can have several.", reason=reason)
            for reason in REASONS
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

    def count(self, answered: Answered) -> None:
        lasting, named, classes = self._lasting.cells, self._named.cells, self._classes
        for prediction, present in zip(answered.predictions, answered.present, strict=True):
            abstain, sources = prediction["abstain"], prediction["sources"]
            lasting[self._outcomes[abstain]] += 1.0
            for reason in prediction["reasons"]:
                lasting[self._reasons[reason]] += 1.0
            self._vacuity(prediction["vacuity"])
            self._conflict(prediction["conflict"])
            named[(classes.get(prediction["label"]) or classes[None])[abstain]] += 1.0
            for is_present, (judges, count, total, missing) in zip(present, self._views, strict=True):
                named[count if is_present else missing] += 1.0
                for judge in judges if is_present else ():
                    named[total] += sources[judge]["trust"] / len(judges)

    def read(self) -> Iterator[Reading]:
        yield from self._lasting.read()
        yield from self._named.read()


def _sources_of(view: str, manifest: Manifest) -> list[str]:
    """The sources that read only this view or, if there are none, those that read it among others."""
    own = [source.name for source in manifest.sources if source.views == (view,)]
    return own or [source.name for source in manifest.sources if view in source.views]
