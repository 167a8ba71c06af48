"""Wrap default LightGBM, and compare its drivers with SHAP's values."""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import shap
from lightgbm import LGBMClassifier

import demur
from benchmarks.markdown import print_table

EXPLAINED = 100


def agreement(found: np.ndarray, truth: np.ndarray) -> list[float]:
    """Is the first among the truth's first three; how many of the first three are; have they its sign?"""
    ours, theirs = (np.argsort(-abs(each), kind="stable")[:, :3] for each in (found, truth))
    shared = (ours[:, :, None] == theirs[:, None]).any(2)
    same_sign = np.take_along_axis(np.sign(found) == np.sign(truth), ours, 1)
    return [(ours[:, 0] == theirs[:, 0]).mean(), shared[:, 0].mean(), shared.mean(), same_sign.mean()]


def measure(path: Path) -> list[str]:
    table = pd.read_parquet(path).sample(frac=1, random_state=0)
    cells, labels = table.drop(columns="label"), table["label"]
    # SHAP's interventional form can't read LightGBM's categories, so both get their codes.
    words = cells.select_dtypes(exclude="number")
    cells = cells.assign(**{name: pd.factorize(words[name])[0] for name in words}).astype(float)
    half, rows = len(table) // 2, cells[-EXPLAINED:]
    bare = LGBMClassifier(n_jobs=1, verbose=-1).fit(cells[:half], labels[:half])
    with tempfile.TemporaryDirectory() as folder:
        given = cells.assign(label=labels)[half:-EXPLAINED]
        model = demur.wrap(bare, given, label="label", output=Path(folder, "m.onnx"), quiet=True).model
    started = time.process_time()
    answers = model.predict(rows, explain=True).predictions
    seconds = (time.process_time() - started) / EXPLAINED
    effects = [{driver.column: driver.effect for driver in each.explanation.drivers} for each in answers]
    ours = pd.DataFrame(effects, columns=cells.columns).fillna(0).to_numpy()
    towards = np.where(bare.predict(rows) == bare.classes_[1], 1, -1)[:, None]
    default = towards * shap.TreeExplainer(bare)(rows).values
    of_probability = towards * shap.TreeExplainer(bare, cells[:100], model_output="probability")(rows).values
    pairs = zip(agreement(ours, default), agreement(of_probability, default), strict=True)
    return [
        f"{path.stem} ({cells.shape[1]})",
        *(f"{a:.0%} / {b:.0%}" for a, b in pairs),
        f"{1000 * seconds:.0f}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", type=Path, nargs="+", help="Parquet files with two classes in `label`")
    titles = ["Same first", "First among its three", "Three shared", "Same sign", "CPU ms a row"]
    print_table(["Drivers / SHAP of the probability", *titles], map(measure, parser.parse_args().tables))


if __name__ == "__main__":
    main()
