import re
import tomllib

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.deploy.tools import DEPLOY
from tests.support.programs import ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
NEEDS = {
    "build": (PROJECT["build-system"]["requires"], "x86_64"),
    "cpu": (PROJECT["project"]["dependencies"], "aarch64"),
    "gpu": (
        PROJECT["project"]["dependencies"] + PROJECT["project"]["optional-dependencies"]["gpu"],
        "x86_64",
    ),
}


@pytest.mark.parametrize("lock", NEEDS)
def test_the_lock_pins_what_the_project_needs_and_holds_nothing_but_pins(lock):
    lines = re.findall(r"^[^#].*", (DEPLOY / "image" / f"{lock}.txt").read_text(), re.MULTILINE)
    assert all(re.fullmatch(r"[\w-]+==[\w.]+", line) for line in lines)
    pins = dict(line.split("==") for line in lines)
    assert "torch" not in pins
    needs, machine = NEEDS[lock]
    for need in map(Requirement, needs):
        if not need.marker or need.marker.evaluate({"sys_platform": "linux", "platform_machine": machine}):
            pin = pins.get(canonicalize_name(need.name))
            assert pin and pin in need.specifier, f"{need} isn't met; run deploy/image/lock"
