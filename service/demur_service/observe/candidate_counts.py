"""How a candidate has fared beside one version of a model."""

from collections import Counter

from demur_model.listing import CandidateReport
from demur_service.engine.shadow import Candidate
from demur_service.observe.shared_counters import SharedCounters, WorkerSlot

_OUTCOMES = ("agreed", "disagreed", "unreadable", "failed", "dropped")
_SIDES = ("model", "candidate")


class CandidateCounts:
    def __init__(self, candidate: Candidate, slot: WorkerSlot | None) -> None:
        self.candidate, live = candidate, candidate.live
        own = SharedCounters(slot, model=live.name, version=live.version, candidate=candidate.model.version)
        self._cells = {
            **{key: own.counter("demur_candidate_rows", "Rows offered.", outcome=key) for key in _OUTCOMES},
            **{
                key: own.counter("demur_candidate_abstentions", "On the same rows.", by=key) for key in _SIDES
            },
        }
        own.open()
        self.counters = own
        self._published: Counter[str] = Counter()

    def publish(self) -> None:
        self.counters.add_growth(self._cells, self.candidate.counts, self._published)

    def report(self) -> CandidateReport:
        totals = self.counters.totals()
        counts = {key: int(totals[cell]) for key, cell in self._cells.items()}
        rows = counts["agreed"] + counts["disagreed"]
        shares = {"agreement": "agreed", "abstention_rate": "candidate", "model_abstention_rate": "model"}
        report = {
            "version": self.candidate.model.version,
            "rows": rows,
            **{name: counts[key] / rows if rows else None for name, key in shares.items()},
            **{key: counts[key] for key in ("unreadable", "failed", "dropped")},
            "obstacles": self.candidate.obstacles,
        }
        return CandidateReport.model_validate(report)
