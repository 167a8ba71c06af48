"""The options that `train`, `wrap` and `calibrate` share."""

from typing import Annotated

import typer

from demur_model.errors import SettingsError

MaxError = Annotated[
    float | None,
    typer.Option(
        "--max-error", metavar="E", help="Certify that at most this share of answers is wrong, such as 0.05."
    ),
]
Confidence = Annotated[
    float,
    typer.Option("--confidence", metavar="P", help="How sure --max-error and --max-miss must be, together."),
]
SetCoverage = Annotated[
    float | None,
    typer.Option(
        "--set-coverage",
        metavar="C",
        help="Add prediction sets that hold the true class for at least this share of rows, such as 0.9.",
    ),
]
MaxMiss = Annotated[
    list[str] | None,
    typer.Option(
        "--max-miss",
        metavar="CLASS=M",
        help="Certify that at most M of a class is answered as another, such as fault=0.1. Repeatable.",
    ),
]
ClassCoverage = Annotated[
    float | None,
    typer.Option(
        "--class-coverage", metavar="C", help="Add prediction sets that cover this share of each class."
    ),
]
Cost = Annotated[
    list[str] | None,
    typer.Option(
        "--cost",
        metavar="CLASS=X",
        help="What a wrong answer on a row of this class costs. Default: 1. Repeatable.",
    ),
]
ReviewCost = Annotated[
    float | None,
    typer.Option(
        "--review-cost", metavar="R", help="What an abstention costs. Answers when that is cheaper."
    ),
]
ReviewShare = Annotated[
    float | None,
    typer.Option("--review-share", metavar="S", help="Abstain on about this share of rows, such as 0.1."),
]


def by_class(options: list[str] | None, flag: str) -> dict[str, float]:
    values: dict[str, float] = {}
    for option in options or []:
        name, _, number = option.rpartition("=")  # a class may be named <=50K
        if name in values:
            raise SettingsError(f"{flag} names the class {name!r} twice.")
        try:
            values[name] = float(number if name else "")
        except ValueError:
            raise SettingsError(f"{flag} takes CLASS=NUMBER, such as fault=0.1, not {option!r}.") from None
    return values
