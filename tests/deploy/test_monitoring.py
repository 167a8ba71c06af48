"""A real Prometheus watches a real Demur while one view breaks."""

import re
import shutil
import subprocess
import sys
from contextlib import contextmanager
from itertools import combinations

import pytest

from demur import demo
from tests.deploy.dashboard import DASHBOARD, PANELS, queries
from tests.deploy.stack import Stack
from tests.deploy.tools import DEPLOY, run
from tests.support.chat_server import ChatServer, says
from tests.support.programs import ROOT, require_program
from tests.support.server import Server, wait_for


@contextmanager
def traffic(server, break_after):
    options = [f"--url={server.url}", "--rate=50", f"--break-after={break_after}", "--duration=280"]
    with subprocess.Popen([sys.executable, "-m", "demur", "traffic", *options]) as sender:
        try:
            yield
        finally:
            sender.kill()


def status(stack, **chosen):
    [(_, code)] = stack.query(*queries("Status", **chosen))
    return PANELS["Status"]["fieldConfig"]["defaults"]["mappings"][0]["options"][f"{code:.0f}"]["text"]


def blamed(stack):
    found = stack.query(*queries("View to blame"))
    return [f"{labels.get('view', '')} {labels['finding']}".strip() for labels, _ in found]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    require_program("promtool")
    folder = tmp_path_factory.mktemp("models")
    for name in ("demo.onnx", "demo.candidate.onnx", "idle.onnx"):
        shutil.copy(demo.MODEL, folder / name)
    with ChatServer(lambda call: says("3")) as chat:
        chat.write_config(folder / "demo.fallback.toml")
        with Server(folder, "--default=demo", "--workers=2", "--store", folder / "demur.db") as server:
            yield server


@pytest.fixture(scope="module")
def stack(server, tmp_path_factory):
    """Goes from idle through healthy traffic to a broken view, whose traffic then keeps flowing."""
    with Stack(server.port, tmp_path_factory.mktemp("stack")) as stack:
        wait_for(lambda: stack.query("up == 1"))
        wait_for(lambda: status(stack) == "Too little traffic to tell")
        with traffic(server, break_after=280):
            wait_for(lambda: status(stack) == "As usual")
            assert blamed(stack) == ["None"]
        with traffic(server, break_after=0):
            wait_for(lambda: any("view" in alert["labels"] for alert in stack.alerts))
            yield stack


def test_the_alert_that_arrives_names_the_broken_view(stack):
    on_views = [alert for alert in stack.alerts if "view" in alert["labels"]]
    assert {(each["labels"]["alertname"], each["labels"]["view"]) for each in on_views} == {
        ("DemurViewDistrusted", "top_right")
    }
    assert (on_views[0]["status"], on_views[0]["labels"]["model"]) == ("firing", "demo")
    assert "trust in view top_right has fallen" in on_views[0]["annotations"]["summary"]


def test_the_dashboard_blames_the_broken_view(stack):
    wait_for(lambda: blamed(stack) == ["top_right is distrusted"])
    wait_for(lambda: status(stack) in ("A view is failing", "Abstaining far more than usual"))
    assert status(stack, model="idle") == "Too little traffic to tell"


@pytest.mark.parametrize("title", [title for title in PANELS if PANELS[title]["type"] != "row"])
def test_every_dashboard_query_returns_what_its_legend_shows(stack, title):
    assert queries(title)
    for query, target in zip(queries(title), PANELS[title]["targets"], strict=True):
        series = wait_for(lambda query=query: stack.query(query), seconds=30)
        legend = set(re.findall(r"{{(\w+)}}", target.get("legendFormat", "")))
        if "demur_audit" in query:
            legend -= {"class", "within"}  # only some guarantees have them
        assert all(legend <= labels.keys() for labels, _ in series)


def test_every_rule_is_evaluated_without_error(stack):
    groups = stack.api.get("/rules").json()["data"]["groups"]
    assert {rule["health"] for group in groups for rule in group["rules"]} == {"ok"}


def test_promtool_accepts_the_live_metrics(server, stack):
    checked = run("promtool", "check", "metrics", stdin=server.http.get("/metrics").text)
    assert checked.stdout + checked.stderr == ""


def test_the_rules_and_the_manual_name_the_metrics_that_are_served(server):
    rules = (DEPLOY / "prometheus" / "rules.yml").read_text()
    assert set(re.findall(r"(?<![\w:])demur_\w+", rules)) <= {sample.name for sample in server.samples()}
    served = re.findall(r"^# TYPE (\w+)", server.http.get("/metrics").text, re.MULTILINE)
    manual = (ROOT / "docs" / "monitoring.md").read_text()
    assert set(re.findall(r"`((?:demur|process)_\w+)`", manual)) == set(served)


def test_the_rows_come_in_order_and_no_panels_overlap():
    panels = DASHBOARD["panels"]
    assert [panel["title"] for panel in panels if panel["type"] == "row"] == [
        "Is the model answering as usual?",
        "Review and the live check",
        "Vacuity and classes",
        "Latency and load",
        "Versions",
        "Candidates in the shadow",
        "The fallback",
    ]
    assert len({panel["id"] for panel in panels}) == len(PANELS) == len(panels)
    boxes = [panel["gridPos"] for panel in panels]
    assert all(box["x"] + box["w"] <= 24 for box in boxes)
    for earlier, later in combinations(boxes, 2):
        assert earlier["y"] + earlier["h"] <= later["y"] or earlier["x"] + earlier["w"] <= later["x"]
