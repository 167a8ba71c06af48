"""Every block of the manual whose fence ends in `test` runs, a page at a time."""

import re
import shutil
from contextlib import chdir

import pytest

from demur_training.fit.recipes import RECIPES
from tests.support.in_process import run_in_bash, run_script
from tests.support.programs import ROOT
from tests.support.pumps import pump_table
from tests.support.server import Server

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
CERTIFIED = ROOT / "tests" / "fixtures" / "format-3" / "certified.onnx"
EXAMPLE = re.compile(r"^```(sh|python) test\n(.*?)^```", re.MULTILINE | re.DOTALL)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(
        CERTIFIED, "--name", "pump", "--store", tmp_path_factory.mktemp("store") / "pump.db"
    ) as running:
        yield running


@pytest.mark.parametrize(
    "page", [p for p in PAGES if EXAMPLE.search(p.read_text())], ids=lambda page: page.name
)
def test_examples_run(page, server, tmp_path, quick_fits):
    shutil.copy(CERTIFIED, tmp_path / "pump.onnx")
    pump_table(600, seed=7).write_csv(tmp_path / "pumps.csv")
    pump_table(600, seed=101).write_csv(tmp_path / "calibration.csv")
    pump_table(600, seed=102).write_csv(tmp_path / "test.csv")
    pump_table(5, seed=103).drop("state").with_row_index("run").write_csv(tmp_path / "new.csv")
    blocks = EXAMPLE.findall(page.read_text().replace("localhost:8000", f"127.0.0.1:{server.port}"))
    shell, python = ("".join(code for kind, code in blocks if kind == own) for own in ("sh", "python"))
    # The first page runs just as a newcomer has it.
    (run_in_bash if page.name == "quick-start.md" else run_script)(shell, tmp_path)
    with chdir(tmp_path):
        exec(compile(python, page.name, "exec"), {})


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {"", *(re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings)}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_every_training_setting_is_documented():
    manual = "".join(page.read_text() for page in PAGES)
    names = {name for recipe in RECIPES.values() for name in recipe.settings_type.model_fields}
    assert {name for name in names if f"`{name}`" not in manual} == set()
