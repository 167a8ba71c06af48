"""`demur compare`."""

from pathlib import Path
from typing import Annotated

import typer


def compare(
    old: Annotated[Path, typer.Argument(metavar="OLD", help="The model file in use.")],
    new: Annotated[Path, typer.Argument(metavar="NEW", help="The one that might replace it.")],
    data: Annotated[Path, typer.Argument(metavar="DATA", help="Labelled rows that neither was trained on.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print the comparison as JSON.")] = False,
    strict: Annotated[bool, typer.Option("--strict", help="Exit with 1 if NEW is worse.")] = False,
    group: Annotated[
        str | None,
        typer.Option(
            metavar="COL", help="Rows with one value here aren't independent. Default: the models' own."
        ),
    ] = None,
    label: Annotated[
        str | None, typer.Option(metavar="COL", help="The label column. Default: the new model's.")
    ] = None,
    encoding: Annotated[str, typer.Option(metavar="NAME", help="The text encoding of DATA.")] = "utf-8",
) -> None:
    """Say whether a new model is better than an old one, and what the change would break."""
    from demur import comparing

    comparison = comparing.compare(old, new, data, group=group, label=label, encoding=encoding)
    print(comparison.to_json() if as_json else comparison)
    if strict and comparison.verdict == "worse":
        raise typer.Exit(1)
