"""`demur plan`."""

from pathlib import Path
from typing import Annotated

import typer


def plan(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A model file.")],
    rows: Annotated[
        list[int] | None, typer.Option(metavar="N", help="A number of labelled rows to plan for. Repeatable.")
    ] = None,
    max_error: Annotated[
        list[float] | None, typer.Option(metavar="SHARE", help="A bound to plan for. Repeatable.")
    ] = None,
    confidence: Annotated[float, typer.Option(metavar="P", help="The chance that the bound is true.")] = 0.95,
    as_json: Annotated[bool, typer.Option("--json", help="Print the figures as JSON.")] = False,
) -> None:
    """Before anyone labels: what share each bound would answer, with how many labels. Reads no data."""
    from demur import assessing

    sizes = {"rows": rows} if rows else {}
    planned = assessing.plan(model, **sizes, max_error=max_error or (), confidence=confidence)
    print(planned.to_json() if as_json else planned)
