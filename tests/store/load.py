"""Callers and reviewers who note what the server acknowledged."""

import threading
import time
from contextlib import suppress

import httpx

from tests.store.filling import Filled
from tests.support.server import wait_for


class Load:
    def __init__(self, url, callers=4):
        self.ids, self.labelled, self.statuses = [], [], set()
        self.unstored, self.slowest = 0, 0.0
        self._stopped = threading.Event()
        self._threads = [
            threading.Thread(target=self._repeat, args=(url, work))
            for work in [self._predict] * callers + [self._review]
        ]

    def __enter__(self):
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *error):
        self._stopped.set()
        for thread in self._threads:
            thread.join()

    def wait_for_more(self):
        ids, labels = len(self.ids), len(self.labelled)
        wait_for(lambda: len(self.ids) > ids + 200 and len(self.labelled) > labels + 20)

    def wait_for_unstored(self):
        unstored = self.unstored
        wait_for(lambda: self.unstored > unstored + 200)

    def lost(self, location):
        """The acknowledged predictions and labels that the store lacks."""
        with Filled(location) as store:
            assert sum(store.waiting("votes")[:2]) == len(store.ids(labelled=False)), (
                "the queue's count is off"
            )
            return set(self.ids).difference(store.ids()), set(self.labelled).difference(
                store.ids(labelled=True)
            )

    def _repeat(self, url, work):
        with httpx.Client(base_url=url, timeout=60, trust_env=False) as http:
            while not self._stopped.is_set():
                with suppress(httpx.TransportError):
                    if work(http):
                        continue
                self._stopped.wait(0.05)

    def _predict(self, http):
        started = time.monotonic()
        response = http.post("/predict", json={"instances": [{"left": [0.1, 0, 0]}] * 3})
        self.slowest = max(self.slowest, time.monotonic() - started)
        self.statuses.add(response.status_code)
        ids = [each["prediction_id"] for each in response.json().get("predictions", ())]
        self.ids += filter(None, ids)
        self.unstored += ids.count(None)
        return ids

    def _review(self, http):
        ids = [each["prediction_id"] for each in http.post("/reviews/claim").json().get("reviews", ())]
        if (
            ids
            and http.post(
                "/feedback", json={"labels": [{"prediction_id": name, "label": "b"} for name in ids]}
            ).is_success
        ):
            self.labelled += ids
        return ids
