import json

from tests.deploy.tools import DEPLOY

DASHBOARD = json.loads((DEPLOY / "grafana" / "dashboards" / "demur.json").read_text())
PANELS = {panel["title"]: panel for panel in DASHBOARD["panels"]}


def queries(title):
    """A panel's queries as Grafana sends them when it opens."""
    [namespace] = [each for each in DASHBOARD["templating"]["list"] if each["name"] == "namespace"]
    return [
        target["expr"].replace("$namespace", namespace["allValue"]).replace("$__rate_interval", "15s")
        for target in PANELS[title].get("targets", ())
    ]
