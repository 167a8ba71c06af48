"""What Demur adds, seen from outside."""

import json
import subprocess
import sys
from importlib.metadata import version

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import skl2onnx
from lightgbm import LGBMClassifier
from scipy.special import expit
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from typer.testing import CliRunner

import demur
from demur.cli import app
from demur_model.instances import to_tensors
from tests.support.own_models import NUMBERS, WORDS, features, plant
from tests.support.server import Server

VIEWS = {"drive": ["load", "stops"], "oil": ["oil temp"], "plant": [*WORDS, "serviced"]}
NEW = plant(1000, 2, 0.02)


@pytest.fixture(scope="module")
def own():
    encoder = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), WORDS), remainder="passthrough"
    )
    training = plant(600, 0, 0.02)
    pipeline = make_pipeline(encoder, LGBMClassifier(verbose=-1, n_jobs=1))
    return pipeline.fit(features(training), training["state"])


@pytest.fixture(scope="module")
def wrapped(own, tmp_path_factory):
    output = tmp_path_factory.mktemp("wrapped") / "plant.onnx"
    return demur.wrap(own, plant(1500, 1, 0.02), label="state", views=VIEWS, max_error=0.15, output=output)


def answers(model, frame):
    return model.predict(features(frame)).predictions


def test_the_labels_stay_the_models_own_and_the_probabilities_get_better(own, wrapped):
    found = answers(wrapped.model, NEW)
    assert [each.label for each in found] == list(own.predict(features(NEW)))
    assert [wrapped.manifest.classes[np.argmax(each.belief)] for each in found] == [e.label for e in found]
    np.testing.assert_allclose([sum(each.belief) + each.vacuity for each in found], 1, atol=1e-5)
    before = log_loss(NEW["state"], own.predict_proba(features(NEW)))
    after = np.array([each.probability for each in found])
    assert log_loss(NEW["state"], after / after.sum(1, keepdims=True)) < 0.9 * before


def test_the_guarantee_holds_on_new_rows(wrapped):
    assert (wrapped.manifest.recipe, wrapped.manifest.guarantees[0].kind) == ("wrapped", "max_error")
    pairs = zip(answers(wrapped.model, NEW), NEW["state"], strict=True)
    wrong = [each.label != truth for each, truth in pairs if not each.abstain]
    assert len(wrong) > len(NEW) / 2 and np.mean(wrong) < 0.15


def test_a_broken_view_loses_its_trust_and_the_row_abstains_with_the_models_label(own, wrapped):
    broken = NEW[:100].assign(**{"oil temp": 500.0})
    found = answers(wrapped.model, broken)
    assert {(each.reasons[0], each.sources["oil"].trust) for each in found} == {("vacuity", 0)}
    assert np.mean([each.sources["drive"].trust for each in found]) > 0.9
    assert [each.label for each in found] == list(own.predict(features(broken)))


def test_a_missing_view_abstains_and_an_empty_row_has_no_label(wrapped):
    sure = {"drive": [70, 4], "oil": [75], "plant": {"line": "B", "shift": "night", "serviced": False}}
    whole, partial, empty = wrapped.model.predict([sure, sure | {"oil": None}, {}]).predictions
    assert (whole.abstain, partial.abstain, empty.label, empty.vacuity) == (False, True, None, 1)


def test_stock_onnx_runtime_decides_the_same(wrapped):
    instances = [{"drive": [load, 2], "oil": [70], "plant": ["A", "day", True]} for load in range(20, 200, 5)]
    session = onnxruntime.InferenceSession(wrapped.path, providers=["CPUExecutionProvider"])
    (abstain,) = session.run(["abstain"], to_tensors(wrapped.manifest.views, instances))
    assert abstain.tolist() == [each.abstain for each in wrapped.model.predict(instances).predictions]
    assert 0 < abstain.mean() < 1


