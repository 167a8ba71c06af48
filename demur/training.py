"""`demur.train`."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Unpack

from demur.arguments import names_wrong_types
from demur.extras import require
from demur_model.errors import SettingsError
from demur_model.files import check_writable
from demur_training.certify.targets import Asked, Targets
from demur_training.data.selection import Selection
from demur_training.data.sources import sources_of
from demur_training.reporter import Reporter
from demur_training.summary import Training

Columns = str | Sequence[str]
"""Column names or globs: a list, or one string with commas between them."""


@names_wrong_types
def train(
    data: Any,
    *,
    label: str | None = None,
    output: str | os.PathLike[str],
    views: Mapping[str, Columns] | None = None,
    views_by_prefix: bool = False,
    images: Mapping[str, str] | None = None,
    texts: Mapping[str, Columns] | None = None,
    signals: Mapping[str, Columns] | None = None,
    encoders: Mapping[str, Any] | None = None,
    drop: Columns = (),
    categories: Columns = (),
    group: str | None = None,
    time: str | None = None,
    recipe: str | None = None,
    fusion: str | None = None,
    seed: int | None = None,
    config: str | os.PathLike[str] | Mapping[str, Any] | None = None,
    valid: Mapping[str, tuple[float | None, float | None]] | None = None,
    suspects: str | os.PathLike[str] | None = None,
    device: str = "auto",
    encoding: str = "utf-8",
    no_header: bool = False,
    quiet: bool = False,
    **asked: Unpack[Asked],
) -> Training:
    """Train a model and write it to `output`, as `demur train` does.

    `data` is a path, a pandas or Polars DataFrame, a list of those, or a mapping of names to arrays. `images`
    and `texts` map a view's name to its column, or to two for a pair of texts. `signals` maps it to the
    columns or the array of a sensor's readings, and `encoders` to a Hugging Face name, a folder or a
    `torch.nn.Module`. `config` is a TOML file or a mapping of the recipe's settings; `recipe`, `fusion` and
    `seed` take precedence over it.
    `valid` maps a column to its lowest and highest value, either of which may be None. `suspects` is a file
    for the rows whose label is most likely wrong.
    `max_miss`, `min_precision` and `costs` map a class to a number. `device` is "auto", "cpu" or "cuda".
    """
    require("train", "Training", "torch", "lightgbm", "onnxscript")
    images, texts, encoders = dict(images or {}), dict(texts or {}), dict(encoders or {})
    paths = [Path(each) for each in sources_of(data) if isinstance(each, str | os.PathLike)]
    if any(path.is_dir() for path in paths):
        # A folder has no columns to name, and its one view takes the name that its encoder is given for.
        label, images = label or "label", images or {next(iter(encoders), "image"): "image"}
    if label is None:
        raise SettingsError("Name the column that holds the class, with --label (in Python, label=).")
    if not isinstance(label, str):
        raise SettingsError(
            'label is the name of a column. For arrays, use train({"features": X, "y": y}, label="y", ...).'
        )
    if any(isinstance(encoders.get(view, "the default"), str | os.PathLike) for view in (*images, *texts)):
        require("encoders", "A pretrained encoder", "transformers")
    from demur_training.fit.recipes import choose_recipe
    from demur_training.fit.settings import read_config
    from demur_training.train import train as run

    output = Path(output)
    check_writable(output)
    if any(output.resolve() == path.resolve() for path in paths):
        raise SettingsError(f"The model would overwrite its data, {output}; give another output.")
    targets = Targets.of(**asked)
    options = read_config(Path(config)) if isinstance(config, str | os.PathLike) else dict(config or {})
    given = {"recipe": recipe, "fusion": fusion, "seed": seed}
    chosen = choose_recipe(options | {name: value for name, value in given.items() if value is not None})
    selection = Selection(
        label=label,
        views={name: names_in(columns) for name, columns in (views or {}).items()},
        views_by_prefix=views_by_prefix,
        drop=names_in(drop),
        categories=names_in(categories),
        has_header=not no_header,
        group=group,
        time=time,
        valid=valid or {},
        images=images,
        texts={name: names_in(columns) for name, columns in texts.items()},
        signals={name: names_in(columns) for name, columns in (signals or {}).items()},
    )
    reporter = Reporter(quiet=quiet)
    return run(
        data,
        selection,
        chosen,
        targets,
        output,
        encoders=encoders,
        device=device,
        encoding=encoding,
        suspects=suspects_file(suspects, output, *sources_of(data)),
        reporter=reporter,
    )


def suspects_file(given: str | os.PathLike[str] | None, *others: object) -> Path | None:
    from demur_training.predict.outputs import check_output

    if given is not None:
        check_output(Path(given), *(Path(each) for each in others if isinstance(each, str | os.PathLike)))
    return None if given is None else Path(given)


def names_in(columns: Columns) -> tuple[str, ...]:
    if isinstance(columns, str):
        return tuple(name.strip() for name in columns.split(",") if name.strip())
    return tuple(columns)
