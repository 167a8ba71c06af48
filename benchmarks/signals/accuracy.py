"""Demur's defaults on the sets that `minirocket` wrote, and the ways in which a bearing's sensor fails."""

import argparse
import json
from pathlib import Path

import numpy as np

import demur
from benchmarks.markdown import print_table
from benchmarks.signals import SENSORS
from benchmarks.training.cost import train

SAMPLES_A_SECOND, MAINS = 12_000, 50


def trained(work: Path, name: str, seed: int) -> tuple[demur.Model, list[float]]:
    """The model, and the seconds and megabytes that `demur train` took."""
    path = work / f"{name}-{seed}.onnx"
    if not (cost := path.with_suffix(".json")).exists():
        views = SENSORS if name == "bearings" else ["readings"]
        options = [f"--signal={view}={view}" for view in views] + ["--group=load"] * (name == "bearings")
        cost.write_text(
            json.dumps(train(work / f"{name}-train.npz", *options, f"--seed={seed}", output=path))
        )
    return demur.load(path), json.loads(cost.read_text())


def scored(model: demur.Model, test: dict) -> dict[str, float]:
    views = [view.name for view in model.manifest.views]
    said = model.predict([{view: test[view][row] for view in views} for row in range(len(test["label"]))])
    table = said.to_pandas()
    right, answered = table.label == test["label"].astype(str), ~table.abstain
    trust = {view: table[f"trust_{view}"].mean() for view in views}
    return {"right": right.mean(), "answered": answered.mean(), "wrong": (answered & ~right).mean(), **trust}


def failures(windows: np.ndarray) -> dict[str, np.ndarray]:
    length, spread = windows.shape[1], windows.std(1, keepdims=True)
    places, random = np.arange(length), np.random.default_rng(0)
    start = random.integers(length // 2, size=(len(windows), 1))
    phase = 2 * np.pi * (MAINS * places / SAMPLES_A_SECOND + random.random((len(windows), 1)))
    gone = (places >= start) & (places < start + length // 2)
    return {
        "Sound": windows,
        "Missing": np.full_like(windows, np.nan),
        "A flat line": np.zeros_like(windows),
        "Clipped at one standard deviation": windows.clip(-spread, spread),
        "Half of the window lost": np.where(gone, np.nan, windows),
        "Half of the window at zero": np.where(gone, 0, windows),
        "Mains hum, as strong as the signal": windows + 2**0.5 * spread * np.sin(phase),
        "Gain × 3": windows * 3,
        "Gain ÷ 3": windows / 3,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", type=Path, default=Path("build/signals"))
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    figures, costs = {}, []
    for name, theirs in json.loads((options.work / "minirocket.json").read_text()).items():
        test, runs = dict(np.load(options.work / f"{name}-test.npz")), []
        for seed in range(options.seeds):
            model, cost = trained(options.work, name, seed)
            own = scored(model, test)
            runs.append([np.mean(theirs), own["right"], own["answered"], own["wrong"]])
            costs.append(cost)
        figures[name] = np.mean(runs, 0)
    figures["Mean"] = np.mean(list(figures.values()), 0)
    rows = [
        [name, *(f"{100 * share:.1f}" for share in (theirs, right, answered, wrong / answered))]
        for name, (theirs, right, answered, wrong) in figures.items()
    ]
    print_table(["", "MiniRocket", "Demur", "Demur answers", "Wrong among those"], rows)
    print("Training took at most {:.0f} s and {:,.0f} MB.".format(*np.max(costs, 0)))
    if "bearings" in figures:
        print_failures(
            trained(options.work, "bearings", 0)[0], dict(np.load(options.work / "bearings-test.npz"))
        )


def print_failures(model: demur.Model, test: dict) -> None:
    cells: dict[str, list[str]] = {}
    for sensor in SENSORS:
        for failure, windows in failures(test[sensor]).items():
            own = scored(model, test | {sensor: windows})
            shares = (f"{100 * own[figure]:.1f}" for figure in ("right", "answered", "wrong"))
            cells.setdefault(failure, []).append(" / ".join([f"{own[sensor]:.2f}", *shares]))
    header = ["Its trust / accuracy / answered / wrong answers", *(f"`{sensor}` fails" for sensor in SENSORS)]
    print_table(header, [[failure, *each] for failure, each in cells.items()])


if __name__ == "__main__":
    main()