def test_it_is_reported_on_and_calibrated_again(wrapped, tmp_path):
    NEW.to_csv(tmp_path / "new.csv", index=False)
    for command in (
        ["evaluate", wrapped.path, tmp_path / "new.csv", "--report", tmp_path / "report.html"],
        ["calibrate", wrapped.path, tmp_path / "new.csv", "--review-share=0.1", "-o", tmp_path / "new.onnx"],
    ):
        result = CliRunner().invoke(app, list(map(str, command)), catch_exceptions=False)
        assert result.exit_code == 0, result.output
    assert "wrapped" in (tmp_path / "report.html").read_text()
    declined = np.mean([each.abstain for each in answers(demur.load(tmp_path / "new.onnx"), NEW)])
    assert declined == pytest.approx(0.1, abs=0.02)


def test_it_is_served_explained_and_monitored(wrapped):
    row = json.loads(features(plant(1)).to_json(orient="records"))[0] | {"oil temp": 500}
    with Server(wrapped.path) as server:
        answer = server.http.post("/predict", json={"rows": [row], "explain": True}).raise_for_status()
        explanation = answer.json()["predictions"][0]["explanation"]
        assert (explanation["causes"][0], explanation["columns"][0]["column"]) == ("strange", "oil temp")
        assert server.metric("demur_abstentions_total", reason="vacuity") == 1


def test_it_runs_without_the_libraries_that_made_it(wrapped):
    script = (
        "import sys; sys.modules.update(torch=None, sklearn=None, lightgbm=None, pandas=None); import demur;"
        "demur.load(sys.argv[1]).predict([{'oil': [70]}])"
    )
    subprocess.run([sys.executable, "-c", script, wrapped.path], check=True)


@pytest.fixture
def numbered(tmp_path):
    """A file whose classes are 0 for worn and 1 for ok, and rows for it."""
    training = plant(300)
    rows = training[NUMBERS].to_numpy(np.float32)
    model = LogisticRegression().fit(rows, (training["state"] == "ok").astype(int))
    (tmp_path / "own.onnx").write_bytes(skl2onnx.to_onnx(model, rows[:1]).SerializeToString())
    plant(300, 1)[[*NUMBERS, "line", "state"]].to_csv(tmp_path / "rows.csv", index=False)
    return tmp_path / "own.onnx", tmp_path / "rows.csv"


def test_the_command_takes_an_onnx_file_and_the_names_of_its_classes(numbered, tmp_path):
    options = ["--label=state", "--drop=line", "--classes=worn,ok", "--set-coverage=0.9"]
    command = ["wrap", *map(str, numbered), *options, f"--output={tmp_path / 'out.onnx'}"]
    result = CliRunner().invoke(app, command, catch_exceptions=False)
    assert "recipe wrapped" in result.stdout
    manifest = demur.load(tmp_path / "out.onnx").manifest
    assert manifest.classes == ("worn", "ok") and manifest.guarantees[0].rows > 250
    assert str(tmp_path).encode() not in (tmp_path / "out.onnx").read_bytes()


def test_an_order_of_classes_that_the_labels_contradict_is_refused_if_guessed(numbered, tmp_path, capsys):
    options = {"label": "state", "drop": "line", "output": tmp_path / "out.onnx"}
    with pytest.raises(demur.DataError, match=r"contradict the sorted order.* --classes worn,ok"):
        demur.wrap(*numbered, **options)
    assert not options["output"].exists()
    demur.wrap(*numbered, classes="ok,worn", **options)
    assert "Check the order of the classes" in capsys.readouterr().err


def test_the_order_that_fits_is_named_among_three_classes_and_a_right_guess_passes(tmp_path):
    training, given = (plant(400, seed, classes=(*"cab",))[[*NUMBERS, "state"]] for seed in range(2))
    model = LogisticRegression().fit(features(training), training["state"].map("cab".index))
    with pytest.raises(demur.DataError, match="--classes c,a,b"):
        demur.wrap(model, given, label="state", output=tmp_path / "out.onnx")
    given["state"] = given["state"].map({"c": "a", "a": "b", "b": "c"})
    assert demur.wrap(model, given, label="state", output=tmp_path / "out.onnx").manifest.classes == (*"abc",)


