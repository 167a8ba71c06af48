import pickle

import numpy as np
import polars as pl
import pytest
from sklearn.inspection import permutation_importance
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import demur
from tests.support.own_models import features, plant

QUICK = {"boosting_rounds": 0, "binned_hidden": 0, "folds": 2, "least_steps": 20, "epochs": 10}
ROWS = plant(600, gaps=0.02).iloc[::-1]


@parametrize_with_checks([demur.Classifier(config=QUICK | {"least_steps": 1, "hidden": 8})])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_a_frame_with_words_and_gaps_is_fitted_pickled_and_saved(tmp_path):
    fitted = demur.Classifier(config=QUICK, valid={"stops": (0, 9)}).fit(
        features(ROWS), ROWS["state"] == "worn"
    )
    new = features(plant(50, seed=1)).assign(stops=[10, *[2] * 49])
    pickle.loads(pickle.dumps(fitted)).save(tmp_path / "m.onnx")
    served = demur.load(tmp_path / "m.onnx").predict(new).to_pandas()
    assert (fitted.classes_.tolist(), fitted.model_.manifest.label) == ([False, True], "state")
    assert fitted.predict_proba(pl.from_pandas(new))[:, 1] == pytest.approx(
        served["probability_true"], abs=1e-6
    )
    assert fitted.abstain(new).tolist() == served["abstain"].tolist()
    assert fitted.abstain(new)[0]
    assert not fitted.abstain(new).all()
    importance = permutation_importance(
        fitted, features(ROWS), ROWS["state"] == "worn", n_repeats=2, random_state=0
    )
    assert importance.importances_mean[0] > 0.05


def test_arrays_cross_validate_in_a_pipeline_with_classes_in_another_order_than_demurs():
    y = np.array(["10", "9", "b"])[np.arange(90) % 3]
    X = np.random.default_rng(0).normal(size=(90, 2)) + 5 * (np.arange(90) % 3)[:, None]
    assert (
        cross_val_score(make_pipeline(StandardScaler(), demur.Classifier(config=QUICK)), X, y, cv=2).min()
        > 0.9
    )


def test_mistakes_are_named():
    with pytest.raises(TypeError, match="max_eror"):
        demur.Classifier(max_eror=0.1)
    with pytest.raises(demur.DataError, match="Rename them"):
        demur.Classifier(config=QUICK).fit(np.arange(30.0)[:, None], ["a", "b", "null"] * 10)
