"""`demur inspect`."""

from pathlib import Path
from typing import Annotated

import typer


def inspect(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A model file.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print the whole manifest as JSON.")] = False,
) -> None:
    """Show a model's classes, views, settings, held-out figures and guarantees."""
    from demur_model.runtime import Model
    from demur_training.summary import Inspection

    loaded = Model.load(model)
    print(loaded.manifest.model_dump_json(indent=2) if as_json else Inspection(loaded))
