from tests.deploy.tools import run
from tests.support.programs import ROOT


def test_actionlint_accepts_the_workflow():
    assert run("actionlint", ROOT / ".github" / "workflows" / "ci.yml").stdout == ""
