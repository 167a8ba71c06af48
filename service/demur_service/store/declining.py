"""While a bound is broken, the answers that it speaks of become abstentions."""

import asyncio
from collections.abc import Callable, Mapping

import numpy as np

from demur_model.guarantees import Promise
from demur_model.runtime import Model
from demur_service.engine.observer import BROKEN, Answered, Observer
from demur_service.store.inputs import categories_in
from demur_service.store.live_check import Findings
from demur_service.store.versions import VersionKey

WAY_BACK = "`demur calibrate MODEL --store S` renews it on recent rows."
EXPLANATION = {
    "text": f"Declined: labels show that a guarantee on such answers no longer holds. {WAY_BACK}",
    "causes": [BROKEN],
    "columns": [],
}


class Decliner(Observer):
    """Each worker keeps its own `findings` up to date from the store, so all come to the same verdict."""

    def __init__(self, findings: Mapping[VersionKey, Findings], check: Callable[[VersionKey], None]) -> None:
        self._findings, self._check = findings, check

    def loaded(self, model: Model) -> None:
        """A version that comes back, or that ran as a candidate, may be broken before its first answer."""
        self._check(VersionKey(model.name, model.version))

    async def decline(self, answered: Answered) -> None:
        found = self._findings.get(VersionKey(answered.model.name, answered.model.version))
        if not (found and found.broken_bounds):
            return
        # A row's cells may have to be decoded.
        if any(promise.within for promise in found.broken_bounds):
            rows = await asyncio.to_thread(spoken_of, found.broken_bounds, answered)
        else:
            rows = spoken_of(found.broken_bounds, answered)
        for row in rows:
            prediction = answered.predictions[row]
            prediction.update(abstain=True, reasons=[BROKEN])
            if "explanation" in prediction:
                prediction["explanation"] |= EXPLANATION
        abstains = (prediction["abstain"] for prediction in answered.predictions)
        for piece in answered.outputs:
            if piece and "abstain" in piece:
                piece["abstain"] = np.fromiter(abstains, np.bool_, len(piece["abstain"]))


def spoken_of(bounds: list[Promise], answered: Answered) -> list[int]:
    columns = {promise.within.column for promise in bounds if promise.within}
    answers = {row: each["label"] for row, each in enumerate(answered.predictions) if not each["abstain"]}
    parts = {
        label: {each.within for each in bounds if each.speaks_of(label)} for label in set(answers.values())
    }

    def is_within(row: int) -> bool:
        cells = categories_in(answered.query.instance(row), answered.model.manifest, columns)
        return any(part and cells.get(part.column) == part.value for part in parts[answers[row]])

    return [
        row for row, label in answers.items() if None in parts[label] or (parts[label] and is_within(row))
    ]
