"""Another Demur's `/predict`."""

from typing import Any
from urllib.parse import quote

from msgspec import Struct
from msgspec.json import decode

from demur_service.fallback.kinds.kind import Kind, Labelling, Question


class _RemotePrediction(Struct):
    label: str | None
    abstain: bool


class _RemotePredictions(Struct):
    predictions: tuple[_RemotePrediction]


class AnotherDemur(Kind):
    @property
    def path(self) -> str:
        return f"/models/{quote(name, safe='')}/predict" if (name := self.config.model) else "/predict"

    def body(self, question: Question) -> dict[str, Any]:
        """Flat rows suit it whatever its views are. It asks no fallback of its own, so there is no loop."""
        return {"rows": [question.cells], "trial": question.is_trial, "fallback": False}

    def read(self, reply: bytes, question: Question) -> Labelling:
        [prediction] = decode(reply, type=_RemotePredictions).predictions
        return Labelling(error="declined") if prediction.abstain else Labelling(prediction.label)
