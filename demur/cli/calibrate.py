"""`demur calibrate`."""

from pathlib import Path
from typing import Annotated

import typer

from demur.cli import guarantee_options as policy


def calibrate(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="The model file to certify.")],
    data: Annotated[
        Path, typer.Argument(metavar="DATA", help="Labelled rows that the model has never seen.")
    ],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="OUT.onnx", help="Where to write the certified model.")
    ],
    max_error: policy.MaxError = None,
    max_miss: policy.MaxMiss = None,
    confidence: policy.Confidence = 0.95,
    set_coverage: policy.SetCoverage = None,
    class_coverage: policy.ClassCoverage = None,
    cost: policy.Cost = None,
    review_cost: policy.ReviewCost = None,
    review_share: policy.ReviewShare = None,
    group: Annotated[
        str | None,
        typer.Option(metavar="COL", help="Use one row for each value of this column. Default: the model's."),
    ] = None,
    encoding: Annotated[str, typer.Option(metavar="NAME", help="The text encoding of DATA.")] = "utf-8",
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
            max_error=max_error,
            confidence=confidence,
            set_coverage=set_coverage,
            max_miss=policy.by_class(max_miss, "--max-miss"),
            class_coverage=class_coverage,
            costs=policy.by_class(cost, "--cost"),
            review_cost=review_cost,
            review_share=review_share,
            group=group,
            encoding=encoding,
        )
    )
