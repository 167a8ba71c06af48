"""A small made-up data set: three states of a pump, seen through three views."""

import numpy as np
import polars as pl

STATES = ("leak", "ok", "worn")
VIEWS = {"vibration": "vib_*", "process": "temp,pressure,line,running", "audio": "mic_*"}


def pump_table(rows=300, seed=0, noise=1.0):
    """Every seed draws from the same distribution."""
    random = np.random.default_rng(seed)
    state = random.permutation(rows) % len(STATES)
    centres = np.random.default_rng(2024).normal(0, 1.5, (len(STATES), 9))
    numbers = (centres[state] + random.normal(0, noise, (rows, 9))).round(3)
    return pl.DataFrame(
        {
            **{f"vib_{index}": numbers[:, index] for index in range(4)},
            "temp": (70 + 5 * numbers[:, 4]).round(2),
            "pressure": (2e5 + 1e4 * numbers[:, 5]).round(),
            "line": random.choice(["A", "B", "C"], rows),
            "running": random.random(rows) < 0.8,
            **{f"mic_{index}": numbers[:, 6 + index] for index in range(3)},
            "state": np.array(STATES)[state],
        }
    )


def pump_instances(table):
    return [
        {
            "vibration": [row[f"vib_{index}"] for index in range(4)],
            "process": {name: row[name] for name in VIEWS["process"].split(",")},
            "audio": [row[f"mic_{index}"] for index in range(3)],
        }
        for row in table.iter_rows(named=True)
    ]
