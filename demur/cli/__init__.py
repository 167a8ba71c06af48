"""The command line. Each command has a module, which imports its heavy parts only when it runs."""

import sys

import typer

from demur_model.errors import CertificationError, DemurError

BAD_INPUT = 2
NOT_CERTIFIED = 3

app = typer.Typer(
    help="A classifier that knows when not to answer.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


@app.callback()
def _options() -> None:
    pass


def main() -> None:
    try:
        app(prog_name="demur")
    except DemurError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(NOT_CERTIFIED if isinstance(error, CertificationError) else BAD_INPUT)
