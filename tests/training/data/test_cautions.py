"""The overview and the warnings before training."""

import re

import numpy as np
import polars as pl
import pytest

from tests.support.pumps import pump_table
from tests.support.tables import read

PUMPS = pump_table()
ROW = np.arange(len(PUMPS))
SHUFFLED = np.random.default_rng(0).permutation(ROW)
CODES = PUMPS["state"].rank("dense").to_numpy()


def with_column(name, cells, **selection):
    return read(PUMPS.with_columns(pl.Series(name, cells)), "state", **selection)


def test_the_overview_shows_what_was_understood():
    said = read(PUMPS, "state", views={"[b]process": ["temp", "line", "running"]}).said
    assert "300 rows, 3 classes: leak (100), ok (100), worn (100)" in said
    assert re.search(
        r"\[b\]process +1 number: temp +0\s+1 category: line \(3 values\)\s+1 boolean: running", said
    )


@pytest.mark.parametrize("seed", range(4))
def test_a_sound_table_gets_no_warning_even_when_sorted_by_class(seed):
    table = pump_table(40 * 3**seed, seed)
    assert "Warning" not in read(table, "state").said + read(table.sort("state"), "state").said


@pytest.mark.parametrize(
    ("name", "cells", "warning", "is_used"),
    [
        ("n", 1000 + ROW, "looks like an id", True),
        ("n", SHUFFLED, "looks like an id", True),
        ("SampleID", 977 * SHUFFLED, "looks like an id", True),
        ("run", [f"R-{row}" for row in ROW], "looks like an id", False),
        ("t", 1_700_000_000 + 60 * ROW, "looks like a timestamp", True),
        ("day", 45352 + ROW // 10, "looks like a timestamp", True),
        ("t", [f"{row % 24}:05:00" for row in ROW], "looks like a timestamp", False),
        ("code", CODES, "gives the label away", True),
        ("action", [f"do {code}" for code in CODES], "gives the label away", True),
        ("score", CODES + SHUFFLED / 1000, "gives the label away", True),
        ("rig", ROW // 30, "seems to tie rows together", True),
        ("patient", SHUFFLED // 5, "seems to tie rows together", True),
    ],
)
def test_a_suspect_column_gets_its_warning(name, cells, warning, is_used):
    found = with_column(name, cells)
    assert f"The column '{name}' {warning}" in found.said
    assert found.said.count("Warning") == 1
    assert (name in found.columns) == is_used


def test_an_id_that_is_asked_for_stays():
    found = with_column("run", [f"R-{row}" for row in ROW], views={"a": ["run", "temp"]})
    assert "looks like an id" in found.said
    assert found["run"][:2] == ["R-0", "R-1"]


def test_other_targets_are_pointed_out():
    table = PUMPS.rename({"state": "y_state", "line": "y_line"})
    assert "'y_line' looks like another label" in read(table, "y_state").said


def test_rows_in_runs_or_drifting_suggest_a_split():
    runs = PUMPS.sort(pl.int_range(pl.len()).over("state") // 10, "state")
    walk = np.random.default_rng(0).normal(size=(len(PUMPS), 3)).cumsum(0)
    drifting = pl.from_numpy(walk).with_columns(PUMPS["state"])
    for table in (runs, drifting):
        assert "give --time or --group" in read(table, "state").said
        assert "give --time or --group" not in read(table, "state", time="rows").said
