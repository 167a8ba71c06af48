"""The options that `train`, `wrap` and `calibrate` share. Each kind of guarantee brings its own flag."""

import inspect
from collections.abc import Callable
from typing import Annotated, Any

import typer

from demur_model.errors import SettingsError
from demur_model.guarantees import KINDS, Promise


def _option(kind: Any, flag: str, metavar: str, help: str) -> Any:
    return Annotated[kind | None, typer.Option(flag, metavar=metavar, help=help)]


def _of_kind(kind: type[Promise]) -> Any:
    if kind.classes == "named":
        return _option(list[str], kind(0).flag, "CLASS=SHARE", f"{kind.help} Repeatable.")
    return _option(float, kind(0).flag, "SHARE", kind.help)


_OPTIONS = {name: _of_kind(kind) for name, kind in KINDS.items()} | {
    "confidence": _option(float, "--confidence", "P", "The chance that all bounds are true. Default: 0.95."),
    "within": _option(str, "--within", "COL", "Certify each value of this category column by itself."),
    "labels_by": _option(str, "--labels-by", "TEXT", "Who or what gave the labels."),
    "costs": _option(
        list[str], "--cost", "CLASS=X", "What a wrong answer on this class costs. Default: 1. Repeatable."
    ),
    "review_cost": _option(
        float, "--review-cost", "R", "What an abstention costs. Answers when that is cheaper."
    ),
    "review_share": _option(
        float, "--review-share", "S", "Abstain on about this share of rows, such as 0.1."
    ),
}


def takes_guarantees(command: Callable[..., None]) -> Callable[..., None]:
    """Puts the options in the place of a command's `**asked`, which gets those that were given."""

    def run(**given: Any) -> None:
        asked = {name: value for name in _OPTIONS if (value := given.pop(name)) is not None}
        for name, value in asked.items():
            if isinstance(value, list):
                asked[name] = _by_class(value, KINDS[name](0).flag if name in KINDS else "--cost")
        command(**given, **asked)

    *own, _ = inspect.signature(command).parameters.values()
    own += [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=option)
        for name, option in _OPTIONS.items()
    ]
    run.__name__, run.__doc__ = command.__name__, command.__doc__
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in own}
    run.__signature__ = inspect.Signature(own)  # type: ignore[attr-defined]
    return run


def _by_class(options: list[str], flag: str) -> dict[str, float]:
    values: dict[str, float] = {}
    for option in options:
        name, _, number = option.rpartition("=")  # a class may be named <=50K
        if name in values:
            raise SettingsError(f"{flag} names the class {name!r} twice.")
        try:
            values[name] = float(number if name else "")
        except ValueError:
            raise SettingsError(f"{flag} takes CLASS=NUMBER, such as fault=0.1, not {option!r}.") from None
    return values
