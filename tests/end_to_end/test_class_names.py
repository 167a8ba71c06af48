"""A class's name means one thing across the packages."""

import ast
from collections import defaultdict

from tests.support.programs import ROOT

PACKAGES = ("demur", "model/demur_model", "training/demur_training", "service/demur_service")


def test_no_two_classes_share_a_name():
    homes = defaultdict(list)
    for path in (path for package in PACKAGES for path in (ROOT / package).rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.ClassDef):
                homes[node.name.lstrip("_")].append(str(path.relative_to(ROOT)))
    assert homes["Manifest"] == ["model/demur_model/manifest.py"]
    assert {name: paths for name, paths in homes.items() if len(paths) > 1} == {}
