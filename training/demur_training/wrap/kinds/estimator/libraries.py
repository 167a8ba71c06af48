"""What differs between the libraries: their converters, their own categories, and how they are asked."""

import copy
import json
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import onnx
import onnxmltools
import skl2onnx
from numpy.typing import NDArray
from onnxmltools.convert.common.data_types import FloatTensorType as BoosterInput
from skl2onnx.common.data_types import DoubleTensorType, FloatTensorType
from sklearn.ensemble import ExtraTreesClassifier, HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

from demur_model import names
from demur_model.errors import ConversionError
from demur_training.wrap.graphs import ML
from demur_training.wrap.kinds.estimator.trees import restore_gap_directions, restore_thresholds

# The converters copy a subtree for each category that leads to it.
MOST_TREE_NODES = 2_000_000
_ENCODE_FIRST = "Put an OrdinalEncoder, a TargetEncoder or a OneHotEncoder before it, in a pipeline"


def refusal(title: str, cause: str) -> ConversionError:
    return ConversionError(f"{title} can't be converted to ONNX: {cause.rstrip('.')}.")


def with_skl2onnx(step: Any, width: int, *, double: bool = False) -> onnx.ModelProto:
    inputs = [("cells", (DoubleTensorType if double else FloatTensorType)([None, width]))]
    # By default it multiplies by the scale's reciprocal, which rounds differently.
    options = {StandardScaler: {"div": "div"}}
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
            raise refusal(title, f"skl2onnx doesn't take its own categories. {_ENCODE_FIRST}")
        return {}

    def convert(self, estimator: Any, width: int) -> onnx.ModelProto:
        if (
            isinstance(classes := vars(estimator).get("classes_"), np.ndarray)
            and classes.dtype.kind in "biuf"
        ):
            # Some converters take no other type of number.
            estimator = copy.copy(estimator)
            estimator.classes_ = classes.astype(np.int64)
        model = with_skl2onnx(estimator, width)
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


class LightGBM(Library):
    needs_skl2onnx = False

    def names(self, estimator: Any) -> list[Any] | None:
        given = self._booster(estimator).feature_name()
        return None if given == [f"Column_{place}" for place in range(len(given))] else list(given)

    def width(self, estimator: Any) -> int:
        return int(self._booster(estimator).num_feature())

    def categories(self, estimator: Any, title: str, has_words: Sequence[bool]) -> dict[int, list[Any]]:
        booster = self._booster(estimator)
        dump = booster.dump_model()
        if sum(_copied_nodes(tree["tree_structure"]) for tree in dump["tree_info"]) > MOST_TREE_NODES:
            raise refusal(title, f"its trees would grow to over {MOST_TREE_NODES:,} nodes. {_ENCODE_FIRST}")
        if not (lists := booster.pandas_categorical):
            return {}
        declared = booster.params.get("categorical_column") or booster.params.get("categorical_feature") or []
        # It keeps the lists, but not which columns they are for, and an ordered one isn't declared.
        for places in (sorted(declared), sorted({*declared, *np.flatnonzero(has_words).tolist()})):
            if len(places) == len(lists):
                return dict(zip(places, lists, strict=True))
        raise refusal(title, f"it doesn't say which columns its categories are for. {_ENCODE_FIRST}")

    def convert(self, estimator: Any, width: int) -> onnx.ModelProto:
        booster = self._booster(estimator)
        model: onnx.ModelProto = onnxmltools.convert_lightgbm(
            booster, initial_types=[("cells", BoosterInput([None, width]))], zipmap=False
        )
        trees = booster.dump_model()["tree_info"]
        restore_thresholds(model, (split for tree in trees for split in _splits(tree["tree_structure"])))
        return model

    def probabilities(self, estimator: Any, rows: Any) -> NDArray[Any] | None:
        return (
            super().probabilities(estimator, rows)
            if hasattr(estimator, "booster_")
            else _both(estimator.predict(rows))
        )

    def _booster(self, estimator: Any) -> Any:
        return getattr(estimator, "booster_", estimator)


