"""`demur predict`."""

from pathlib import Path
from typing import Annotated

import typer


def predict(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="The model file.")],
    data: Annotated[Path, typer.Argument(metavar="DATA", help="The rows to answer for.")],
    keep: Annotated[
        list[str] | None, typer.Option(metavar="COLS", help="Columns or globs to copy to the output.")
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", metavar="FILE", help="A .jsonl, .csv or .parquet file. Default: stdout."
        ),
    ] = None,
    encoding: Annotated[str, typer.Option(metavar="NAME", help="The text encoding of DATA.")] = "utf-8",
    explain: Annotated[
        bool, typer.Option("--explain", help="Say why each row is answered or declined.")
    ] = False,
) -> None:
    """Give one prediction for each row, in order."""
    from demur_training.predict.job import predict_file
    from demur_training.reporter import Reporter

    names = [name for option in keep or [] for name in option.split(",") if name.strip()]
    predict_file(
        model, data, keep=names, output=output, encoding=encoding, explain=explain, reporter=Reporter()
    )
