"""`demur serve`."""

from pathlib import Path
from typing import Annotated, Literal

import typer


def serve(
    model: Annotated[
        Path | None,
        typer.Argument(
            metavar="MODEL", help="A model file, or a folder of them. Replace a file to reload it."
        ),
    ] = None,
    host: Annotated[str | None, typer.Option(help="The address to listen on. Default: 127.0.0.1.")] = None,
    port: Annotated[int | None, typer.Option(help="0 takes any free port. Default: 8000.")] = None,
    name: Annotated[str | None, typer.Option(help="The model's name. Default: the file's stem.")] = None,
    default: Annotated[
        str | None, typer.Option(metavar="NAME", help="The model of a folder that /predict means.")
    ] = None,
    device: Annotated[
        Literal["auto", "cpu", "cuda"] | None,
        typer.Option(help="auto takes CUDA if the model really runs there. Default: auto."),
    ] = None,
    workers: Annotated[
        int | None,
        typer.Option(help="Processes that serve. Default: 1, or for small models a CPU limit's cores."),
    ] = None,
    store: Annotated[
        str | None,
        typer.Option(
            metavar="S", help="Keep predictions and labels in this SQLite file or postgresql:// URL."
        ),
    ] = None,
    fallback: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Pass declined rows to the model that this TOML file names."),
    ] = None,
) -> None:
    """Serve a model, or each model of a folder, over HTTP.

    Each option is also a variable: DEMUR_PORT, and so on. Limits, API keys and logs are set by variables
    alone; docs/serving.md lists them.
    """
    options = locals().copy()
    from demur_service.process import server
    from demur_service.settings import Settings

    server.serve(Settings.from_options(**options))
