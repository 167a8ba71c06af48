import warnings

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from catboost import CatBoostClassifier
from lightgbm import LGBMClassifier
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import (
    BaggingClassifier,
    GradientBoostingClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
    StackingClassifier,
    VotingClassifier,
)
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import (
    FunctionTransformer,
    OneHotEncoder,
    OrdinalEncoder,
    QuantileTransformer,
    StandardScaler,
    TargetEncoder,
)
from sklearn.svm import SVC, LinearSVC
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier, XGBRFClassifier

from demur_model.errors import ConversionError, DataError
from tests.support.own_models import NUMBERS, WORDS, features, plant

THREE = ("ok", "worn", "broken")
PLAIN = [*NUMBERS, "stops", "serviced"]


def boosted(**options):
    return LGBMClassifier(
        n_estimators=20, verbose=-1, n_jobs=1, min_data_per_group=5, max_cat_to_onehot=2, **options
    )


def extreme(**options):
    return XGBClassifier(n_estimators=10, n_jobs=1, **options)


def cat_boost(**options):
    return CatBoostClassifier(20, verbose=0, thread_count=1, allow_writing_files=False, **options)


def prepared(encoder, final, numbers="passthrough", **options):
    return make_pipeline(make_column_transformer((encoder, WORDS), remainder=numbers, **options), final)


def usual_preparation(final):
    words = make_pipeline(SimpleImputer(strategy="most_frequent"), OneHotEncoder(handle_unknown="ignore"))
    return prepared(words, final, make_pipeline(SimpleImputer(add_indicator=True), StandardScaler()))


def ordinal():
    return OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1)


def fit(model, frame, numbered=False):
    with warnings.catch_warnings(action="ignore"):
        return model.fit(
            features(frame), frame["state"].astype("category").cat.codes if numbered else frame["state"]
        )


def assert_same(answer, model, frame):
    probabilities, labels = answer(frame)
    with warnings.catch_warnings(action="ignore"):
        np.testing.assert_array_equal(
            np.asarray(model.classes_)[labels], np.ravel(model.predict(features(frame)))
        )
        if hasattr(model, "predict_proba"):
            np.testing.assert_allclose(probabilities, model.predict_proba(features(frame)), atol=1e-3)
    assert (labels >= 0).all()


def with_unseen(frame):
    return frame.assign(line=frame["line"].mask(frame.index % 10 == 0, "Z"))


