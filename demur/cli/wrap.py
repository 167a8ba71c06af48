"""`demur wrap`."""

from pathlib import Path
from typing import Annotated

import typer

from demur.cli import data_options as reading, guarantee_options as policy
from demur_model.errors import SettingsError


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
    max_error: policy.MaxError = None,
    max_miss: policy.MaxMiss = None,
    confidence: policy.Confidence = 0.95,
    set_coverage: policy.SetCoverage = None,
    class_coverage: policy.ClassCoverage = None,
    cost: policy.Cost = None,
    review_cost: policy.ReviewCost = None,
    review_share: policy.ReviewShare = None,
    encoding: reading.Encoding = "utf-8",
    no_header: reading.NoHeader = False,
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
            max_error=max_error,
            confidence=confidence,
            set_coverage=set_coverage,
            max_miss=policy.by_class(max_miss, "--max-miss"),
            class_coverage=class_coverage,
            costs=policy.by_class(cost, "--cost"),
            review_cost=review_cost,
            review_share=review_share,
            encoding=encoding,
            no_header=no_header,
        )
    )
