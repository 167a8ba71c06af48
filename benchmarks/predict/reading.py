"""CPU time to read a table for training, with every check and warning, as it grows longer and wider.

python -m benchmarks.predict.reading
"""

import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

from demur_training.data.loading import load_training
from demur_training.data.selection import Selection
from demur_training.reporter import Reporter

SHAPES = ((10_000, 50), (100_000, 50), (1_000, 5_000))
FORMATS = {
    "`.npz`": (".npz", lambda table, path: np.savez(path, x=table[:, :-1], label=table["label"].to_list())),
    "Parquet": (".parquet", pl.DataFrame.write_parquet),
    "CSV": (".csv", pl.DataFrame.write_csv),
    "CSV, decimal commas": (
        ".csv",
        lambda table, path: table.write_csv(path, separator=";", decimal_comma=True),
    ),
    "JSON Lines": (".jsonl", pl.DataFrame.write_ndjson),
}


def seconds_to_read(rows, columns, suffix, write):
    random = np.random.default_rng(0)
    table = pl.from_numpy(random.normal(size=(rows, columns)).round(4), orient="row")
    table = table.with_columns(label=random.choice(["a", "b"], rows))
    with tempfile.TemporaryDirectory() as folder:
        write(table, path := Path(folder) / f"table{suffix}")
        start = time.process_time()
        load_training(path, Selection("label"), reporter=Reporter(quiet=True))
        return time.process_time() - start


def main():
    print("| Rows × columns | " + " | ".join(f"{rows:,} × {columns:,}" for rows, columns in SHAPES) + " |")
    print("|---" * (len(SHAPES) + 1) + "|")
    for name, (suffix, write) in FORMATS.items():
        times = (f"{seconds_to_read(*shape, suffix, write):.1f} s" for shape in SHAPES)
        print(f"| {name} | {' | '.join(times)} |", flush=True)


if __name__ == "__main__":
    main()
