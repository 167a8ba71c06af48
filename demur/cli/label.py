"""`demur label`."""

import signal
from pathlib import Path
from typing import Annotated

import typer

from demur.cli.data_options import Encoding, by_name


def label(
    data: Annotated[Path, typer.Argument(metavar="DATA", help="The rows to label.")],
    fallback: Annotated[Path, typer.Option(metavar="FILE", help="The TOML file that says whom to ask.")],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="A .csv, .parquet or .jsonl file.")
    ],
    model: Annotated[
        Path | None, typer.Option("--model", metavar="MODEL", help="Take its classes, and send its columns.")
    ] = None,
    classes: Annotated[str | None, typer.Option(metavar="A,B,...", help="The classes, with commas.")] = None,
    text: Annotated[
        list[str] | None, typer.Option(metavar="NAME=COL[,COL]", help="A text to send. Repeatable.")
    ] = None,
    image: Annotated[
        list[str] | None, typer.Option(metavar="NAME=COL", help="An image to send. Repeatable.")
    ] = None,
    encoding: Encoding = "utf-8",
) -> None:
    """Have a language model label a file. After an interruption, the same command goes on.

    Without --text, --image and --model, every column is sent.
    """
    from demur import labelling

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # the calls that are out are paid for
    labelling.label(
        data,
        fallback=fallback,
        output=output,
        model=model,
        classes=classes,
        texts=by_name(text, "--text NAME=COL[,COL]"),
        images=by_name(image, "--image NAME=COL"),
        encoding=encoding,
    )
