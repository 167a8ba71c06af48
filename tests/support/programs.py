"""Outside programs that some tests drive."""

import os
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def require_program(name):
    """The program's path. Without it the test is skipped, but in CI it fails."""
    folders = [str(ROOT / ".tools" / "bin"), os.environ["PATH"], "/usr/sbin"]
    if path := shutil.which(name, path=os.pathsep.join(folders)):
        return path
    reason = f"{name} isn't installed; .ci/install-tools installs it"
    if os.environ.get("CI") == "true":
        pytest.fail(reason)
    pytest.skip(reason)
