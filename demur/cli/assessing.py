"""`demur inspect`, `plan`, `calibrate`, `evaluate` and `compare`."""

import os
from pathlib import Path
from typing import Annotated, Any

import typer

import demur
from demur.cli.data_options import Encoding, Unseen
from demur.cli.guarantee_options import takes_guarantees

ModelFile = Annotated[Path, typer.Argument(metavar="MODEL", help="A model file.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print the figures as JSON.")]
Group = Annotated[
    str | None,
    typer.Option(metavar="COL", help="Rows with one value here count as one. Default: the model's own."),
]


def inspect(
    model: ModelFile,
    as_json: Annotated[bool, typer.Option("--json", help="Print the whole manifest as JSON.")] = False,
) -> None:
    """Show a model's classes, views, settings, held-out figures and guarantees."""
    from demur_training.summary import Inspection

    loaded = demur.load(model)
    print(loaded.manifest.model_dump_json(indent=2) if as_json else Inspection(loaded))


def plan(
    model: ModelFile,
    rows: Annotated[
        list[int] | None, typer.Option(metavar="N", help="A number of labelled rows to plan for. Repeatable.")
    ] = None,
    max_error: Annotated[
        list[float] | None, typer.Option(metavar="SHARE", help="A bound to plan for. Repeatable.")
    ] = None,
    confidence: Annotated[float, typer.Option(metavar="P", help="The chance that the bound is true.")] = 0.95,
    as_json: AsJson = False,
) -> None:
    """Before anyone labels: what share each bound would answer, with how many labels. Reads no data."""
    sizes = {"rows": rows} if rows else {}
    planned = demur.plan(model, **sizes, max_error=max_error or (), confidence=confidence)
    print(planned.to_json() if as_json else planned)


@takes_guarantees
def calibrate(
    model: ModelFile,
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
    group: Group = None,
    unseen: Unseen = False,
    encoding: Encoding = "utf-8",
    **asked: Any,
) -> None:
    """Certify errors, misses or prediction sets, or set a policy, on new labelled rows.

    Replaces the model's earlier guarantees and policy. Exits 3, writing nothing, if they can't be met.
    """
    store = store or (None if data else os.environ.get("DEMUR_STORE") or None)
    reading: dict[str, Any] = {"since": since, "group": group, "unseen": unseen, "encoding": encoding}
    print(demur.calibrate(model, data, output=output, store=store, **reading, **asked))


def evaluate(
    model: ModelFile,
    data: Annotated[Path, typer.Argument(metavar="DATA", help="Labelled rows.")],
    as_json: AsJson = False,
    report: Annotated[
        Path | None, typer.Option(metavar="FILE.html", help="Also write a page to sign the model off on.")
    ] = None,
    strict: Annotated[
        bool, typer.Option("--strict", help="Exit with 1 on the verdicts too_few_rows and do_not_sign_off.")
    ] = False,
    unseen: Unseen = False,
    encoding: Encoding = "utf-8",
) -> None:
    """Measure accuracy, abstention and calibration on labelled rows, and give a verdict."""
    evaluation = demur.evaluate(model, data, report=report, unseen=unseen, encoding=encoding)
    print(evaluation.to_json() if as_json else evaluation)
    if strict and evaluation.verdict in ("too_few_rows", "do_not_sign_off"):
        raise typer.Exit(1)


def compare(
    old: Annotated[Path, typer.Argument(metavar="OLD", help="The model file in use.")],
    new: Annotated[Path, typer.Argument(metavar="NEW", help="The one that might replace it.")],
    data: Annotated[Path, typer.Argument(metavar="DATA", help="Labelled rows that neither was trained on.")],
    as_json: AsJson = False,
    strict: Annotated[bool, typer.Option("--strict", help="Exit with 1 if NEW is worse.")] = False,
    group: Group = None,
    label: Annotated[
        str | None, typer.Option(metavar="COL", help="The label column. Default: the new model's.")
    ] = None,
    unseen: Unseen = False,
    encoding: Encoding = "utf-8",
) -> None:
    """Say whether a new model is better than an old one, and what the change would break."""
    comparison = demur.compare(old, new, data, group=group, label=label, unseen=unseen, encoding=encoding)
    print(comparison.to_json() if as_json else comparison)
    if strict and comparison.verdict == "worse":
        raise typer.Exit(1)
