"""Benchmarks of wrapping. README.md has the results."""

from pathlib import Path

import pandas as pd


def read(path: Path) -> pd.DataFrame:
    """Shuffled, without repeated rows, and with words as LightGBM takes them."""
    table = pd.read_parquet(path).drop_duplicates().sample(frac=1, random_state=0)
    words = without_label(table).select_dtypes(exclude=["number", "bool"])
    return table.astype(dict.fromkeys(words, "category")).reset_index(drop=True)


def without_label(table: pd.DataFrame) -> pd.DataFrame:
    return table.drop(columns="label")
