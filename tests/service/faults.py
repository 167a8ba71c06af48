"""The command line, with a runtime that is slow, and that stalls or fails when a test says so.

Only a GPU fails like this of its own accord. All else is the real service, and so is a model
that hasn't two views.
"""

import os
import struct
import time
from pathlib import Path

from demur.cli import main
from demur_model.row_runner import RowRunner
from demur_service.engine.batching import QUICK_SECONDS
from demur_service.process import worker
from tests.support.programs import ROOT
from tests.support.server import wait_for

POISON = 666666


class Faults:
    def __init__(self, folder):
        self.folder = folder
        path = os.pathsep.join([str(ROOT), os.environ.get("PYTHONPATH", "")])
        self.env = {"FAULTS": str(folder), "PYTHONPATH": path}

    def stall(self, start_request):
        """Hold the model in the run that `start_request` causes, until `release`."""
        (self.folder / "stall").touch()
        started = start_request()
        wait_for((self.folder / "stalled").exists)
        return started

    def release(self):
        (self.folder / "stall").unlink(missing_ok=True)

    def lose_device(self):
        (self.folder / "lost").touch()

    def find_device(self):
        (self.folder / "lost").unlink()

    def batches(self):
        """The first cell of each row, for each run so far."""
        return [list(map(float, line.split())) for line in (self.folder / "runs").read_text().splitlines()]

    def apply_to(self, run):
        def faulty_run(runner, blocks, rows):
            if len(blocks[0]) != 3:
                return run(runner, blocks, rows)
            cells = [row[0] for left, _right, _present in blocks for row in struct.iter_unpack("3f", left)]
            with (self.folder / "runs").open("a") as runs:
                print(*cells, file=runs)
            time.sleep(QUICK_SECONDS * 1.1)
            while (self.folder / "stall").exists():
                (self.folder / "stalled").touch()
                time.sleep(0.01)
            if (self.folder / "lost").exists():
                raise RuntimeError("CUDA failure 719: unspecified launch failure")
            if POISON in cells:
                raise RuntimeError(f"index {POISON} is out of range")
            return run(runner, blocks, rows)

        return faulty_run


if __name__ in ("__main__", "__mp_main__"):  # the second is a worker
    RowRunner.run = Faults(Path(os.environ["FAULTS"])).apply_to(RowRunner.run)
    worker.IDLE_SECONDS = float(os.environ.get("IDLE_SECONDS", worker.IDLE_SECONDS))
if __name__ == "__main__":
    main()
