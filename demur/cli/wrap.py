"""`demur wrap`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from demur.cli import data_options as reading
from demur.cli.guarantee_options import takes_guarantees
from demur_model.errors import SettingsError


@takes_guarantees
def wrap(
    given: Annotated[
        list[str],
        typer.Argument(
            metavar="[MODEL] DATA...",
            help="An ONNX file or a Hugging Face classifier, then labelled rows that it never trained on.",
        ),
    ],
    label: Annotated[str, typer.Option(metavar="COL", help="The column that holds the class.")],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="OUT.onnx", help="Where to write the wrapped model.")
    ],
    scores: Annotated[
        str | None,
        typer.Option(metavar="COLS", help="In place of MODEL: any model's scores, a column for each class."),
    ] = None,
    text: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=COL[,COL]", help="The text that a Hugging Face model reads."),
    ] = None,
    image: Annotated[
        list[str] | None, typer.Option(metavar="NAME=COL", help="The image that a Hugging Face model reads.")
    ] = None,
    view: reading.Views = None,
    views_by_prefix: reading.ViewsByPrefix = False,
    drop: Annotated[
        list[str] | None, typer.Option(metavar="COLS", help="Columns or globs that the model doesn't take.")
    ] = None,
    classes: Annotated[
        str | None, typer.Option(metavar="A,B", help="The model's classes in order, if it only numbers them.")
    ] = None,
    unseen: reading.Unseen = False,
    group: reading.Group = None,
    time: reading.Time = None,
    seed: Annotated[int, typer.Option(metavar="N", help="The random seed.")] = 0,
    valid: reading.Valid = None,
    suspects: reading.Suspects = None,
    encoding: reading.Encoding = "utf-8",
    no_header: reading.NoHeader = False,
    **asked: Any,
) -> None:
    """Add calibrated probabilities, abstention and guarantees to a model of your own."""
    from demur import wrapping

    model, data = (None, given) if scores else (given[0], given[1:])
    if not data or (scores and Path(data[0]).suffix == ".onnx"):
        raise SettingsError("Give MODEL and then DATA, or --scores COLS and DATA alone.")
    print(
        wrapping.wrap(
            model,
            [Path(each) for each in data],
            label=label,
            output=output,
            scores=scores or (),
            texts=reading.by_name(text, "--text NAME=COL[,COL]"),
            images=reading.by_name(image, "--image NAME=COL"),
            views=reading.by_name(view, "--view NAME=COLS"),
            views_by_prefix=views_by_prefix,
            drop=",".join(drop or []),
            classes=classes,
            unseen=unseen,
            group=group,
            time=time,
            seed=seed,
            valid=reading.ranges(valid),
            suspects=suspects,
            encoding=encoding,
            no_header=no_header,
            **asked,
        )
    )
