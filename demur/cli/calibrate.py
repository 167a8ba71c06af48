"""`demur calibrate`."""

from pathlib import Path
from typing import Annotated

import typer

from demur.cli.guarantee_options import Confidence, MaxError, SetCoverage


def calibrate(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="The model file to certify.")],
    data: Annotated[
        Path, typer.Argument(metavar="DATA", help="Labelled rows that the model has never seen.")
    ],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="OUT.onnx", help="Where to write the certified model.")
    ],
    max_error: MaxError = None,
    confidence: Confidence = 0.95,
    set_coverage: SetCoverage = None,
    group: Annotated[
        str | None,
        typer.Option(metavar="COL", help="Use one row for each value of this column. Default: the model's."),
    ] = None,
    encoding: Annotated[str, typer.Option(metavar="NAME", help="The text encoding of DATA.")] = "utf-8",
) -> None:
    """Certify an error rate or prediction sets on new labelled rows.

    Replaces the model's earlier guarantees. Exits 3, writing nothing, if the rows don't support the request.
    """
    from demur import assessing

    print(
        assessing.calibrate(
            model,
            data,
            output=output,
            max_error=max_error,
            confidence=confidence,
            set_coverage=set_coverage,
            group=group,
            encoding=encoding,
        )
    )
