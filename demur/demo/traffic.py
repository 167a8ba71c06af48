"""Traffic in which one view breaks after a while, so that the dashboard moves and an alert fires."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import httpx
import numpy as np

from demur_model.errors import SettingsError

NOISE_DEVIATIONS = 10
REPORT_SECONDS = 10

Instance = dict[str, list[float]]


@dataclass(frozen=True)
class Schedule:
    view: str
    """The view that breaks."""
    rate: int
    break_after: int
    duration: int


def send_traffic(url: str, key: str | None, instances: Sequence[Instance], plan: Schedule) -> Iterator[str]:
    """Send one instance a request, and yield a line on the answers every few seconds."""
    headers = {"Authorization": f"Bearer {key}"} if key else {}
    with httpx.Client(headers=headers) as client:
        _check_service(client, url, instances[0])
        yield f"Sending {plan.rate} rows a second. {plan.view} turns to noise after {plan.break_after} s."
        answers: list[dict[str, Any] | None] = []
        reported = 0.0
        for elapsed, instance in _schedule(instances, plan):
            answers.append(_ask(client, url, instance))
            if elapsed - reported >= REPORT_SECONDS:
                yield _summary(elapsed, answers, plan.view)
                answers, reported = [], elapsed
        if answers:
            yield _summary(plan.duration, answers, plan.view)


def _schedule(instances: Sequence[Instance], plan: Schedule) -> Iterator[tuple[float, Instance]]:
    """Each instance when it is due, with the seconds since the start."""
    random = np.random.default_rng(0)
    spread = np.std([instance[plan.view] for instance in instances])
    start = time.monotonic()
    while (elapsed := time.monotonic() - start) < plan.duration:
        instance = instances[int(random.integers(len(instances)))]
        if elapsed >= plan.break_after:
            noisy = random.normal(instance[plan.view], NOISE_DEVIATIONS * spread)
            instance = instance | {plan.view: noisy.round(2).tolist()}
        yield elapsed, instance
        # Paced from this request, so that a stall isn't followed by a burst.
        time.sleep(max(0, start + min(elapsed + 1 / plan.rate, plan.duration) - time.monotonic()))


def _post(client: httpx.Client, url: str, instance: Instance) -> httpx.Response:
    return client.post(f"{url.rstrip('/')}/predict", json={"instances": [instance]})


def _check_service(client: httpx.Client, url: str, instance: Instance) -> None:
    try:
        status = _post(client, url, instance).status_code
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise SettingsError(f"Nothing answers at {url} ({error}). `demur demo` starts a service.") from None
    if status == httpx.codes.UNAUTHORIZED:
        raise SettingsError(f"{url} wants an API key. Set DEMUR_API_KEYS to one that it accepts.")
    if status == httpx.codes.UNPROCESSABLE_ENTITY:
        raise SettingsError(f"This traffic fits only the demo model, and {url} serves another.")
    if status != httpx.codes.OK:
        raise SettingsError(f"{url} answered a prediction with status {status}.")


def _ask(client: httpx.Client, url: str, instance: Instance) -> dict[str, Any] | None:
    """The prediction, or None on a failure: stopping the service is another alert worth watching."""
    try:
        return dict(_post(client, url, instance).raise_for_status().json()["predictions"][0])
    except httpx.HTTPError:
        return None


def _summary(elapsed: float, answers: list[dict[str, Any] | None], view: str) -> str:
    predictions = [answer for answer in answers if answer]
    parts = [f"{len(answers)} sent", f"{len(answers) - len(predictions)} failed"]
    if predictions:
        abstained = np.mean([prediction["abstain"] for prediction in predictions])
        trust = np.mean([prediction["sources"][view]["trust"] for prediction in predictions])
        parts += [f"{abstained:.0%} abstained", f"trust in {view} {trust:.2f}"]
    return f"{elapsed:5.0f} s: {', '.join(parts)}"
