"""The default recipe on the kinds of column that real tables have."""

import sys

import lightgbm
import numpy as np
import polars as pl
import pytest
import torch

import demur
from demur_model.nn.features import FeatureLayout
from demur_training.data.loading import load_training
from demur_training.data.selection import Selection
from demur_training.fit.pipeline import prepare
from demur_training.fit.recipes.robust.learners.learner import LabelledCells
from demur_training.fit.recipes.robust.learners.trees import BoostedTrees, tree_graph
from demur_training.reporter import Reporter
from tests.support.fitting import Fit, blobs

QUICK = {"epochs": 10, "least_steps": 150, "joint_hidden": 48, "binned_hidden": 32, "boosting_rounds": 100}


def heavy_tail(random, rows):
    values = random.lognormal(0, 3, rows)
    return values, values > 1


def mostly_zero(random, rows):
    counts = random.poisson(6, rows) * (random.random(rows) < 0.3) * random.choice([1, 1, 1, 200], rows)
    return counts, (counts > 0) & (counts < 7)


def telling_gaps(random, rows):
    gaps = random.random(rows) < 0.4
    return np.where(gaps, np.nan, random.normal(size=rows)), gaps


def stripes(random, rows):
    values = random.uniform(0, 8, rows)
    return values, values % 2 < 1


def many_categories(random, rows):
    codes = random.integers(60, size=rows)
    return [f"c{code}" for code in codes], codes % 3 == 0


def table_with(column, seed, rows=1000):
    random = np.random.default_rng(seed)
    values, label = column(random, rows)
    others = {f"noise{each}": random.normal(size=rows) for each in range(4)}
    return pl.DataFrame({"x": values, **others, "y": np.where(label, "yes", "no")})


@pytest.mark.parametrize("column", [heavy_tail, mostly_zero, telling_gaps, stripes, many_categories])
def test_a_column_that_decides_is_learned_whatever_its_shape(column, tmp_path):
    trained = demur.train(
        table_with(column, 0), label="y", config=QUICK, output=tmp_path / "m.onnx", quiet=True
    )
    rows = table_with(column, 1)
    answers = trained.model.predict(rows).predictions
    assert (np.array([answer.label for answer in answers]) == rows["y"].to_numpy()).mean() > 0.97
    assert np.mean([answer.abstain for answer in answers]) < 0.1


@pytest.mark.parametrize(("unforeseeable", "reviewed"), [(0, 0), (0.03, 1)])
def test_a_class_that_sometimes_comes_without_a_sign_is_never_ruled_out(unforeseeable, reviewed, tmp_path):
    def draw(seed, rows):
        random = np.random.default_rng(seed)
        cells = random.normal(size=(rows, 16))
        risk = np.maximum(2 * np.minimum(cells[:, 0], -cells[:, 1]) + 0.4, 0.7 * cells[:, 2:6].sum(1))
        is_fault = (risk > 2) | (random.random(rows) < unforeseeable)
        return pl.DataFrame(cells).with_columns(y=np.where(is_fault, "yes", "no")), risk

    options = {"label": "y", "config": QUICK, "output": tmp_path / "m.onnx", "quiet": True}
    # A review is the cheaper from a chance of 1.25%.
    model = demur.train(draw(0, 3000)[0], **options, costs={"yes": 20}, review_cost=0.25).model
    rows, risk = draw(1, 1000)
    answers = model.predict(rows.filter(risk < 1)).predictions
    assert np.mean([answer.abstain for answer in answers]) == pytest.approx(reviewed, abs=0.15)


def test_without_openmp_the_cause_is_named_and_trees_can_be_left_out(monkeypatch, tmp_path):
    (tmp_path / "lightgbm.py").write_text("raise OSError('Library not loaded: @rpath/libomp.dylib')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "lightgbm")
    rows, brief = blobs(200, (3,), apart=0.5), {"epochs": 1, "least_steps": 10, "binned_hidden": 8}
    with pytest.raises(demur.TrainingError, match="brew install libomp"):
        Fit(rows, **brief)
    assert "chosen_smooth_weight" in Fit(rows, **brief, boosting_rounds=0).fitted.chosen


def test_a_category_of_a_thousand_values_takes_one_number_a_row():
    rows = pl.DataFrame({"site": [f"s{row % 1000}" for row in range(5000)], "y": ["a", "b"] * 2500})
    reporter = Reporter(quiet=True)
    _, job = prepare(
        load_training(rows, Selection(label="y", categories=("site",)), reporter=reporter), reporter
    )
    assert job.layout.categories == (1000,)
    assert job.features.values.shape == (5000, 1)


@pytest.mark.parametrize("classes", [2, 4])
def test_the_tree_operator_gives_lightgbms_own_probabilities(classes):
    random = np.random.default_rng(0)
    cells = np.c_[random.normal(size=(2000, 2)), random.integers(30, size=2000)].astype(np.float32)
    labels = ((cells[:, 0] > 0.3) + (cells[:, 1] > 0) + cells[:, 2] % 5).astype(int) % classes
    cells[random.random(2000) < 0.2, 0] = np.nan
    trees = lightgbm.LGBMClassifier(n_estimators=20, min_data_per_group=10, n_jobs=1, verbose=-1)
    booster = trees.fit(cells[:1000], labels[:1000], categorical_feature=[2]).booster_
    layout = FeatureLayout(("table",), (3,), (False, False, True), (0, 0, 30), (False,))
    log_prior = torch.log_softmax(torch.arange(float(classes)), 0)
    table = LabelledCells(layout, torch.tensor(cells), torch.tensor(labels), log_prior, [])
    scores = BoostedTrees(tree_graph(booster.dump_model(), table))(table.cells)
    expected = booster.predict(cells)
    expected = np.c_[1 - expected, expected] if classes == 2 else expected
    np.testing.assert_allclose((scores + log_prior).softmax(1), expected, atol=1e-5)
