"""Run each method on each split of every Parquet file in a folder, and print the tables. It resumes."""

import argparse
import itertools
import json
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.markdown import print_table
from benchmarks.tables.methods import ABLATIONS, METHODS, THREE_VIEWS, split

STUDIES = {"baselines": METHODS, "ablation": METHODS | ABLATIONS, "views": THREE_VIEWS}
# A set's AURC counts as level with CatBoost's within this.
LEVEL = 0.0015
FAULTS = {
    "": "Whole",
    "missing ": "A view missing",
    "blank ": "30% of cells blank",
    "broken ": "A view broken",
    "shuffled ": "A view shuffled",
}


def measure(
    path: Path, seed: int, name: str, method: object, rows: float, results: Path
) -> dict[str, object]:
    stored = results / f"{path.stem}-{rows}-{seed}-{name}.json"
    if not stored.exists():
        started = time.process_time()
        figures = {key: float(value) for key, value in method(*split(path, seed, rows), seed).items()}
        stored.write_text(json.dumps(figures | {"seconds": time.process_time() - started}))
        print(stored.stem, stored.read_text(), file=sys.stderr)
    return {"set": path.stem, "method": name, **json.loads(stored.read_text())}


def per_cent(*shares: float, places: int = 1) -> str:
    return " / ".join(f"{100 * share:.{places}f}" for share in shares)


def print_sets(means: pd.DataFrame) -> None:
    rows = [
        [
            name,
            *(f"{per_cent(own.error[m])} / {per_cent(own.aurc[m], places=2)}" for m in METHODS),
            per_cent(own.answered["Demur"]),
            per_cent(own["wrong answers"]["Demur"] / own.answered["Demur"]),
            per_cent(1 - own["noise answered"]["Demur"]),
        ]
        for name in means.index.unique("set")
        for own in [means.loc[name]]
    ]
    print_table(["Error / AURC", *METHODS, "Demur answers", "Wrong among those", "Abstains at σ = 10"], rows)


def print_ratios(means: pd.DataFrame) -> None:
    error, aurc = means.error.unstack(), means.aurc.unstack()
    aurc["Demur, ranked by probability"] = means["aurc by probability"].unstack()["Demur"]
    error["Demur, ranked by probability"] = error["Demur"]
    rows = []
    for method in aurc.columns.drop("CatBoost"):
        errors, areas = error[method] / error["CatBoost"], aurc[method] / aurc["CatBoost"]
        behind = areas[aurc[method] - aurc["CatBoost"] > LEVEL]
        worst = f"{behind.max():.2f} ({behind.idxmax()})" if len(behind) else "none behind"
        rows.append([method, *(f"{np.exp(np.log(each).mean()):.2f}" for each in (areas, errors)), worst])
    print_table(["As a multiple of CatBoost's", "AURC", "Error", "The worst set's AURC"], rows)


def print_views(views: pd.DataFrame) -> None:
    figures = ("answered", "wrong answers", "calibration error")
    rows = [
        [name, *(per_cent(*(own[f"{fault}{figure}"] for figure in figures)) for fault in FAULTS)]
        for name, own in views.iterrows()
    ]
    print_table(["Answered / answered wrongly / calibration error", *FAULTS.values()], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="a folder of tables with the column `label`")
    parser.add_argument("--study", choices=STUDIES, default="baselines")
    parser.add_argument("--splits", type=int, default=5)
    parser.add_argument("--rows", type=int, default=0.7, help="to train on; by default 70%% of each table")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--results", type=Path, default=Path("build/tables"))
    options = parser.parse_args()
    options.results.mkdir(parents=True, exist_ok=True)
    seeds = range(options.first_seed, options.first_seed + options.splits)
    runs = itertools.product(seeds, sorted(options.data.glob("*.parquet")), STUDIES[options.study].items())
    records = [measure(path, seed, *method, options.rows, options.results) for seed, path, method in runs]
    means = pd.DataFrame(records).groupby(["set", "method"]).mean()
    if options.study == "views":
        print_views(means.xs("three views", level="method"))
    else:
        print_ratios(means)
        print_sets(means)


if __name__ == "__main__":
    main()
