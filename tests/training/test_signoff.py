"""Impossible values and wrong labels, through `train` and `wrap`."""

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from sklearn.metrics import roc_auc_score

import demur
from demur.cli.data_options import ranges
from demur_training.data.columns.limits import with_limits
from demur_training.summary import Inspection
from tests.support.tables import read

QUICK = {"boosting_rounds": 0, "binned_hidden": 0, "held_out_rows": 100}


def applicants(rows, seed=0):
    """Only `income` and `debt` decide."""
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "income": random.normal(50, 10, rows).round(1),
            "debt": random.normal(0, 10, rows).round(1),
            "age": random.integers(18, 69, rows),
            "amount": random.lognormal(7, 0.5, rows).round(),
            "children": random.choice([-999, 0, 1, 2, 3], rows),
        }
    )
    return frame.assign(y=np.where(frame["income"] - frame["debt"] > 50, "good", "bad"))


ROWS, FLIPPED = applicants(900), np.arange(5, 900, 10)
NOISY = ROWS.assign(y=ROWS["y"].mask(ROWS.index.isin(FLIPPED), ROWS["y"].map({"good": "bad", "bad": "good"})))
NOISY.loc[0, "y"] = None
CLEAR = pd.DataFrame([{"income": 62, "debt": -8, "age": 40, "amount": 1000, "children": -999}])


