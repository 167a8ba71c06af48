"""Running `demur` inside the test's own process, which spares seconds of imports."""

import io
import os
import re
import shlex
import subprocess
import sys
from contextlib import chdir, redirect_stderr, redirect_stdout
from pathlib import Path
from unittest.mock import patch

import pytest

from demur.cli import main

# A line, or a continued one, that needs nothing of a shell but its quoting and its variables.
_PLAIN_COMMAND = re.compile(r"^demur ((?:\\\n|[^\n|&;<>()`])*)$", re.MULTILINE)


def call_demur(*arguments, cwd="."):
    """Returns what `run_demur` does."""
    argv = ["demur", *map(str, arguments)]
    stdout, stderr = (io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in range(2))
    with (
        chdir(cwd),
        patch("sys.argv", argv),
        patch.dict(os.environ),
        redirect_stdout(stdout),
        redirect_stderr(stderr),
        pytest.raises(SystemExit) as ended,
    ):
        main()
    said = (stream.buffer.getvalue().decode() for stream in (stdout, stderr))
    return subprocess.CompletedProcess(argv, ended.value.code, *said)


def run_script(script, cwd):
    """A shell script, each step of which must succeed. Its plain `demur` commands run in this process."""
    for index, part in enumerate(_PLAIN_COMMAND.split(script)):
        if index % 2:
            words = shlex.split(os.path.expandvars(part.replace("\\\n", "")), comments=True)
            done = call_demur(*words, cwd=cwd)
            assert done.returncode == 0, done.stderr
        elif part.strip():
            run_in_bash(part, cwd)


def run_in_bash(script, cwd):
    # curl exits 0 on a refusal, unless it is told otherwise.
    script = f'curl() {{ command curl --fail-with-body "$@"; }}\n{script}'
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run(
        ["bash", "-eo", "pipefail", "-c", script], cwd=cwd, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
