"""The options that `train` and `calibrate` share."""

from typing import Annotated

import typer

MaxError = Annotated[
    float | None,
    typer.Option(
        "--max-error", metavar="E", help="Certify that at most this share of answers is wrong, such as 0.05."
    ),
]
Confidence = Annotated[
    float, typer.Option("--confidence", metavar="P", help="How sure the --max-error certificate must be.")
]
SetCoverage = Annotated[
    float | None,
    typer.Option(
        "--set-coverage",
        metavar="C",
        help="Add prediction sets that hold the true class for at least this share of rows, such as 0.9.",
    ),
]
