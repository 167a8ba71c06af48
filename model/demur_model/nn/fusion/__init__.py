"""Combination rules, one file each."""

from demur_model.nn.fusion.dempster import Dempster
from demur_model.nn.fusion.rule import Rule
from demur_model.nn.fusion.yager import Yager

RULES: dict[str, type[Rule]] = {"dempster": Dempster, "yager": Yager}

__all__ = ["RULES", "Dempster", "Rule", "Yager"]
