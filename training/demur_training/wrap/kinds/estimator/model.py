"""A fitted classifier or pipeline, as it is in memory."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted
from torch import nn

from demur_model.errors import ConversionError
from demur_training.wrap.inputs import Feature, GivenRows, Offered
from demur_training.wrap.kinds.estimator.steps import Flow, convert_estimator
from demur_training.wrap.kinds.estimator.structure import ColumnSurvey, library_of, steps_of
from demur_training.wrap.layers import Cells, Decimals
from demur_training.wrap.table_model import Reference, TableModel


class EstimatorModel(TableModel):
    def __init__(self, estimator: Any) -> None:
        self._estimator, self._steps = estimator, steps_of(estimator)
        self.name = type(self._steps[-1][1] if self._steps else estimator).__name__
        self._is_booster = self.name == "Booster"
        if not self._is_booster:
            self.classes = _classes_of(estimator)
        first = self._steps[0][1]
        self._names, self._width = library_of(first).names(first), library_of(first).width(first)
        self._features: list[Feature] = []
        self._native: set[int] = set()

    def settings(self) -> Mapping[str, Any]:
        return library_of(self._estimator).settings(self._estimator)

    def packages(self) -> set[str]:
        parts = [self._estimator, *self.settings().values(), *(step for _, step in self._steps)]
        made_with = {
            type(each).__module__.partition(".")[0]
            for each in parts
            if hasattr(each, "predict") or hasattr(each, "fit")
        }
        return made_with | {"skl2onnx"}

    def features(self, offered: Offered) -> list[Feature]:
        if self._names is None:
            columns = offered.in_order(self._width)
        else:
            columns = [offered.find(name) or str(name) for name in self._names]
        survey = ColumnSurvey(self._estimator, columns, offered.worded)
        self._native = survey.native
        self._features = [
            Feature(offered.named(name), survey.levels(place)) if place in survey.used else Feature(None)
            for place, name in enumerate(columns)
        ]
        return self._features

    def convert(self, features: Sequence[Feature], sample: GivenRows) -> nn.Module:
        decimals = Decimals(sample)
        with warnings.catch_warnings(action="ignore"):
            cells = decimals(Cells(sample.cells)).values
            flow = Flow(self._frame(sample.raw_columns), cells, [each.levels for each in features])
            return nn.Sequential(decimals, convert_estimator(self._estimator, flow))

    def answer(self, raw_columns: Sequence[NDArray[Any]]) -> Reference:
        with warnings.catch_warnings(action="ignore"):
            scores = self._probabilities(raw_columns)
            if self.classes is None:
                return Reference(scores.argmax(1), scores)
            labels = np.ravel(self._estimator.predict(self._frame(raw_columns)))
        # CatBoost gives a class that is a boolean as text.
        return Reference(pd.Index(map(str, self.classes)).get_indexer(labels.astype(str)), scores)

    def _probabilities(self, raw_columns: Sequence[NDArray[Any]]) -> Any:
        return library_of(self._estimator).probabilities(self._estimator, self._frame(raw_columns))

    def _frame(self, raw_columns: Sequence[NDArray[Any]]) -> Any:
        columns = {}
        for place, (feature, cells) in enumerate(zip(self._features, raw_columns, strict=True)):
            columns[place] = pd.Series(cells, dtype=cells.dtype)
            if feature.levels and place in self._native:
                codes = pd.Index(feature.levels.known).get_indexer(cells)
                columns[place] = pd.Series(pd.Categorical.from_codes(codes, feature.levels.known))
        frame = pd.DataFrame(columns)
        if self._names is None and not self._native:
            return frame.to_numpy()
        return frame if self._names is None else frame.set_axis(self._names, axis=1)


def _classes_of(estimator: Any) -> tuple[Any, ...]:
    name = type(estimator).__name__
    if not hasattr(estimator, "predict"):
        raise ConversionError(
            f"A {name} can't be wrapped. Give a fitted classifier or pipeline of scikit-learn, LightGBM, "
            "XGBoost or CatBoost, a torch module, or an ONNX file."
        )
    try:
        check_is_fitted(estimator)
    except NotFittedError:
        raise ConversionError(f"The {name} isn't fitted yet.") from None
    except (TypeError, AttributeError):  # not of scikit-learn's kind, which is said by name later
        pass
    classes = getattr(estimator, "classes_", None)
    if classes is None or np.ndim(classes[:1]) != 1 or len(classes) < 2:
        raise ConversionError(
            f"The {name} isn't a fitted classifier with one label a row and two or more classes."
        )
    return tuple(np.asarray(classes).tolist())
