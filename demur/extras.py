"""Telling the user which extra a feature needs."""

from importlib.util import find_spec

from demur_model.errors import MissingExtraError


def require(extra: str, purpose: str, *modules: str) -> None:
    if any(find_spec(module) is None for module in modules):
        raise MissingExtraError(
            f"{purpose} needs Demur's '{extra}' extra. In a clone, run: pip install \".[{extra}]\""
        )