PIPELINES = {
    "imputers and one-hot": lambda: usual_preparation(LogisticRegression()),
    "a forest, whose votes tie": lambda: usual_preparation(RandomForestClassifier(10, random_state=0)),
    "a network": lambda: usual_preparation(MLPClassifier((8,), max_iter=20, random_state=0)),
    "calibrated": lambda: usual_preparation(CalibratedClassifierCV(GaussianNB(), cv=2)),
    "a search": lambda: GridSearchCV(
        usual_preparation(LogisticRegression()), {"logisticregression__C": [1]}, cv=2
    ),
    "a gap as a category, and rare ones merged": lambda: prepared(
        OneHotEncoder(handle_unknown="infrequent_if_exist", min_frequency=0.08, drop="if_binary"),
        GradientBoostingClassifier(n_estimators=10),
        SimpleImputer(),
    ),
    "a constant for a gap": lambda: prepared(
        make_pipeline(
            SimpleImputer(strategy="constant", fill_value="missing", add_indicator=False), TargetEncoder()
        ),
        LogisticRegression(),
        make_pipeline(SimpleImputer(), make_union(StandardScaler(), PCA(2))),
    ),
    "gaps that reach the trees": lambda: prepared(ordinal(), HistGradientBoostingClassifier(max_iter=10)),
    "gaps that reach a forest": lambda: prepared(ordinal(), RandomForestClassifier(10, random_state=0)),
    "LightGBM": lambda: prepared(ordinal(), boosted()).set_output(transform="pandas"),
    "CatBoost": lambda: prepared(TargetEncoder(), cat_boost()),
    "XGBoost after scaling": lambda: usual_preparation(XGBClassifier(n_estimators=20, n_jobs=1)),
    "XGBoost on a sparse matrix": lambda: prepared(
        OneHotEncoder(handle_unknown="ignore"), XGBClassifier(n_estimators=20, n_jobs=1), sparse_threshold=1
    ),
    "no probabilities": lambda: usual_preparation(LinearSVC()),
    "a ridge": lambda: usual_preparation(RidgeClassifier()),
    "an SVM": lambda: usual_preparation(SVC()),
    "a LightGBM forest": lambda: prepared(
        ordinal(), boosted(boosting_type="rf", subsample=0.7, subsample_freq=1)
    ),
    "LightGBM, with 0 as a gap": lambda: prepared(ordinal(), boosted(zero_as_missing=True)),
    "XGBoost's dart": lambda: prepared(ordinal(), extreme(booster="dart", rate_drop=0.3)),
    "an XGBoost forest": lambda: prepared(ordinal(), XGBRFClassifier(n_estimators=5, n_jobs=1)),
    "a soft vote, with XGBoost": lambda: usual_preparation(
        VotingClassifier(
            [("a", LogisticRegression()), ("b", "drop"), ("c", extreme())], voting="soft", weights=[1, 5, 2]
        )
    ),
    "a hard vote of pipelines": lambda: VotingClassifier(
        [("a", usual_preparation(LinearSVC())), ("b", prepared(ordinal(), boosted()))]
    ),
    "calibrated LightGBM": lambda: prepared(ordinal(), CalibratedClassifierCV(boosted(), cv=2)),
    "calibrated XGBoost, by steps": lambda: prepared(
        ordinal(), CalibratedClassifierCV(extreme(), cv=2, method="isotonic")
    ),
    "a calibrated pipeline": lambda: CalibratedClassifierCV(usual_preparation(LogisticRegression()), cv=2),
    "a pipeline with a temperature": lambda: CalibratedClassifierCV(
        usual_preparation(LinearSVC()), cv=2, method="temperature", ensemble=False
    ),
    "a stack with boosters": lambda: usual_preparation(
        StackingClassifier([("a", boosted()), ("b", LinearSVC())], cv=2, passthrough=True)
    ),
    "a logarithm": lambda: prepared(
        ordinal(), LogisticRegression(), make_pipeline(SimpleImputer(), FunctionTransformer(np.log1p))
    ).set_params(columntransformer__ordinalencoder__encoded_missing_value=-2),
}


@pytest.mark.parametrize("classes", [THREE[:2], THREE], ids=["two", "three"])
@pytest.mark.parametrize("name", PIPELINES)
def test_a_pipeline_answers_as_the_original_on_new_rows_with_gaps_and_unseen_categories(
    name, classes, converted
):
    training, given, new = (plant(400, seed, 0.1, classes) for seed in range(3))
    model = fit(PIPELINES[name](), training, numbered="XGBoost" in name)
    answer = converted(model, given)
    assert_same(answer, model, with_unseen(new))
    probabilities, labels = answer(new)
    assert (probabilities.argmax(1) == labels).mean() > 0.9


@pytest.mark.parametrize("library", ["LightGBM", "XGBoost"])
@pytest.mark.parametrize("ordered", [False, True])
def test_a_boosters_own_categories_keep_their_codes_though_the_rows_given_lack_some(
    library, ordered, converted
):
    kinds = {
        "line": pd.CategoricalDtype(list("FEDCBA"), ordered),
        "shift": pd.CategoricalDtype(["night", "day"]),
    }
    training, given, new = (plant(600, seed, 0.1) for seed in range(3))
    model = (
        boosted()
        if library == "LightGBM"
        else XGBClassifier(n_estimators=20, enable_categorical=True, n_jobs=1)
    )
    fit(model, training.astype(kinds), numbered=True)
    answer = converted(model, given[given["line"] != "D"].iloc[:, ::-1])
    assert_same(answer, model, new.astype(kinds))


