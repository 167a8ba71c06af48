"""Traffic in which one view breaks after a while, so that the dashboard moves and an alert fires."""

import json
import time
from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from demur.demo import TRAFFIC
from demur_model.errors import SettingsError
from demur_model.prediction import Prediction
from demur_service.client import Client, errors

BROKEN_VIEW = "top_right"
NOISE_DEVIATIONS = 10
REPORT_SECONDS = 10


def send_traffic(url: str, key: str | None, rate: int, break_after: int, duration: int) -> Iterator[str]:
    """Send one instance a request, and yield a line on the answers every few seconds."""
    instances, random = json.loads(TRAFFIC.read_bytes()), np.random.default_rng(0)
    noise = NOISE_DEVIATIONS * np.std([instance[BROKEN_VIEW] for instance in instances])
    with Client(url, api_key=key, retries=0, timeout=5) as client:
        try:
            client.predict(instances[:1])
        except errors.AuthenticationError:
            raise SettingsError(
                f"{url} wants an API key. Set DEMUR_API_KEYS to one that it accepts."
            ) from None
        except errors.InvalidRequestError:
            raise SettingsError(f"This traffic fits only the demo model, and {url} serves another.") from None
        except errors.ServiceUnreachableError:
            raise SettingsError(f"Nothing answers at {url}. `demur demo` starts a service.") from None
        yield f"Sending {rate} rows a second. {BROKEN_VIEW} turns to noise after {break_after} s."

        start, reported, sent, answers = time.monotonic(), 0.0, 0, list[Prediction]()
        while (elapsed := time.monotonic() - start) < duration:
            instance = dict(random.choice(instances))
            if elapsed >= break_after:
                instance[BROKEN_VIEW] = random.normal(instance[BROKEN_VIEW], noise).round(2)
            sent += 1
            with suppress(errors.ServiceError):  # stopping the service is another alert worth watching
                answers += client.predict([instance]).predictions
            if elapsed - reported >= REPORT_SECONDS:
                yield _summary(elapsed, sent, answers)
                reported, sent, answers = elapsed, 0, []
            # Paced from this request, so that a stall isn't followed by a burst.
            time.sleep(max(0, start + min(elapsed + 1 / rate, duration) - time.monotonic()))
        if sent:
            yield _summary(duration, sent, answers)


def _summary(elapsed: float, sent: int, answers: list[Prediction]) -> str:
    line = f"{elapsed:5.0f} s: {sent} sent, {sent - len(answers)} failed"
    if answers:
        abstained = np.mean([each.abstain for each in answers])
        trust = np.mean([each.sources[BROKEN_VIEW].trust for each in answers])
        line += f", {abstained:.0%} abstained, trust in {BROKEN_VIEW} {trust:.2f}"
    return line
