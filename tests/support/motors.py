"""Made-up motors with a temperature, a vibration and three currents. Each signal alone tells the state."""

import numpy as np

STATES = ("loose", "sound", "worn")
SIGNALS = {"vibration": "vib", "current": "phases"}


def motors(rows=120, seed=0, length=256):
    """Arrays by name. Every window starts at a random phase, so no single reading says anything."""
    random, state = np.random.default_rng(seed), np.arange(rows) % 3

    def waves(periods, shape):
        angles = 2 * np.pi * (np.arange(shape[-1]) / periods + random.random((*shape[:-1], 1)))
        return (np.sin(angles) + random.normal(0, 0.4, shape)).astype(np.float32)

    return {
        "temp": (60 + state + random.normal(0, 3, rows)).astype(np.float32),
        "vib": waves(np.array([4.3, 6.1, 8.7])[state, None], (rows, length)),
        "phases": 10 + waves(np.array([5.3, 8.1, 12.7])[state, None, None], (rows, 3, 40)),
        "state": np.array(STATES)[state],
    }


def instances(arrays):
    return [
        {"features": [temp], "vibration": vib, "current": phases}
        for temp, vib, phases in zip(arrays["temp"].tolist(), arrays["vib"], arrays["phases"], strict=True)
    ]