@pytest.mark.parametrize("make", [boosted, cat_boost, DecisionTreeClassifier, XGBClassifier])
def test_a_model_of_an_array_takes_the_columns_in_order(make, converted):
    training, given = (plant(300, seed)[[*PLAIN, "state"]] for seed in range(2))
    model = make().fit(features(training).to_numpy(float), training["state"] == "worn")
    probabilities, _ = converted(model, given)(given)
    np.testing.assert_allclose(probabilities, model.predict_proba(features(given).to_numpy(float)), atol=1e-4)
    with pytest.raises(DataError, match="takes 4 columns without names, and The DataFrame has 5"):
        converted(model, given.assign(extra=1.0))


def test_boosters_of_the_libraries_own_interfaces(converted):
    training, given = (plant(300, seed, 0.1)[[*PLAIN, "state"]] for seed in range(2))
    rows, worn = features(training), training["state"] == "worn"
    light = lightgbm.train({"objective": "binary", "verbose": -1}, lightgbm.Dataset(rows, worn), 10)
    extreme = xgboost.train({"objective": "binary:logistic"}, xgboost.DMatrix(rows, worn), 10)
    for booster, predict in ((light, light.predict), (extreme, extreme.inplace_predict)):
        np.testing.assert_allclose(
            converted(booster, given)(given)[0][:, 1], predict(features(given)), atol=1e-4
        )


@pytest.mark.parametrize(
    ("make", "classes"),
    [
        (lambda: boosted(objective="multiclassova", sigmoid=0.7), THREE),
        (lambda: extreme(objective="multi:softmax"), THREE),
        (lambda: extreme(objective="binary:hinge"), THREE[:2]),
        (lambda: extreme(missing=2), THREE[:2]),
    ],
)
def test_a_boosters_other_objectives_and_markers(make, classes, converted):
    training, given = (plant(300, seed, 0.1, classes)[[*PLAIN, "state"]] for seed in range(2))
    model = fit(make(), training, numbered=True)
    assert_same(converted(model, given), model, given)


@pytest.mark.parametrize("marker", [None, np.nan])
def test_an_imputer_for_words_that_are_none(marker, converted):
    imputer = SimpleImputer(missing_values=marker, strategy="constant", fill_value="unknown")
    model = prepared(make_pipeline(imputer, OneHotEncoder()), boosted())
    training, given = (plant(300, seed, 0.1) for seed in range(2))
    for frame in (training, given):
        frame[WORDS] = frame[WORDS].astype(object).where(frame[WORDS].notna(), None)
    assert_same(converted(fit(model, training), given), model, given)


def test_a_calibrated_booster_keeps_its_own_categories(converted):
    kinds = {"line": pd.CategoricalDtype(list("FEDCBA")), "shift": pd.CategoricalDtype(["night", "day"])}
    training, given = (plant(400, seed, 0.1).astype(kinds) for seed in range(2))
    model = fit(
        CalibratedClassifierCV(FrozenEstimator(fit(boosted(), training))), plant(200, 2).astype(kinds)
    )
    assert_same(converted(model, given), model, given)


def test_early_stopping_counts(converted):
    training, given = (plant(300, seed)[[*PLAIN, "state"]] for seed in range(2))
    rows, check = ((features(each), each["state"] == "worn") for each in (training, given))
    model = XGBClassifier(early_stopping_rounds=5, n_jobs=1).fit(*rows, eval_set=[check], verbose=False)
    assert model.best_iteration + 1 < model.get_booster().num_boosted_rounds()
    assert_same(converted(model, given), model, given)


def test_numbers_and_booleans_that_are_encoded_become_categories_and_dropped_columns_need_not_be_there(
    converted,
):
    columns = make_column_transformer(
        (OneHotEncoder(), ["stops", "serviced"]), (StandardScaler(), ["stops", "load"])
    )
    model = fit(make_pipeline(columns, LogisticRegression()), plant(300))
    answer = converted(model, plant(300, 1)[["state", "serviced", "load", "stops"]])
    assert [(each.name, each.kind, each.categories) for each in answer.views[0].columns] == [
        ("serviced", "boolean", ()),
        ("load", "number", ()),
        ("stops", "category", ("1", "2", "3", "4")),
    ]
    assert_same(answer, model, plant(300, 2))