@pytest.fixture(scope="module", params=["train", "views", "wrap"])
def made(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("signoff")
    options = {"label": "y", "output": folder / "m.onnx", "suspects": folder / "suspects.csv", "quiet": True}
    options |= {"valid": {"debt": (None, 45.1)}, "max_error": 0.3, "labels_by": "the credit desk"}
    if request.param == "wrap":
        others = applicants(1500, seed=2)
        own = LGBMClassifier(n_estimators=30, n_jobs=1, verbose=-1).fit(others.drop(columns="y"), others["y"])
        return demur.wrap(own, NOISY, **options)
    views = {"money": "income,debt", "person": "age,amount,children"} if request.param == "views" else None
    return demur.train(NOISY, views=views, config=QUICK | {"epochs": 15, "least_steps": 100}, **options)


@pytest.mark.parametrize(
    ("change", "told"),
    [
        ({"amount": -1}, "amount is -1, and was never negative in training"),
        ({"children": -1}, "children is -1, "),
        ({"debt": 45.2, "income": 30}, "debt is 45.2, above its highest valid value, 45.1"),
    ],
)
def test_an_impossible_value_abstains_in_the_file_itself(made, change, told):
    rows = pd.concat([CLEAR, CLEAR.assign(**change)])
    healthy, impossible = made.model.predict(rows, explain=True).predictions
    assert not healthy.abstain
    assert "vacuity" in impossible.reasons
    assert impossible.label is not None
    assert impossible.explanation.causes[0] == "strange"
    assert told in impossible.explanation.text
    inputs = made.model.packer.stack(made.model.packer.pack_rows(rows.to_dict("records")))
    assert onnxruntime.InferenceSession(made.path).run(["abstain"], inputs)[0].tolist() == [False, True]


def test_no_answer_rests_on_a_value_far_out_and_a_broken_view_is_still_ignored(made):
    old, broken = made.model.predict(pd.concat([CLEAR.assign(age=age) for age in (130, 1e6)])).predictions
    assert old.abstain or old.sources["person"].trust < 0.5
    assert broken.abstain == (len(made.manifest.views) == 1) or broken.reasons == ["risk"]


def test_the_columns_that_decide_are_the_drivers(made):
    [answer] = made.model.predict(CLEAR, explain=True).predictions
    first, second, *others = answer.explanation.drivers
    assert (first.column, second.column) == ("income", "debt")
    assert first.effect > second.effect > 2 * max((abs(other.effect) for other in others), default=0)


def test_the_file_says_what_it_was_made_from_and_holds_no_path(made):
    shown, manifest = str(Inspection(made.model)), made.manifest
    expected = ["by 'the credit desk'", manifest.training_data.digest, "seed=0", "max_error=0.3", "AUC 0."]
    expected += [f"numpy {np.__version__}", "debt=:45.1", "differs from these labels"]
    expected += ["n_estimators=30"] * ("model" in manifest.settings)
    assert [text for text in expected if text not in shown] == []
    assert str(made.path.parent).encode() not in made.path.read_bytes()
    scores = made.model.predict(ROWS[:200]).to_pandas()["probability_good"]
    labels = NOISY["y"][:200].fillna("bad")
    auc = demur.evaluate(made.model, ROWS[:200].assign(y=labels), quiet=True).auc
    assert auc == pytest.approx(roc_auc_score(labels, scores), abs=1e-3)


def test_suspects_are_the_flipped_rows_as_the_file_has_them(made):
    suspects = pd.read_csv(made.path.with_name("suspects.csv"))
    assert list(suspects) == ["_row", "_suggested", "_score", *NOISY]
    assert suspects["_score"].is_monotonic_decreasing
    assert suspects["_row"][:60].isin(FLIPPED).mean() > 0.9
    assert np.isin(FLIPPED, suspects["_row"]).mean() > 0.95
    assert len(suspects) <= len(NOISY) / 2
    assert suspects[list(NOISY)].values.tolist() == NOISY.iloc[suspects["_row"]].values.tolist()
    assert (suspects["_suggested"] != suspects["y"]).all()


def test_a_few_rows_get_their_suspects_too(tmp_path):
    rows = {"x": [0.1, 0.2, 0.9, 1.1], "y": list("aabb")}
    demur.train(rows, label="y", output=tmp_path / "m.onnx", config=QUICK, suspects=tmp_path / "s.csv")
    assert list(pd.read_csv(tmp_path / "s.csv")) == ["_row", "_suggested", "_score", "x", "y"]


@pytest.mark.parametrize("rows", [ROWS, NOISY])
def test_training_says_when_many_labels_look_wrong(rows, tmp_path, capsys):
    demur.train(rows, label="y", output=tmp_path / "m.onnx", config=QUICK | {"held_out_rows": 900})
    assert ("of the labels may be wrong" in capsys.readouterr().err) == (rows is NOISY)


@pytest.mark.parametrize(
    "draw", [lambda r, size: r.pareto(1.2, size), lambda r, size: r.normal(3.3, 1, size)]
)
def test_healthy_rows_pay_under_half_a_point_even_with_many_awkward_columns(draw):
    random = np.random.default_rng(0)
    dataset = read({"x": draw(random, (600, 100)), "y": np.arange(600) % 2}).dataset
    low, high = np.array([c.bounds for c in with_limits(dataset, np.arange(600), {}).views[0].columns]).T
    new = draw(random, (20_000, 100))
    assert np.isfinite(high).all()
    assert ((new < low) | (new > high)).any(1).mean() < 0.005


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (
            {"valid": {"age": (18, 67)}},
            r"row \d+, column 'age': 68 is outside its valid range 18:67, and so are",
        ),
        ({"valid": {"aeg": (18, 100)}}, "not 'aeg'. The model has 'income'"),
        ({"valid": {"age": (100, 18)}}, "from low to high"),
        ({"valid": {"age": (np.nan, 100)}}, "from low to high"),
        ({"valid": {"age": 18}}, "valid must be"),
        ({"suspects": "suspects.xlsx"}, "must end in .jsonl, .csv or .parquet"),
    ],
)
def test_a_bad_option_is_refused_before_the_fit(options, cause, tmp_path):
    with pytest.raises(demur.DemurError, match=cause):
        demur.train(ROWS, label="y", output=tmp_path / "m.onnx", quiet=True, **options)


def test_a_range_is_read_from_the_command_line():
    assert ranges(["age=18:", "debt = -1e3:5"]) == {"age": (18, None), "debt": (-1000, 5)}
    with pytest.raises(demur.SettingsError, match="'age=18-100' doesn't have the form"):
        ranges(["age=18-100"])
