"""Train the model that `demur demo` serves, and choose its examples.

The data is scikit-learn's copy of "Optical Recognition of Handwritten Digits" (Alpaydin and Kaynak, UCI
Machine Learning Repository, CC BY 4.0). Each quarter of an 8 × 8 image is a view. The pages draw the digit
because its columns are named pixel_ROW_COLUMN.
"""

import json
from typing import Any

import numpy as np
import polars as pl
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import demur
from demur import demo

QUARTERS = {"top_left": (0, 0), "top_right": (0, 4), "bottom_left": (4, 0), "bottom_right": (4, 4)}
HELD_OUT_ROWS = 300
# A bound on errors would make the model decline every row with a broken quarter, as it covers none.
SET_COVERAGE = 0.9


def choose_examples(model: demur.Model, instances: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """The first is answered and the second abstains; `demur demo` prints those two."""
    answers = model.predict(instances).predictions
    ranked = sorted(range(len(instances)), key=lambda row: answers[row].vacuity)
    clear = instances[ranked[len(ranked) // 4]]
    trusted = (row for row in ranked[::-1] if all(s.trust == 1 for s in answers[row].sources.values()))
    torn = next(row for row in trusted if answers[row].abstain and max(answers[row].probability) < 0.7)
    noise = np.random.default_rng(0).integers(0, 100, (len(QUARTERS), 16)).tolist()
    examples = {
        "A clear digit": clear,
        "An ambiguous digit": instances[torn],
        "One quarter is broken": clear | {"top_right": noise[0]},
        "The lower half is missing": clear | {"bottom_left": None, "bottom_right": None},
        "Noise everywhere": dict(zip(QUARTERS, noise, strict=True)),
    }
    return [{"title": title, "instance": instance} for title, instance in examples.items()]


def main() -> None:
    digits = load_digits()
    table = pl.DataFrame(digits.data.astype(int), digits.feature_names).with_columns(digit=digits.target)
    views = {
        name: [f"pixel_{top + row}_{left + column}" for row in range(4) for column in range(4)]
        for name, (top, left) in QUARTERS.items()
    }
    kept, held = train_test_split(
        np.arange(len(digits.target)), test_size=HELD_OUT_ROWS, stratify=digits.target, random_state=0
    )
    result = demur.train(
        table[kept], label="digit", views=views, set_coverage=SET_COVERAGE, output=demo.MODEL
    )
    print(result)
    rows = table[held].to_dicts()
    instances = [{name: [row[pixel] for pixel in pixels] for name, pixels in views.items()} for row in rows]
    for path, items in ((demo.EXAMPLES, choose_examples(result.model, instances)), (demo.TRAFFIC, instances)):
        lines = ",\n".join(json.dumps(item, separators=(",", ":")) for item in items)
        path.write_text(f"[\n{lines}\n]\n")
    demo.LABELS.write_text(json.dumps(digits.target[held].astype(str).tolist(), separators=(",", ":")) + "\n")


if __name__ == "__main__":
    main()
