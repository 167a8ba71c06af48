"""`demur evaluate`."""

from pathlib import Path
from typing import Annotated

import typer


def evaluate(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="The model file to measure.")],
    data: Annotated[Path, typer.Argument(metavar="DATA", help="Labelled rows.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print the figures as JSON.")] = False,
    report: Annotated[
        Path | None, typer.Option(metavar="FILE.html", help="Also write a page to sign the model off on.")
    ] = None,
    encoding: Annotated[str, typer.Option(metavar="NAME", help="The text encoding of DATA.")] = "utf-8",
) -> None:
    """Measure accuracy, abstention and calibration on labelled rows."""
    from demur import assessing

    evaluation = assessing.evaluate(model, data, report=report, encoding=encoding)
    print(evaluation.to_json() if as_json else evaluation)
