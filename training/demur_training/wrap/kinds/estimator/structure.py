"""How an estimator is put together, and which of its input columns are categories."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
import skl2onnx
import torch
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import StackingClassifier, VotingClassifier
from sklearn.feature_selection import SelectorMixin
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    OneHotEncoder,
    OrdinalEncoder,
    QuantileTransformer,
    TargetEncoder,
)
from sklearn.utils import _safe_indexing
from torch import Tensor

from demur_model.errors import ConversionError
from demur_training.data.column_names import quoted
from demur_training.wrap.inputs import Levels
from demur_training.wrap.kinds.estimator.boosters import LightGBM, XGBoost
from demur_training.wrap.kinds.estimator.library import CatBoost, Library, refusal

ENCODERS = (OneHotEncoder, OrdinalEncoder, TargetEncoder)
THRESHOLDS = (FixedThresholdClassifier, TunedThresholdClassifierCV)
BRANCHING = (ColumnTransformer, FeatureUnion)
FUNCTIONS: dict[Any, Callable[[Tensor], Tensor]] = {
    np.log1p: torch.log1p,
    np.log: torch.log,
    np.log2: lambda values: values.log() / math.log(2),
    np.log10: lambda values: values.log() / math.log(10),
    np.exp: torch.exp,
    np.sqrt: torch.sqrt,
    np.square: torch.square,
    np.abs: torch.abs,
}
"""What a FunctionTransformer may run."""
_LIBRARIES = {"lightgbm": LightGBM, "xgboost": XGBoost, "catboost": CatBoost}

Origins = list[int | None]
"""For each column at some step, the model's input that it still is, or None."""


def library_of(estimator: Any) -> Library:
    """By the names of its classes' modules, so that no library is imported to ask."""
    packages = (kind.__module__.partition(".")[0] for kind in type(estimator).__mro__)
    return next((_LIBRARIES[name] for name in packages if name in _LIBRARIES), Library)()


def members_of(estimator: Any) -> list[Any]:
    """The classifiers that it is made of, unless skl2onnx converts it whole."""
    if isinstance(estimator, VotingClassifier):
        return list(estimator.estimators_)
    if isinstance(estimator, CalibratedClassifierCV):
        members = [each.estimator for each in estimator.calibrated_classifiers_]
        needs_ours = estimator.method == "temperature"
    elif isinstance(estimator, StackingClassifier):
        members = list(estimator.estimators_)
        needs_ours = not _is_plain(estimator.final_estimator_)
    else:
        return []
    return members if needs_ours or not all(map(_is_plain, members)) else []


def _is_plain(member: Any) -> bool:
    is_alone = [step for _, step in steps_of(member)] == [member]
    return is_alone and library_of(member).needs_skl2onnx and not members_of(member)


def steps_of(step: Any, name: str = "") -> list[tuple[str, Any]]:
    """The steps that do something, in order, each with what to call it in a message."""
    if hasattr(step, "best_estimator_"):  # a search
        return steps_of(step.best_estimator_, name)
    if isinstance(step, FrozenEstimator):
        return steps_of(step.estimator, name)
    if isinstance(step, THRESHOLDS):
        return steps_of(getattr(step, "estimator_", step.estimator), name)
    if isinstance(step, Pipeline):
        return [each for inner_name, inner in step.steps for each in steps_of(inner, inner_name)]
    is_identity = type(step) is FunctionTransformer and step.func is None
    # A sampler acts in training only.
    if step is None or isinstance(step, str) or is_identity or hasattr(step, "fit_resample"):
        return []
    kind = type(step).__name__
    return [(f"The step {quoted(name)} ({kind})" if name else kind, step)]


def branches_of(step: Any, width: int) -> Iterator[tuple[str, Any, list[int]]]:
    """Each branch that gives something, with the places of its input columns."""
    if isinstance(step, FeatureUnion):
        yield from (
            (name, each, list(range(width))) for name, each in step.transformer_list if each != "drop"
        )
        return
    places = pd.DataFrame([range(width)], columns=getattr(step, "feature_names_in_", None))
    for name, branch, columns in step.transformers_:
        if (output := step.output_indices_[name]).stop > output.start:
            yield name, branch, np.ravel(_safe_indexing(places, columns, axis=1)).tolist()


def kept_by(imputer: SimpleImputer) -> list[int]:
    """It drops a column that was empty in training."""
    return [place for place, filling in enumerate(imputer.statistics_) if not pd.isna(filling)]


