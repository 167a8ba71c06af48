"""One version of a model, ready for requests. A request holds on to one from its start to its end."""

import asyncio
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from demur_model import devices
from demur_model.answers import Record
from demur_model.cpu_limit import usable_cores
from demur_model.errors import ModelFileError
from demur_model.instances import example_instance
from demur_model.runtime import Model
from demur_service.engine.batching import Batcher
from demur_service.engine.observer import Answered, Observer
from demur_service.engine.query import Query

# A few bytes of PNG become a whole row of pixels, so the decoded rows are bounded apart from the bodies.
_COSTLY_PIECE_ROWS = 8
_COSTLY_PIECES = 64


class ModelVersion:
    def __init__(self, model: Model, origin: str, observers: Sequence[Observer]) -> None:
        self.model, manifest = model, model.manifest
        self.identity = {"name": model.name, "version": model.version}
        self.example = example_instance(manifest.views)
        self.answer_bytes = 1000 + 170 * len(manifest.classes) + 350 * len(manifest.sources)
        """About the memory for one prediction and its JSON."""
        self._is_costly = any(view.costly for view in manifest.views)
        self.piece_rows = min(_COSTLY_PIECE_ROWS, model.batch_rows) if self._is_costly else model.batch_rows
        self._threads = ThreadPoolExecutor(usable_cores(), "demur-decode")
        self._decoded_pieces = asyncio.Semaphore(_COSTLY_PIECES)
        self._example_row = model.packer.pack([self.example])[0]
        self.batcher = Batcher(model, self._example_row, observers)
        self._observers = observers
        self._warm_up(origin)

    async def answer(self, query: Query) -> Answered:
        """A long request joins the queue one piece at a time, so that it can't hold up a short one."""
        answered, submit = Answered(self.model, query, [], [], []), self.batcher.submit
        for piece in query.pieces(self.piece_rows):
            if self._is_costly:
                async with self._decoded_pieces:
                    blocks = await asyncio.wrap_future(self._threads.submit(query.pack, piece))
                    predictions, present, outputs = await submit(blocks, len(piece), query.outputs_wanted)
            else:
                blocks = query.pack(piece)
                predictions, present, outputs = await submit(blocks, len(piece), query.outputs_wanted)
            for observer in () if query.is_trial else self._observers:
                observer.read(self.model, blocks, len(piece))
            if query.explain:
                explaining = self._threads.submit(self.model.add_explanations, predictions, blocks)
                await asyncio.wrap_future(explaining)
            _add_ids(predictions, query.ids[piece.start : piece.stop])
            answered.predictions += predictions
            answered.present += present
            answered.outputs.append(outputs)
        return answered

    @property
    def rows_at_once(self) -> int:
        """How many rows `answer_at_once` takes just now, which may be none."""
        return 0 if self._is_costly else self.batcher.rows_at_once

    def answer_at_once(self, query: Query, arrivals: list[float]) -> Answered:
        """Past the queue, for requests that arrived at these times and ask for nothing but predictions."""
        blocks = query.pack(range(rows := len(query.ids)))
        predictions, present = self.batcher.run_at_once(blocks, rows, arrivals)
        for observer in self._observers:
            observer.read(self.model, blocks, rows)
        _add_ids(predictions, query.ids)
        return Answered(self.model, query, predictions, present, [])

    def _warm_up(self, origin: str) -> None:
        """Run the model before any request has to. On CUDA, each new size is slow the first time."""
        model = self.model
        for rows in [1, 2] if model.provider == devices.CPU else [1, 2, 4, 8, 16, 32, model.batch_rows]:
            try:
                outputs = self.batcher.runner.run([self._example_row] * rows, rows)
                model.writer.write(outputs, [self._example_row[-1]] * rows)
            except Exception as error:  # the runtime's errors share no base class
                raise ModelFileError(f"{origin} fails to run: {devices.first_line(error)}.") from error
            if not all(np.isfinite(output).all() for output in outputs.values()):
                raise ModelFileError(f"{origin} is damaged: its outputs aren't finite numbers.")


def _add_ids(predictions: list[Record], ids: list[Any]) -> None:
    for index, given in enumerate(ids):
        if given is not None:
            predictions[index] = {"_id": given, **predictions[index]}