def test_a_row_on_which_the_original_raises_an_error_has_no_label(converted):
    model = fit(prepared(OneHotEncoder(), GradientBoostingClassifier(n_estimators=5)), plant(300))
    given = with_unseen(plant(300, 1, 0.03))
    _, labels = converted(model, given)(given)
    np.testing.assert_array_equal(labels < 0, given.isna().any(axis=1) | (given["line"] == "Z"))


@pytest.mark.parametrize("inside", [False, True])
def test_a_threshold_keeps_its_labels(inside, converted):
    moved = FixedThresholdClassifier(
        LogisticRegression() if inside else usual_preparation(LogisticRegression()), threshold=0.2
    )
    model = fit(usual_preparation(moved) if inside else moved, plant(300))
    probabilities, labels = (answer := converted(model, plant(300, 1)))(plant(300, 2))
    assert (probabilities.argmax(1) != labels).mean() > 0.05
    assert_same(answer, model, plant(300, 2))


class Doubler(TransformerMixin, BaseEstimator):
    def fit(self, rows, labels=None):
        return self

    def transform(self, rows):
        return rows * 2


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (
            lambda: prepared(ordinal(), LogisticRegression(), Doubler()),
            r"'remainder' \(Doubler\).*no converter",
        ),
        (
            lambda: prepared(ordinal(), boosted(), FunctionTransformer(np.cos)),
            r"\(FunctionTransformer\).*Python function",
        ),
        (lambda: prepared(ordinal(), boosted(), QuantileTransformer()), r"\(QuantileTransformer\)"),
        (
            lambda: prepared(
                ordinal(), BaggingClassifier(make_pipeline(QuantileTransformer(), GaussianNB()), 2)
            ),
            "the QuantileTransformer inside it",
        ),
        (lambda: prepared(ordinal(), BaggingClassifier(boosted(), 2)), "the LGBMClassifier inside it"),
        (lambda: prepared(ordinal(), boosted(linear_tree=True)), "linear_tree=True"),
        (lambda: cat_boost(cat_features=WORDS), "CatBoostClassifier .* its own categories"),
        (
            lambda: HistGradientBoostingClassifier(max_iter=2, categorical_features=WORDS),
            "its own categories",
        ),
        (
            lambda: prepared(ordinal(), boosted()).set_params(
                columntransformer__transformer_weights={"remainder": 2.0}
            ),
            r"\(ColumnTransformer\) gives other values",
        ),
    ],
)
def test_a_step_that_cannot_be_converted_is_refused_by_name(make, message, converted):
    with pytest.raises(ConversionError, match=f"{message}.* --scores"):
        converted(fit(make(), plant(200)), plant(200, 1))


def test_a_real_difference_is_refused(converted):
    model = fit(usual_preparation(LogisticRegression()), plant(200))
    honest = model.predict
    model.predict = lambda rows: np.where(rows["line"] == "F", "worn", honest(rows))
    with pytest.raises(ConversionError, match=r"LogisticRegression gives .* another label on [1-9]"):
        converted(model, plant(200, 1))


def test_a_column_too_precise_for_float32_is_named(converted):
    training, given = (plant(300, seed)[[*PLAIN, "state"]] for seed in range(2))
    training, given = (each.assign(load=each["load"] + 1.7e9) for each in (training, given))
    with pytest.raises(ConversionError, match="'load' has more digits"):
        converted(fit(boosted(), training), given)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (LogisticRegression(), "isn't fitted"),
        (LinearRegression().fit([[0], [1]], [0, 1]), "isn't a fitted classifier"),
        ({"weights": 1}, "A dict can't be wrapped"),
    ],
)
def test_what_is_no_fitted_classifier_is_refused(model, message, converted):
    with pytest.raises(ConversionError, match=message):
        converted(model, plant(20))
