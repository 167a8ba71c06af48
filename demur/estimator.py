"""`demur.Classifier`."""

import inspect
import os
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, validation
from sklearn.utils.multiclass import check_classification_targets

from demur.training import train
from demur_model import model_file
from demur_model.errors import CertificationError, DataError
from demur_model.frames import is_frame, pandas_names, rows_of
from demur_model.runtime import Model
from demur_model.views.words import Vocabulary, tidy

_OPTIONS = [
    option.replace(default=True) if name == "quiet" else option
    for name, option in inspect.signature(train).parameters.items()
    if name not in ("data", "output", "encoding", "no_header")
]
_SIGNATURE = inspect.Signature([inspect.Parameter("self", inspect.Parameter.POSITIONAL_ONLY), *_OPTIONS])


class Classifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """`demur.train` as a scikit-learn estimator, with the same options. `label` only names `y` in the file.

    `X` is a pandas or Polars DataFrame, or an array of numbers, whose columns are called x0, x1 and so on.
    `predict` names a class for every row; the guarantees speak of those for which `abstain` is false.
    """

    def __init__(self, **options: Any) -> None:
        given = _SIGNATURE.bind(self, **options)
        given.apply_defaults()
        for name, value in given.kwargs.items():
            setattr(self, name, value)

    __init__.__signature__ = _SIGNATURE  # type: ignore[attr-defined]  # where scikit-learn finds the options

    def fit(self, X: Any, y: Any) -> Self:
        options = self.get_params(deep=False)
        label = options["label"] or str(getattr(y, "name", None) or "label")
        y = validation.validate_data(self, y=y)
        check_classification_targets(y)
        rows = self._frame(X, reset=True)
        validation.check_consistent_length(rows, y)
        classes, indices = np.unique(y, return_inverse=True)
        while label in self._columns:
            label += "_"
        names = np.array([str(name) for name in classes])
        if isinstance(rows, pl.DataFrame):
            rows = rows.with_columns(pl.Series(label, names[indices]))
        else:
            rows[label] = names[indices]
        with TemporaryDirectory() as folder:
            try:
                training = train(rows, output=Path(folder, "model.onnx"), **options | {"label": label})
            except CertificationError as error:  # its last line names a file that is about to go
                raise CertificationError(str(error).partition("\nThe model is kept")[0]) from None
            content = training.path.read_bytes()
        order = [Vocabulary(training.manifest.classes).find(tidy(name)) for name in names]
        if None in order or len(set(order)) < len(order):
            raise DataError(
                f"Demur reads the classes {names.tolist()} as {training.manifest.classes}. Rename them."
            )
        self.classes_, self.model_, self._content = classes, training.model, content
        self._order = np.array(order, np.intp)
        return self

    def predict(self, X: Any) -> NDArray[Any]:
        """The likeliest class, also where the model abstains."""
        likeliest = self.predict_proba(X).argmax(1)
        return np.asarray(self.classes_[likeliest])

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """In the order of `classes_`."""
        probability = self._output("probability", X)[:, self._order].astype(np.float64)
        return np.asarray(probability / probability.sum(1, keepdims=True))

    def abstain(self, X: Any) -> NDArray[np.bool_]:
        return self._output("abstain", X)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model file. It holds no other step of a pipeline."""
        validation.check_is_fitted(self, "model_")
        model_file.write(self._content, Path(path))

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "model_"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "_content" in state:
            self.model_ = Model(self._content, "model")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _frame(self, X: Any, *, reset: bool) -> Any:
        """A new frame, with the names that the columns had in `fit`."""
        is_pandas = is_frame(X, "pandas")
        is_typed = is_pandas or isinstance(X, pl.DataFrame)
        X = validation.validate_data(
            self, X, reset=reset, skip_check_array=is_typed, ensure_all_finite="allow-nan"
        )
        if reset:
            numbered = [f"x{place}" for place in range(X.shape[1])]
            self._columns = pandas_names(X) if is_pandas else X.columns if is_typed else numbered
        if is_pandas:
            return X.set_axis(self._columns, axis=1).reset_index(drop=True).copy(deep=False)
        if is_typed:
            return X.select(pl.nth(place).alias(name) for place, name in enumerate(self._columns))
        return pl.DataFrame(X.astype(np.float64), self._columns, orient="row")

    def _output(self, name: str, X: Any) -> NDArray[Any]:
        validation.check_is_fitted(self, "model_")
        model, frame = self.model_, self._frame(X, reset=False)
        parts = []
        for first in range(0, max(1, len(frame)), step := model.batch_rows):
            rows = model.packer.pack_rows(rows_of(frame[first : first + step]) or [], first=first)
            parts.append(model.run(model.packer.stack(rows or [model.packer.blank]))[name][: len(rows)])
        return np.concatenate(parts)
