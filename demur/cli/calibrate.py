"""`demur calibrate`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from demur.cli.guarantee_options import takes_guarantees


@takes_guarantees
def calibrate(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="The model file to certify.")],
    data: Annotated[
        Path, typer.Argument(metavar="DATA", help="Labelled rows that the model has never seen.")
    ],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="OUT.onnx", help="Where to write the certified model.")
    ],
    group: Annotated[
        str | None,
        typer.Option(metavar="COL", help="Use one row for each value of this column. Default: the model's."),
    ] = None,
    encoding: Annotated[str, typer.Option(metavar="NAME", help="The text encoding of DATA.")] = "utf-8",
    **asked: Any,
) -> None:
    """Certify errors, misses or prediction sets, or set a policy, on new labelled rows.

    Replaces the model's earlier guarantees and policy. Exits 3, writing nothing, if they can't be met.
    """
    from demur import assessing

    print(
        assessing.calibrate(
            model,
            data,
            output=output,
            group=group,
            encoding=encoding,
            **asked,
        )
    )
