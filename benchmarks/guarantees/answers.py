"""The share of rows answered at a certified error, beside ten lines of CatBoost. It resumes.

python -m benchmarks.guarantees.answers --data FOLDER [--data FOLDER] [--draws 20]
"""

import argparse
import itertools
import json
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
from scipy.stats import binom

import demur
from benchmarks.markdown import print_table
from benchmarks.tables.methods import fitted_catboost
from demur_training.data.loading import load_labelled
from demur_training.reporter import Reporter

SIZES, MOST_FITTED, FEWEST_TESTED, LEVEL = (200, 500, 2000), 1500, 400, 0.05
# Each bound is CatBoost's error on this share of its surest rows, or else the least that is tried.
BOUNDS = ((0.9, 0.02), (0.6, 0.01))


def fixed_sequence(scores, wrong, bound, first_errors):
    """The rival: 50 thresholds, from the strictest that could pass with so many errors until one fails."""
    thresholds = np.quantile(scores, np.linspace(0, 1, 50, endpoint=False))[::-1]
    answered = scores >= thresholds[:, None]
    rows, chosen = answered.sum(1), np.inf
    passes = binom.cdf((answered & wrong).sum(1), rows, bound) <= LEVEL
    for errors in first_errors:
        if (could_pass := binom.cdf(errors, rows, bound) <= LEVEL).any():
            for index in itertools.takewhile(passes.__getitem__, range(could_pass.argmax(), 50)):
                chosen = thresholds[index]
            break
    return chosen


def running_error(scores, wrong):
    return wrong[np.argsort(-scores, kind="stable")].cumsum() / np.arange(1, len(wrong) + 1)


def measure(path, folder, draws, seed):
    table = pd.read_parquet(path).sample(frac=1, random_state=seed)
    fitted = min(MOST_FITTED, len(table) - max(SIZES) - FEWEST_TESTED)
    fit, pool = table.iloc[:fitted], table.iloc[fitted:]
    probabilities = fitted_catboost(fit, seed)(pool)
    scores, wrong = (
        probabilities.to_numpy().max(1),
        probabilities.idxmax(axis=1).to_numpy() != pool["label"].to_numpy(),
    )
    model = demur.train(fit, label="label", seed=seed, output=folder / "model.onnx", quiet=True).model
    rows, frame = load_labelled(pool, model.manifest, reporter=Reporter(quiet=True)), pl.from_pandas(pool)
    said = model.run(rows.tensors(np.arange(len(rows))))
    is_wrong = said["label_index"] != rows.labels
    curve = running_error(said["probability"].max(1), is_wrong)

    def certified(drawn, tested, bound):
        try:
            demur.calibrate(
                folder / "model.onnx",
                frame[drawn],
                max_error=bound,
                output=folder / "certified.onnx",
                quiet=True,
            )
        except demur.CertificationError:
            return np.zeros(len(tested), bool)
        return ~demur.load(folder / "certified.onnx", threads=1).run(rows.tensors(tested))["abstain"]

    for (share, least), size in itertools.product(BOUNDS, SIZES):
        bound = max(least, round(float(running_error(scores, wrong)[int(share * len(pool))]), 3))
        (planned,) = demur.plan(model, rows=[size], max_error=[bound]).plans
        ceiling = (np.flatnonzero(curve <= bound).max(initial=-1) + 1) / len(pool)
        for draw in range(draws):
            drawn, tested = np.split(np.random.default_rng(draw).permutation(len(pool)), [size])
            tested = tested[:2000]
            answered = certified(drawn, tested, bound)
            rival, patient = (
                scores[tested] >= fixed_sequence(scores[drawn], wrong[drawn], bound, errors)
                for errors in ([2], [2, 1, 0])
            )
            figures = {
                "Demur": answered,
                "rival": rival,
                "patient": patient,
                "wrong": answered & is_wrong[tested],
            }
            case = {
                "table": path.stem,
                "bound": bound,
                "size": size,
                "plan": planned.answered,
                "ceiling": ceiling,
            }
            yield case | {"share": share} | {name: float(flags.mean()) for name, flags in figures.items()}


def line(name, runs):
    mean = runs.mean(numeric_only=True)
    cases = runs.groupby(["table", "share", "size"]).mean(numeric_only=True)
    return [
        name,
        *(f"{mean[each]:.1%}" for each in ("Demur", "rival", "patient", "ceiling")),
        *(f"{mean.Demur / mean[each]:.2f}" if mean[each] else "–" for each in ("rival", "patient")),
        f"{(runs.wrong / runs.bound).sum() / runs.Demur.sum():.2f}" if mean.Demur else "–",
        f"{100 * (cases.plan - cases.Demur).abs().mean():.1f}",
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, action="append", required=True, help="tables with a `label`")
    parser.add_argument("--draws", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--results", type=Path, default=Path("build/answers"))
    options, records = parser.parse_args(), []
    for folder in options.data:
        for path in sorted(folder.glob("*.parquet")):
            (own := options.results / f"{path.stem}-{options.seed}").mkdir(parents=True, exist_ok=True)
            if not (stored := own / "runs.json").exists():
                stored.write_text(json.dumps(list(measure(path, own, options.draws, options.seed))))
            records += [run | {"folder": folder.name} for run in json.loads(stored.read_text())]
    runs = pd.DataFrame(records)
    header = [
        "Demur",
        "Rival",
        "Patient rival",
        "Ceiling",
        "÷ rival",
        "÷ patient",
        "Error ÷ bound",
        "Plan is off by",
    ]
    parts = [
        ("All", runs),
        *runs.groupby("folder"),
        *((f"{size:,} labels", own) for size, own in runs.groupby("size")),
    ]
    print_table(["Answered", *header], itertools.starmap(line, parts))
    tables = (
        (f"{name} ({', '.join(f'{each:g}' for each in own.bound.unique())})", own)
        for name, own in runs.groupby("table", sort=False)
    )
    print_table(["Table (bounds)", *header], itertools.starmap(line, tables))


if __name__ == "__main__":
    main()
