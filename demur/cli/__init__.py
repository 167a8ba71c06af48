"""The command line. A command imports its heavy parts only when it runs."""

import errno
import os
import sys
from importlib import metadata
from typing import Annotated

import typer

from demur.cli import (
    assessing,
    check_device,
    demo,
    label,
    predict,
    serve,
    store,
    traffic,
    train,
    wrap,
)
from demur_model.errors import CertificationError, DemurError

BAD_INPUT = 2
NOT_CERTIFIED = 3
# Transformers and torch report on their own workings, which a command's user can do nothing about.
_QUIET = {
    "TRANSFORMERS_VERBOSITY": "error",
    "HF_HUB_DISABLE_PROGRESS_BARS": "1",
    "HF_HUB_VERBOSITY": "error",
    "TORCH_LOGS": "-onnx",
}

app = typer.Typer(
    help="A classifier that knows when not to answer.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(demo.demo)
app.command()(label.label)
app.command()(train.train)
app.command()(wrap.wrap)
app.command()(assessing.plan)
app.command()(assessing.calibrate)
app.command()(assessing.evaluate)
app.command()(assessing.compare)
app.command()(predict.predict)
app.command()(assessing.inspect)
app.command()(serve.serve)
app.command()(store.export)
app.command()(store.feedback)
app.command()(store.forget)
app.command()(check_device.check_device)
app.command()(traffic.traffic)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(metadata.version("demur"))
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    os.environ.update(_QUIET | os.environ)
    try:
        try:
            app(prog_name="demur")
        finally:
            sys.stdout.flush()
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        print(f"Error: The output can't be written: {error.strerror}.", file=sys.stderr)
        sys.stdout = None  # or Python would try once more at exit, and complain
        sys.exit(BAD_INPUT)
    except DemurError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(NOT_CERTIFIED if isinstance(error, CertificationError) else BAD_INPUT)
