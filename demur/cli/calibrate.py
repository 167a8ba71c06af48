"""`demur calibrate`."""

import os
from pathlib import Path
from typing import Annotated, Any

import typer

from demur.cli.data_options import Unseen
from demur.cli.guarantee_options import takes_guarantees


@takes_guarantees
def calibrate(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="The model file to certify.")],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="OUT.onnx", help="Where to write the certified model.")
    ],
    data: Annotated[
        Path | None, typer.Argument(metavar="[DATA]", help="Labelled rows that the model has never seen.")
    ] = None,
    store: Annotated[
        str | None,
        typer.Option(
            metavar="S",
            help="In place of DATA, this store's random sample. By default it renews the model's guarantees.",
        ),
    ] = None,
    since: Annotated[
        str | None,
        typer.Option(metavar="T", help="The store's rows from this time on (UTC). Default: from the alarm."),
    ] = None,
    group: Annotated[
        str | None,
        typer.Option(metavar="COL", help="Use one row for each value of this column. Default: the model's."),
    ] = None,
    unseen: Unseen = False,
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
            store=store or (None if data else os.environ.get("DEMUR_STORE") or None),
            since=since,
            group=group,
            unseen=unseen,
            encoding=encoding,
            **asked,
        )
    )
