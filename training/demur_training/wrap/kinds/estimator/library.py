"""What differs between the libraries: their converters, their own categories, and how they are asked."""

import copy
import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
import skl2onnx
from numpy.typing import NDArray
from skl2onnx.common.data_types import DoubleTensorType, FloatTensorType
from sklearn.ensemble import ExtraTreesClassifier, HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

from demur_model import names
from demur_model.errors import ConversionError
from demur_training.wrap.graphs import ML
from demur_training.wrap.kinds.estimator.trees import restore_gap_directions, restore_thresholds

ENCODE_FIRST = "Put an OrdinalEncoder, a TargetEncoder or a OneHotEncoder before it, in a pipeline"


def refusal(title: str, cause: str) -> ConversionError:
    return ConversionError(f"{title} can't be converted to ONNX: {cause.rstrip('.')}.")


def with_skl2onnx(step: Any, width: int, *, double: bool = False, raw: bool = False) -> onnx.ModelProto:
    inputs = [("cells", (DoubleTensorType if double else FloatTensorType)([None, width]))]
    # By default it multiplies by the scale's reciprocal, which rounds differently.
    options: dict[Any, Any] = {StandardScaler: {"div": "div"}} | (
        {id(step): {"raw_scores": True}} if raw else {}
    )
    model: onnx.ModelProto = skl2onnx.convert_sklearn(
        step, initial_types=inputs, target_opset={"": names.OPSET, ML: 3}, options=options
    )
    return model


class Library:
    """scikit-learn, and whatever else has a converter registered with skl2onnx."""

    needs_skl2onnx = True

    def names(self, estimator: Any) -> list[Any] | None:
        return None if (given := getattr(estimator, "feature_names_in_", None)) is None else list(given)

    def settings(self, estimator: Any) -> dict[str, Any]:
        if not hasattr(estimator, "get_params"):
            return dict(getattr(estimator, "params", {}))
        # A search is recorded by what it found.
        return dict(getattr(estimator, "best_estimator_", estimator).get_params())

    def width(self, estimator: Any) -> int | None:
        return getattr(estimator, "n_features_in_", None) or None

    def categories(self, estimator: Any, title: str, has_words: Sequence[bool]) -> dict[int, list[Any]]:
        """Those that it takes without an encoder, by column and in the order of their codes."""
        if np.any(getattr(estimator, "is_categorical_", False)):
            raise refusal(title, f"skl2onnx doesn't take its own categories. {ENCODE_FIRST}")
        return {}

    def convert(self, estimator: Any, title: str, width: int, *, raw: bool) -> onnx.ModelProto:
        """Its scores are probabilities, if it has any. `raw` asks for those of its decision function."""
        if (
            isinstance(classes := vars(estimator).get("classes_"), np.ndarray)
            and classes.dtype.kind in "biuf"
        ):
            # Some converters take no other type of number.
            estimator = copy.copy(estimator)
            estimator.classes_ = classes.astype(np.int64)
        model = with_skl2onnx(estimator, width, raw=raw and hasattr(estimator, "predict_proba"))
        if isinstance(estimator, HistGradientBoostingClassifier):
            nodes = np.concatenate([tree.nodes for trees in estimator._predictors for tree in trees])
            restore_thresholds(model, nodes[["feature_idx", "num_threshold"]].tolist())
        elif isinstance(estimator, DecisionTreeClassifier | RandomForestClassifier | ExtraTreesClassifier):
            restore_gap_directions(
                model, [each.tree_ for each in getattr(estimator, "estimators_", [estimator])]
            )
        return model

    def probabilities(self, estimator: Any, rows: Any) -> NDArray[Any] | None:
        return np.asarray(estimator.predict_proba(rows)) if hasattr(estimator, "predict_proba") else None


class CatBoost(Library):
    needs_skl2onnx = False

    def names(self, estimator: Any) -> list[Any] | None:
        given = estimator.feature_names_
        return None if given == [str(place) for place in range(len(given))] else list(given)

    def width(self, estimator: Any) -> int:
        return len(estimator.feature_names_)

    def categories(self, estimator: Any, title: str, has_words: Sequence[bool]) -> dict[int, list[Any]]:
        if estimator.get_cat_feature_indices() or estimator.get_text_feature_indices():
            raise refusal(title, f"CatBoost doesn't export its own categories or texts. {ENCODE_FIRST}")
        return {}

    def convert(self, estimator: Any, title: str, width: int, *, raw: bool) -> onnx.ModelProto:
        from catboost.utils import convert_to_onnx_object

        # It can't export classes that are booleans or fractions.
        estimator, numbers = estimator.copy(), list(range(len(estimator.classes_)))
        classes = {"class_label_type": "Integer", "class_names": numbers, "class_to_label": numbers}
        estimator.get_metadata()["class_params"] = json.dumps(classes | {"classes_count": 0})
        model: onnx.ModelProto = convert_to_onnx_object(estimator)
        return model
