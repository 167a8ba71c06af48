"""`demur train`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from demur.cli import data_options as reading
from demur.cli.guarantee_options import takes_guarantees


@takes_guarantees
def train(
    data: Annotated[
        list[Path],
        typer.Argument(
            metavar="DATA...",
            help="A table, an .npz or .mat file, or a folder of images with a subfolder a class. Or several.",
        ),
    ],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="MODEL.onnx", help="Where to write the model.")
    ],
    label: Annotated[
        str | None, typer.Option(metavar="COL", help="The column that holds the class. A folder needs none.")
    ] = None,
    view: reading.Views = None,
    views_by_prefix: reading.ViewsByPrefix = False,
    image: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=COL", help="An image view: paths, encoded files or arrays. Repeatable."),
    ] = None,
    text: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=COL[,COL]", help="A view of one text, or of a pair. Repeatable."),
    ] = None,
    signal: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=COLS", help="Readings in time order: columns, an array or lists. Repeatable."
        ),
    ] = None,
    encoder: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=MODEL", help="A view's encoder: a Hugging Face name or a folder."),
    ] = None,
    drop: Annotated[
        list[str] | None, typer.Option(metavar="COLS", help="Columns or globs to leave out.")
    ] = None,
    categories: Annotated[
        list[str] | None,
        typer.Option(metavar="COLS", help="Columns of codes: categories, although they look like numbers."),
    ] = None,
    group: reading.Group = None,
    time: reading.Time = None,
    recipe: Annotated[
        str | None, typer.Option(metavar="R", help="robust (the default), tmc, etmc, edl or mp-enn.")
    ] = None,
    fusion: Annotated[
        str | None, typer.Option(metavar="F", help="dempster or yager, for the papers' recipes.")
    ] = None,
    seed: Annotated[int | None, typer.Option(metavar="N", help="The random seed. Default: 0.")] = None,
    config: Annotated[Path | None, typer.Option(metavar="FILE.toml", help="The recipe's settings.")] = None,
    device: Annotated[
        str, typer.Option(metavar="auto|cpu|cuda", help="Where to train. auto takes CUDA if torch has it.")
    ] = "auto",
    valid: reading.Valid = None,
    suspects: reading.Suspects = None,
    encoding: reading.Encoding = "utf-8",
    no_header: reading.NoHeader = False,
    **asked: Any,
) -> None:
    """Train a model and write it as one ONNX file."""
    from demur import training

    print(
        training.train(
            data,
            label=label,
            output=output,
            views=reading.by_name(view, "--view NAME=COLS"),
            views_by_prefix=views_by_prefix,
            images=reading.by_name(image, "--image NAME=COL"),
            texts=reading.by_name(text, "--text NAME=COL[,COL]"),
            signals=reading.by_name(signal, "--signal NAME=COLS"),
            encoders=reading.by_name(encoder, "--encoder NAME=MODEL"),
            drop=",".join(drop or []),
            categories=",".join(categories or []),
            group=group,
            time=time,
            recipe=recipe,
            fusion=fusion,
            seed=seed,
            config=config,
            device=device,
            valid=reading.ranges(valid),
            suspects=suspects,
            encoding=encoding,
            no_header=no_header,
            **asked,
        )
    )