class XGBoost(Library):
    needs_skl2onnx = False

    def names(self, estimator: Any) -> list[Any] | None:
        return list(self._booster(estimator).feature_names or []) or None

    def settings(self, estimator: Any) -> dict[str, Any]:
        if hasattr(estimator, "get_booster"):
            return super().settings(estimator)
        return dict(json.loads(estimator.save_config())["learner"])

    def width(self, estimator: Any) -> int:
        return int(self._booster(estimator).num_features())

    def categories(self, estimator: Any, title: str, has_words: Sequence[bool]) -> dict[int, list[Any]]:
        booster = self._booster(estimator)
        if not (places := [place for place, kind in enumerate(booster.feature_types or []) if kind == "c"]):
            return {}
        if (
            sum(_copied_nodes(json.loads(tree)) for tree in booster.get_dump(dump_format="json"))
            > MOST_TREE_NODES
        ):
            raise refusal(title, f"its trees would grow to over {MOST_TREE_NODES:,} nodes. {_ENCODE_FIRST}")
        # One that was trained on codes, or by a release before 3.1, has no lists, and is given codes.
        if not hasattr(booster, "get_categories") or (kept := booster.get_categories(True)).empty():
            return {}
        return {place: kept.to_arrow()[place][1].to_pylist() for place in places}

    def convert(self, estimator: Any, width: int) -> onnx.ModelProto:
        booster = self._booster(estimator := copy.deepcopy(estimator))
        # The converter knows neither names nor the splits of a column of booleans or whole numbers.
        kinds = booster.feature_types
        booster.feature_names, booster.feature_types = (
            None,
            kinds and ["c" if k == "c" else "float" for k in kinds],
        )
        model: onnx.ModelProto = onnxmltools.convert_xgboost(
            estimator, initial_types=[("cells", BoosterInput([None, width]))]
        )
        return model

    def probabilities(self, estimator: Any, rows: Any) -> NDArray[Any] | None:
        if hasattr(estimator, "get_booster"):
            return super().probabilities(estimator, rows)
        return _both(estimator.inplace_predict(rows))

    def _booster(self, estimator: Any) -> Any:
        return estimator.get_booster() if hasattr(estimator, "get_booster") else estimator


class CatBoost(Library):
    needs_skl2onnx = False

    def names(self, estimator: Any) -> list[Any] | None:
        given = estimator.feature_names_
        return None if given == [str(place) for place in range(len(given))] else list(given)

    def width(self, estimator: Any) -> int:
        return len(estimator.feature_names_)

    def categories(self, estimator: Any, title: str, has_words: Sequence[bool]) -> dict[int, list[Any]]:
        if estimator.get_cat_feature_indices() or estimator.get_text_feature_indices():
            raise refusal(title, f"CatBoost doesn't export its own categories or texts. {_ENCODE_FIRST}")
        return {}

    def convert(self, estimator: Any, width: int) -> onnx.ModelProto:
        from catboost.utils import convert_to_onnx_object

        # It can't export classes that are booleans or fractions.
        estimator, numbers = estimator.copy(), list(range(len(estimator.classes_)))
        classes = {"class_label_type": "Integer", "class_names": numbers, "class_to_label": numbers}
        estimator.get_metadata()["class_params"] = json.dumps(classes | {"classes_count": 0})
        model: onnx.ModelProto = convert_to_onnx_object(estimator)
        return model


_LIBRARIES = {"lightgbm": LightGBM, "xgboost": XGBoost, "catboost": CatBoost}


def library_of(estimator: Any) -> Library:
    """By the names of its classes' modules, so that no library is imported to ask."""
    packages = (kind.__module__.partition(".")[0] for kind in type(estimator).__mro__)
    return next((_LIBRARIES[name] for name in packages if name in _LIBRARIES), Library)()


def _both(probabilities: NDArray[Any]) -> NDArray[Any]:
    return probabilities if probabilities.ndim == 2 else np.column_stack([1 - probabilities, probabilities])


def _splits(node: dict[str, Any]) -> Iterator[tuple[int, float]]:
    """The column and the threshold of each split on a number, in a tree of LightGBM's dump."""
    if "left_child" in node:
        if node["decision_type"] == "<=":
            yield node["split_feature"], node["threshold"]
        yield from _splits(node["left_child"])
        yield from _splits(node["right_child"])


def _copied_nodes(node: dict[str, Any]) -> int:
    """The size of a tree in LightGBM's or XGBoost's dump, once each split on categories is a chain."""
    if "left_child" in node:
        taken, other, ways = node["left_child"], node["right_child"], str(node["threshold"]).count("||") + 1
    elif "children" in node:
        taken, other = sorted(node["children"], key=lambda child: child["nodeid"] != node["yes"])
        ways = np.size(node.get("split_condition", 0))
    else:
        return 1
    return int(ways * (1 + _copied_nodes(taken)) + _copied_nodes(other))
