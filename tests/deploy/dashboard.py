import json
from string import Template

from tests.deploy.tools import DEPLOY

DASHBOARD = json.loads((DEPLOY / "grafana" / "dashboards" / "demur.json").read_text())
PANELS = {panel["title"]: panel for panel in DASHBOARD["panels"]}


def queries(title, **chosen):
    """A panel's queries as Grafana sends them when it opens, or once a variable is chosen."""
    values = {each["name"]: each.get("allValue") for each in DASHBOARD["templating"]["list"]}
    values |= {"__rate_interval": "15s", **chosen}
    return [Template(target["expr"]).substitute(values) for target in PANELS[title].get("targets", ())]
