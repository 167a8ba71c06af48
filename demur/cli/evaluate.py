"""`demur evaluate`."""

from pathlib import Path
from typing import Annotated

import typer

from demur.cli.data_options import Unseen


def evaluate(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="The model file to measure.")],
    data: Annotated[Path, typer.Argument(metavar="DATA", help="Labelled rows.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print the figures as JSON.")] = False,
    report: Annotated[
        Path | None, typer.Option(metavar="FILE.html", help="Also write a page to sign the model off on.")
    ] = None,
    strict: Annotated[
        bool, typer.Option("--strict", help="Exit with 1 on the verdicts too_few_rows and do_not_sign_off.")
    ] = False,
    unseen: Unseen = False,
    encoding: Annotated[str, typer.Option(metavar="NAME", help="The text encoding of DATA.")] = "utf-8",
) -> None:
    """Measure accuracy, abstention and calibration on labelled rows, and give a verdict."""
    from demur import assessing

    evaluation = assessing.evaluate(model, data, report=report, unseen=unseen, encoding=encoding)
    print(evaluation.to_json() if as_json else evaluation)
    if strict and evaluation.verdict in ("too_few_rows", "do_not_sign_off"):
        raise typer.Exit(1)
