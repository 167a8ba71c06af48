"""`demur.wrap`."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Unpack

from demur.arguments import names_wrong_types
from demur.extras import require
from demur.training import Columns, names_in, suspects_file
from demur_model.errors import SettingsError
from demur_model.files import check_writable
from demur_training.certify.targets import Asked, Targets
from demur_training.data.selection import Selection
from demur_training.data.sources import sources_of
from demur_training.reporter import Reporter
from demur_training.summary import Training


@names_wrong_types
def wrap(
    model: Any,
    data: Any,
    *,
    label: str,
    output: str | os.PathLike[str],
    scores: Columns = (),
    texts: Mapping[str, Columns] | None = None,
    images: Mapping[str, str] | None = None,
    views: Mapping[str, Columns] | None = None,
    views_by_prefix: bool = False,
    drop: Columns = (),
    classes: str | Sequence[Any] | None = None,
    unseen: bool = False,
    group: str | None = None,
    time: str | None = None,
    seed: int = 0,
    valid: Mapping[str, tuple[float | None, float | None]] | None = None,
    suspects: str | os.PathLike[str] | None = None,
    encoding: str = "utf-8",
    no_header: bool = False,
    quiet: bool = False,
    **asked: Unpack[Asked],
) -> Training:
    """Give a model of your own calibrated probabilities and abstention, and write it to `output`.

    `model` is a fitted classifier or pipeline of scikit-learn, LightGBM, XGBoost or CatBoost, a
    `torch.nn.Module`, or the path of an ONNX file. With `texts` or `images` it is a Hugging Face classifier's
    name or folder. With `scores`, the columns that hold any model's scores, it is None.
    `data` is labelled rows that it never trained on, in any form that `train` takes. Rows that it seems to
    know raise CertificationError, unless `unseen` vouches for them. `classes` names the model's classes in
    its own order, if it only numbers them.
    """
    require("wrap", "Wrapping", "torch", "lightgbm", "onnxscript")
    if not isinstance(label, str):
        raise SettingsError(
            'label is the name of a column. For arrays, use wrap(model, {"x": X, "y": y}, label="y", ...).'
        )
    from demur_training.wrap.kinds import is_estimator, user_model
    from demur_training.wrap.wrapping import wrap as run

    if is_estimator(model):
        require("wrap", "Wrapping an estimator", "skl2onnx", "pandas")
    if texts or images:
        require("encoders", "Wrapping a Hugging Face model", "transformers")
    output = Path(output)
    check_writable(output)
    for source, role in ((model, "your own model"), *((each, "its data") for each in sources_of(data))):
        if isinstance(source, str | os.PathLike) and output.resolve() == Path(source).resolve():
            raise SettingsError(f"The wrapped model would overwrite {role}, {output}; give another output.")
    targets = Targets.of(**asked)
    selection = Selection(
        label=label,
        views={name: names_in(columns) for name, columns in (views or {}).items()},
        views_by_prefix=views_by_prefix,
        drop=names_in(drop),
        has_header=not no_header,
        group=group,
        time=time,
        texts={name: names_in(columns) for name, columns in (texts or {}).items()},
        images=images or {},
        valid=valid or {},
    )
    order = None if classes is None else names_in(classes)
    return run(
        user_model(model, selection, names_in(scores), order),
        data,
        selection,
        targets,
        output,
        classes=order,
        unseen=unseen,
        seed=seed,
        encoding=encoding,
        suspects=suspects_file(suspects, output, *sources_of(data)),
        reporter=Reporter(quiet=quiet),
    )
