"""The options that say how `train` and `wrap` read a table."""

from pathlib import Path
from typing import Annotated

import typer

from demur_model.errors import SettingsError

Views = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME=COLS", help="A view and its columns or globs, with commas. Repeatable."),
]
ViewsByPrefix = Annotated[
    bool, typer.Option("--views-by-prefix", help="One view for each column name up to its last '_'.")
]
Group = Annotated[
    str | None, typer.Option(metavar="COL", help="Keep rows with one value on one side of every split.")
]
Time = Annotated[
    str | None, typer.Option(metavar="COL|rows", help="Hold out the latest rows; 'rows' is file order.")
]
Valid = Annotated[
    list[str] | None,
    typer.Option(metavar="COL=LOW:HIGH", help="Abstain outside this range. An end may be empty. Repeatable."),
]
Suspects = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Write the rows whose label is most likely wrong here.")
]
Encoding = Annotated[str, typer.Option(metavar="NAME", help="The text encoding of DATA.")]
Unseen = Annotated[
    bool,
    typer.Option(
        "--unseen", help="Vouch that the wrapped model never trained on these rows, as it seems to."
    ),
]
NoHeader = Annotated[
    bool, typer.Option("--no-header", help="DATA has no row of names: use column_1, column_2, …")
]


def ranges(options: list[str] | None) -> dict[str, tuple[float | None, float | None]]:
    found, usage = {}, "--valid COL=LOW:HIGH"
    for name, text in by_name(options, usage).items():
        try:
            low, high = (float(end) if end.strip() else None for end in text.split(":"))
        except ValueError:
            raise SettingsError(
                f"{f'{name}={text}'!r} doesn't have the form {usage}, as in age=18:100."
            ) from None
        found[name] = low, high
    return found


def by_name(options: list[str] | None, usage: str) -> dict[str, str]:
    values: dict[str, str] = {}
    for option in options or []:
        name, _, value = (part.strip() for part in option.partition("="))
        if not name or not value:
            raise SettingsError(f"{option!r} doesn't have the form {usage}.")
        if name in values:
            raise SettingsError(f"The name {name!r} is given twice in {usage}.")
        values[name] = value
    return values