class ColumnSurvey:
    """Follows the inputs through the steps. One that can't be converted is refused by name."""

    def __init__(self, estimator: Any, columns: Sequence[str], worded: set[str]) -> None:
        self._columns, self._worded = columns, worded
        self._categories: dict[int, list[Any]] = defaultdict(list)
        self._markers: dict[int, list[Any]] = defaultdict(list)
        self.used: set[int | None] = set()
        self.native: set[int] = set()
        """The categories that the last step takes as they are, as pandas' `category`."""
        self._classify(estimator, list(range(len(columns))))

    def _classify(self, estimator: Any, origins: Origins) -> None:
        *transformers, (title, final) = steps_of(estimator)
        origins = self._follow(transformers, origins)
        if members := members_of(final):
            for member in members:
                self._classify(member, origins)
            self.used.update(origins if getattr(final, "passthrough", False) else ())
            return
        has_words = [place is not None and self._columns[place] in self._worded for place in origins]
        for place, categories in library_of(final).categories(final, title, has_words).items():
            if place >= len(origins) or (origin := origins[place]) is None:
                raise refusal(title, "it takes categories that an earlier step makes")
            self._categories[origin] += categories
            self.native.add(origin)
            self.used.add(origin)
        self._take_numbers(title, final, [place for place in origins if place not in self.native])

    def levels(self, place: int) -> Levels | None:
        if not (categories := self._categories.get(place)):
            return None
        # scikit-learn tells None from NaN.
        categories = [*categories, *self._markers[place]]
        only_none = any(each is None for each in categories) and all(each == each for each in categories)
        return Levels.of(categories, gap=None if only_none else np.nan)

    def _follow(self, steps: list[tuple[str, Any]], origins: Origins) -> Origins:
        """Columns beyond those that are returned were made by a step."""
        for title, step in steps:
            origins = origins + [None] * (getattr(step, "n_features_in_", 0) - len(origins))
            if isinstance(step, BRANCHING):
                origins = self._follow_branches(step, origins)
                continue
            self.used.update(origins)
            if type(step) is SimpleImputer:
                for place in origins:
                    if place is not None and (
                        step.missing_values is None or not pd.isna(step.missing_values)
                    ):
                        self._markers[place].append(step.missing_values)
                origins = [origins[place] for place in kept_by(step)]
                continue
            if type(step) in ENCODERS and None not in origins:
                for place, categories in zip(origins, step.categories_, strict=True):
                    assert place is not None
                    self._categories[place] += list(categories)
            else:
                self._take_numbers(title, step, origins)
            origins = []
        return origins

    def _follow_branches(self, step: Any, origins: Origins) -> Origins:
        joined: Origins = []
        for name, branch, places in branches_of(step, len(origins)):
            made = self._follow(steps_of(branch, name), [origins[place] for place in places])
            if isinstance(step, ColumnTransformer):
                joined += made + [None] * (step.output_indices_[name].stop - len(joined) - len(made))
        return joined

    def _take_numbers(self, title: str, step: Any, origins: Origins) -> None:
        self.used.update(origins)
        if isinstance(step, FunctionTransformer):
            if step.func not in FUNCTIONS or step.kw_args:
                known = ", ".join(each.__name__ for each in FUNCTIONS)
                raise refusal(title, f"it runs a Python function, and not one of NumPy's {known}")
        elif library_of(step).needs_skl2onnx:
            _check_converters(title, step)
        for place in origins:
            if place is not None and self._columns[place] in self._worded:
                raise ConversionError(
                    f"{title} gets the column {quoted(self._columns[place])}, which holds words. They can be "
                    "converted only if a OneHotEncoder, OrdinalEncoder or TargetEncoder takes them first."
                )


def _has_converter(step: Any) -> bool:
    try:
        skl2onnx.get_model_alias(type(step))
    except RuntimeError:
        return False
    return True


def _check_converters(title: str, step: Any) -> None:
    """Of a step that skl2onnx takes whole, and of those inside it. A selector's act in training only."""
    has_parts = hasattr(step, "get_params") and not isinstance(step, SelectorMixin)
    for part in (step, *(step.get_params().values() if has_parts else ())):
        name = "it" if part is step else f"the {type(part).__name__} inside it"
        if isinstance(part, QuantileTransformer):
            raise refusal(title, f"the converter for {name} doesn't finish in a useful time")
        if (part is step or not library_of(part).needs_skl2onnx) and not _has_converter(part):
            raise refusal(title, f"skl2onnx has no converter for {name}")
