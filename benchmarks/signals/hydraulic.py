"""The hydraulic rig's worked example, with its 17 sensors as tables and as signals."""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np

import demur
from benchmarks.markdown import print_table
from benchmarks.signals.accuracy import scored

TARGETS = {"y_pump_leak": "Pump leak", "y_valve": "Valve", "y_accumulator": "Accumulator"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    rig = dict(np.load(parser.parse_args().data / "hydraulic.npz"))
    sensors = {name: readings for name, readings in rig.items() if not name.startswith("y_")}
    stretch = np.cumsum(np.diff(rig["y_pump_leak"], prepend=0) != 0)
    rows = []
    for target, title in TARGETS.items():
        columns = sensors | {"label": rig[target], "stretch": stretch}
        train, test = (
            {name: each[side] for name, each in columns.items()}
            for side in (stretch % 4 != 1, stretch % 4 == 1)
        )
        for kind, signals in (("tables", {}), ("signals", {name: name for name in sensors})):
            with tempfile.TemporaryDirectory() as folder:
                started, output = time.process_time(), Path(folder, "rig.onnx")
                model = demur.train(
                    train, label="label", group="stretch", signals=signals, output=output, quiet=True
                ).model
            seconds, sound = time.process_time() - started, scored(model, test)
            failed = scored(model, test | {"FS1": 0.7 * test["FS1"]})
            cells = [
                " / ".join(f"{100 * each[figure]:.1f}" for figure in ("right", "answered", "wrong"))
                for each in (sound, failed)
            ]
            rows.append([f"{title}, as {kind}", *cells, f"{failed['FS1']:.2f}", f"{seconds:.0f}"])
    print_table(
        ["Accuracy / answered / wrong answers", "Healthy", "`FS1` 30% low", "Its trust", "Training, s"], rows
    )


if __name__ == "__main__":
    main()
