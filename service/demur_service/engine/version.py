"""One version of the model, ready for requests. A request holds on to one from its start to its end."""

import asyncio
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

import numpy as np
from msgspec.json import encode

from demur_model import devices
from demur_model.answers import Answer
from demur_model.cpu_limit import usable_cores
from demur_model.errors import ModelFileError
from demur_model.instances import Row, example_instance
from demur_model.runtime import Model
from demur_service.engine.batching import Batcher
from demur_service.http.plain_requests import PlainReader
from demur_service.observe.prediction_counts import PredictionCounts
from demur_service.observe.service_counts import ServiceCounts
from demur_service.observe.shared_counters import WorkerSlot

# A few bytes of PNG become a whole row of pixels, so the decoded rows are bounded apart from the bodies.
_COSTLY_PIECE_ROWS = 8
_COSTLY_PIECES = 64

_Source = TypeVar("_Source")


class ModelVersion:
    def __init__(
        self,
        model: Model,
        counts: ServiceCounts,
        slot: WorkerSlot | None,
        earlier: "ModelVersion | None" = None,
    ) -> None:
        self.model = model
        self.identity = {"name": model.name, "version": model.version}
        self._opening = encode({"model": self.identity, "classes": model.manifest.classes})[:-1]
        self.example = example_instance(model.manifest.views)
        self.is_costly = any(view.costly for view in model.manifest.views)
        self.piece_rows = min(_COSTLY_PIECE_ROWS, model.batch_rows) if self.is_costly else model.batch_rows
        """A long request joins the queue one piece at a time, so that it can't hold up a short one."""
        self.answer_bytes = 200 + 66 * len(model.manifest.classes) + 100 * len(model.manifest.sources)
        """About the size of one prediction as JSON."""
        self.counts: PredictionCounts = PredictionCounts(
            model.manifest, slot, earlier.counts if earlier else None
        )
        self._probe = model.packer.pack([self.example])[0]
        self.batcher = Batcher(model, counts, self._probe)
        self.plain_reader = PlainReader(model)
        self._decoded_pieces = asyncio.Semaphore(_COSTLY_PIECES)

    def body(self, predictions: Sequence[object]) -> bytes:
        return b'%b,"predictions":%b}' % (self._opening, encode(predictions))

    def warm_up(self, origin: str) -> None:
        """Run the model before any request has to. On CUDA, each new size is slow the first time."""
        model = self.model
        sizes = [1, 2] if model.provider == devices.CPU else [1, 2, 4, 8, 16, 32, model.batch_rows]
        for rows in ([self._probe] * size for size in sizes):
            try:
                outputs = self.batcher.runner.run(rows)
                model.writer.write(outputs, [row[-1] for row in rows])
            except Exception as error:  # the runtime's errors share no base class
                raise ModelFileError(f"{origin} fails to run: {devices.first_line(error)}.") from error
            if not all(np.isfinite(output).all() for output in outputs.values()):
                raise ModelFileError(f"{origin} is damaged: its outputs aren't finite numbers.")

    async def answer(
        self, pack: Callable[[_Source], list[Row]], source: _Source
    ) -> tuple[Sequence[Row], list[Answer]]:
        """Pack one piece, in a thread if its views need decoding, and predict it."""
        if not self.is_costly:
            rows = pack(source)
            return rows, (await self.batcher.submit(rows))[0]
        async with self._decoded_pieces:
            rows = await asyncio.wrap_future(_decoders().submit(pack, source))
            return rows, (await self.batcher.submit(rows))[0]


@cache
def _decoders() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(usable_cores(), "demur-decode")
