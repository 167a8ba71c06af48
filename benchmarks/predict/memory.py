"""Peak memory of `demur predict` at ten thousand rows and at a million.

python -m benchmarks.predict.memory
"""

import argparse
import multiprocessing
import os
import subprocess
import sys
import tempfile
from pathlib import Path

SIZES = (10_000, 1_000_000)
ROUTES = (
    ("csv", "jsonl"),
    ("csv", "csv"),
    ("csv", "parquet"),
    ("parquet", "parquet"),
    ("jsonl", "jsonl"),
    ("npz", "csv"),
)
MODEL = Path(__file__).parents[2] / "tests/fixtures/format-1/robust.onnx"


def write_tables(folder):
    import numpy as np
    import polars as pl

    from tests.support.pumps import pump_table

    for rows in SIZES:
        table = pump_table(rows).with_columns(run=pl.format("run-{}", pl.int_range(rows)))
        table.write_csv(folder / f"{rows}.csv")
        # One row group, as pandas writes up to a million rows, is the hardest to stream.
        table.write_parquet(folder / f"{rows}.parquet", row_group_size=rows)
        table.write_ndjson(folder / f"{rows}.jsonl")
        np.savez(folder / f"{rows}.npz", **{column.name: np.array(column.to_list()) for column in table})


def measure(model, data, output):
    """Peak resident memory in MB, and CPU seconds."""
    command = [sys.executable, "-m", "demur", "predict", model, data, "--keep", "run", "-o", output]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        notes = process.stderr.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status or f"of {int(data.stem):,} rows" not in notes:
        raise SystemExit(notes)
    output.unlink()
    return usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6, usage.ru_utime + usage.ru_stime


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", type=Path, default=MODEL, help="a model of tests/support/pumps.py")
    model = parser.parse_args().model
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        # A child's peak starts from its parent's, so this process never holds a table.
        writer = multiprocessing.get_context("spawn").Process(target=write_tables, args=(folder,))
        writer.start()
        writer.join()
        print("| From | To | 10,000 rows | 1,000,000 rows | Ratio | CPU time for a million |")
        print("|---|---|---|---|---|---|")
        for source, target in ROUTES:
            (small, _), (large, seconds) = (
                measure(model, folder / f"{rows}.{source}", folder / f"out.{target}") for rows in SIZES
            )
            figures = f"{small:.0f} MB | {large:.0f} MB | {large / small:.2f} | {seconds:.0f} s"
            print(f"| `.{source}` | `.{target}` | {figures} |", flush=True)


if __name__ == "__main__":
    main()
