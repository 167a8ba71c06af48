"""Running outside programs."""

import os
import subprocess
from contextlib import contextmanager

import yaml

from tests.support.programs import ROOT, require_program

DEPLOY = ROOT / "deploy"


def run(program, *arguments, variables=None, stdin=None, check=True):
    """Settings in the caller's environment, such as a proxy or a cluster, stay out of it."""
    done = subprocess.run(
        [require_program(program), *map(str, arguments)],
        cwd=ROOT,
        env={"PATH": os.environ["PATH"], **(variables or {})},
        input=stdin,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0 or not check, done.stdout + done.stderr
    return done


@contextmanager
def running(program, *arguments, folder):
    """The program's log is printed at the end, where pytest shows it after a failure."""
    command = [require_program(program), *map(str, arguments)]
    log = folder / f"{program}.log"
    with log.open("w") as output:
        process = subprocess.Popen(command, cwd=folder, env={}, stdout=output, stderr=output)
    try:
        yield process
    finally:
        process.kill()
        process.wait()
        print(log.read_text()[-3000:])


def read_yaml(path):
    return yaml.safe_load(path.read_text())


def alert_rules():
    groups = read_yaml(DEPLOY / "prometheus" / "rules.yml")["groups"]
    return {rule["alert"]: rule for group in groups for rule in group["rules"] if "alert" in rule}
