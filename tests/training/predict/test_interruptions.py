"""A full disk or a signal ends `predict` plainly, and leaves no part of a file."""

import resource
import signal
import subprocess
import time
from pathlib import Path

import polars as pl
import pytest

from tests.support.commands import DEMUR, run_demur
from tests.support.pumps import pump_table


@pytest.fixture
def rows(tmp_path):
    pump_table(3000).write_parquet(tmp_path / "in.parquet")
    return tmp_path / "in.parquet"


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
def test_a_file_that_finds_no_room_is_named(pump_model, rows, suffix):
    output = rows.with_name(f"out.{suffix}")

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))

    done = run_demur("predict", pump_model, rows, "-o", output, preexec_fn=limit)
    assert done.returncode == 2
    assert done.stderr.startswith(f"Error: {output} can't be written: File too large")
    assert list(rows.parent.iterdir()) == [rows]


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_full_stdout_is_named(pump_model, rows):
    with Path("/dev/full").open("wb") as full:
        done = subprocess.run(
            [*DEMUR, "predict", pump_model, rows], stdout=full, stderr=subprocess.PIPE, text=True
        )
    assert (done.returncode, done.stderr) == (
        2,
        "Error: The output can't be written: No space left on device.\n",
    )


def test_sigterm_leaves_no_draft(pump_model, rows):
    pl.concat([pl.read_parquet(rows)] * 100).write_parquet(rows)
    with subprocess.Popen(
        [*DEMUR, "predict", pump_model, rows, "-o", rows.with_name("out.parquet")]
    ) as command:
        while command.poll() is None and not any(
            draft.stat().st_size for draft in rows.parent.glob(".*.part")
        ):
            time.sleep(0.01)
        command.terminate()
    assert command.returncode == -signal.SIGTERM
    assert list(rows.parent.iterdir()) == [rows]
