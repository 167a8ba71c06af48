import re
from pathlib import Path

import pytest

from tests.deploy.tools import DEPLOY, alert_rules, read_yaml, run
from tests.support.programs import ROOT

CASES = sorted(Path(__file__).with_name("alerts").glob("*.yml"))


def test_prometheus_accepts_its_configuration_and_rules():
    checked = run("promtool", "check", "config", "--lint-fatal", DEPLOY / "prometheus" / "prometheus.yml")
    assert re.search(r"SUCCESS: [1-9]\d* rules found", checked.stdout)


def test_alertmanager_accepts_its_configuration():
    assert "SUCCESS" in run("amtool", "check-config", DEPLOY / "alertmanager" / "alertmanager.yml").stdout


@pytest.mark.parametrize("cases", CASES, ids=lambda path: path.stem)
def test_alerts_fire_and_stay_quiet_as_their_cases_say(cases):
    assert "SUCCESS" in run("promtool", "test", "rules", cases).stdout


def test_every_alert_has_a_firing_case_and_a_quiet_one():
    covered = {
        (check["alertname"], "exp_alerts" in check)
        for path in CASES
        for case in read_yaml(path)["tests"]
        for check in case["alert_rule_test"]
    }
    assert covered == {(name, fires) for name in alert_rules() for fires in (True, False)}


def test_every_alert_links_to_its_own_runbook():
    for name, rule in alert_rules().items():
        page, anchor = rule["annotations"]["runbook_url"].split("#")
        assert anchor == name.lower()
        assert f"\n### {name}\n" in (ROOT / page).read_text()
