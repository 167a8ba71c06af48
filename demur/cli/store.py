"""`demur export`, `demur feedback` and `demur forget`."""

from pathlib import Path
from typing import Annotated, Any

import typer

Store = Annotated[
    str,
    typer.Option(metavar="S", envvar="DEMUR_STORE", help="The store: a SQLite file or a postgresql:// URL."),
]
ModelName = Annotated[str | None, typer.Option(metavar="NAME", help="Which model, if the store has several.")]


def export(
    store: Store,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="A .parquet, .csv or .jsonl file.")
    ],
    model: ModelName = None,
    since: Annotated[
        str | None,
        typer.Option(metavar="T", help="From this time on, such as 2025-03-31 or 2025-03-31T14:05 (UTC)."),
    ] = None,
    until: Annotated[str | None, typer.Option(metavar="T", help="Before this time.")] = None,
    labelled: Annotated[bool, typer.Option("--labelled", help="Only rows that have a label.")] = False,
) -> None:
    """Write stored rows to a file that training reads."""
    from demur import storing

    print(storing.export(store, output=output, model=model, since=since, until=until, labelled=labelled))


def feedback(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A table of ids and their true labels.")],
    store: Store,
    id: Annotated[str, typer.Option(metavar="COL", help="The column with each row's prediction_id or _id.")],
    label: Annotated[str, typer.Option(metavar="COL", help="The column with the labels.")],
    model: ModelName = None,
    by: Annotated[str | None, typer.Option(metavar="NAME", help="Who or what gave the labels.")] = None,
    skip_unknown: Annotated[
        bool, typer.Option("--skip-unknown", help="Pass over ids that aren't stored.")
    ] = False,
    encoding: Annotated[str, typer.Option(metavar="NAME", help="The text encoding of FILE.")] = "utf-8",
) -> None:
    """Label stored predictions from a file."""
    from demur import storing

    options: dict[str, Any] = {"model": model, "by": by, "skip_unknown": skip_unknown, "encoding": encoding}
    print(storing.feedback(file, store=store, id=id, label=label, **options))


def forget(
    store: Store,
    id: Annotated[
        list[str], typer.Option(metavar="ID", help="A prediction_id or an _id. More may follow it.")
    ],
    more: Annotated[list[str] | None, typer.Argument(metavar="[ID]...", hidden=True)] = None,
    rewrite: Annotated[
        bool, typer.Option(help="Rewrite the store, so that no copy lingers. It is locked meanwhile.")
    ] = True,
) -> None:
    """Erase predictions, with their inputs and labels."""
    from demur import storing

    erased = storing.forget(store, id=[*id, *(more or ())], rewrite=rewrite)
    print(f"Erased {erased:,} {'prediction' if erased == 1 else 'predictions'}.")
