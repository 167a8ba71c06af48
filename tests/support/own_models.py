"""Rows and helpers for testing with users' own models."""

import numpy as np
import pandas as pd

NUMBERS, WORDS = ["load", "oil temp"], ["line", "shift"]


def plant(rows, seed=0, gaps=0.0, classes=("ok", "worn")):
    """Two numbers with few decimals, a count, a boolean, two columns of words, and `state`."""
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "load": random.normal(50, 10, rows).round(1),
            "line": random.choice(list("ABCDEF"), rows, p=[0.3, 0.3, 0.2, 0.1, 0.07, 0.03]),
            "oil temp": random.normal(70, 5, rows).round(1),
            "stops": random.integers(1, 5, rows),
            "shift": random.choice(["day", "night"], rows),
            "serviced": random.random(rows) < 0.5,
        }
    )
    wear = (frame["load"] - 50) / 4 + (frame["oil temp"] - 70) / 4 + 3 * frame["line"].isin(["B", "D"])
    wear += (
        frame["stops"] - 3 - 2 * frame["serviced"] + (frame["shift"] == "night") + random.logistic(size=rows)
    )
    edges = np.linspace(-6, 6, len(classes) + 1)[1:-1]
    for name in (*NUMBERS, *WORDS):
        frame[name] = frame[name].mask(random.random(rows) < gaps)
    return frame.assign(state=np.array(classes)[np.digitize(wear, edges)])


def features(frame):
    return frame.drop(columns="state")
