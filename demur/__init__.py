"""Demur: a classifier that knows when not to answer.

Only the names here are public. Each is imported when it is first used, so that a client doesn't load a runtime.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from demur.training import train as train
    from demur_model.runtime import Model as Model

_MODULES = {
    "demur.training": ["train"],
    "demur_model.runtime": ["Model"],
}
_HOME = {name: module for module, names in _MODULES.items() for name in names}


def __getattr__(name: str) -> Any:
    if name not in _HOME:
        raise AttributeError(f"module 'demur' has no attribute {name!r}")
    return getattr(import_module(_HOME[name]), name)