def test_the_manifest_records_the_models_settings_and_libraries(wrapped):
    settings = wrapped.manifest.settings
    assert settings["model_settings"]["lgbmclassifier__num_leaves"] == 31
    assert settings["model_settings"]["columntransformer__onehotencoder__handle_unknown"] == "ignore"
    assert settings["model_libraries"]["lightgbm"] == version("lightgbm")
    assert settings["model_libraries"]["sklearn"] == version("scikit-learn")


def rare_wear(rows, seed):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.normal(5, 1, (rows, 3)), columns=["torque", "speed", "heat"])
    chance = expit(2.5 * (frame["torque"] - 5) + 0.5 * (frame["speed"] - 5) - 2.5)
    return frame.assign(state=np.where(random.random(rows) < chance, "worn", "ok")), chance.to_numpy()


@pytest.mark.parametrize(
    "model",
    [
        FixedThresholdClassifier(LogisticRegression(), threshold=0.25),
        LogisticRegression(class_weight="balanced"),
    ],
)
@pytest.mark.parametrize("bound", [None, 0.1])
def test_the_probability_is_calibrated_whichever_class_is_the_label(model, bound, tmp_path):
    (training, _), (given, _), (new, chance) = (rare_wear(2000, seed) for seed in range(3))
    model.fit(features(training), training["state"])
    training = demur.wrap(model, given, label="state", max_error=bound, output=tmp_path / "out.onnx")
    found = answers(training.model, new)
    assert [each.label for each in found] == list(model.predict(features(new)))
    belief, probability = (np.array([getattr(e, name) for e in found]) for name in ("belief", "probability"))
    vacuity, label = np.array([e.vacuity for e in found]), np.array([e.label == "worn" for e in found])
    against = label & (chance < 0.5)
    assert against.mean() > 0.1
    assert probability[against, 1].mean() == pytest.approx(chance[against].mean(), abs=0.07)
    np.testing.assert_array_equal(belief.argmax(1), label)
    np.testing.assert_allclose(belief.sum(1) + vacuity, 1, atol=1e-5)
    assert (belief <= probability + 1e-5).all() and (probability <= belief + vacuity[:, None] + 1e-5).all()
    assert all(each.abstain for each in found if each.vacuity > max(each.belief))


@pytest.mark.parametrize(
    "model",
    [LGBMClassifier(n_estimators=30, verbose=-1, n_jobs=1), make_pipeline(SimpleImputer(), GaussianNB())],
)
def test_the_probability_is_calibrated_without_a_deciding_column(model, tmp_path):
    (training, _), (given, _), (new, chance) = (rare_wear(1500, seed) for seed in range(3))
    model.fit(features(training), training["state"])
    wrapped = demur.wrap(model, given, label="state", output=tmp_path / "out.onnx").model
    blank = new.assign(torque=np.nan)
    assert abs(model.predict_proba(features(blank))[:, 1].mean() - chance.mean()) > 0.08
    assert np.mean([each.probability[1] for each in answers(wrapped, blank)]) == pytest.approx(
        chance.mean(), abs=0.03
    )
    needless = np.array([each.probability[1] for each in answers(wrapped, new.assign(heat=np.nan))])
    assert np.abs(needless - chance).mean() < 0.07


def test_the_users_own_file_is_not_overwritten(numbered):
    with pytest.raises(demur.SettingsError, match="would overwrite your own model"):
        demur.wrap(*numbered, label="state", output=numbered[0])


def test_a_label_that_the_model_does_not_know_counts_as_an_error(tmp_path):
    training, given = (plant(300, seed)[[*NUMBERS, "state"]] for seed in range(2))
    model = GaussianNB().fit(features(training), training["state"])
    given.loc[:149, "state"] = "new"
    manifest = demur.wrap(model, given, label="state", output=tmp_path / "out.onnx").manifest
    assert manifest.classes == ("ok", "worn") and manifest.held_out.accuracy < 0.5
