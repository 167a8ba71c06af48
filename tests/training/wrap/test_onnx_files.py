"""Files as the usual converters write them, and torch modules."""

import warnings

import numpy as np
import onnxmltools
import pytest
import skl2onnx
import torch
from catboost import CatBoostClassifier
from lightgbm import LGBMClassifier
from onnxmltools.convert.common.data_types import FloatTensorType
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from torch import nn
from xgboost import XGBClassifier

from demur_model.errors import ConversionError, DataError, ModelFileError
from tests.support.own_models import NUMBERS, WORDS, features, plant

PLAIN = [*NUMBERS, "stops"]
INPUT = [("input", FloatTensorType([None, len(PLAIN)]))]
TRAINING, GIVEN = (plant(300, seed, classes=("a", "b", "c"))[[*PLAIN, "state"]] for seed in range(2))
ROWS, GIVEN_ROWS = (features(each).to_numpy(np.float32) for each in (TRAINING, GIVEN))


def network(outputs=3, *last):
    torch.manual_seed(0)
    layers = nn.Sequential(nn.BatchNorm1d(3, momentum=1), nn.Dropout(), nn.Linear(3, outputs), *last)
    layers(torch.tensor(ROWS))
    return layers


def scikit_learn(path, **options):
    model = make_pipeline(StandardScaler(), LogisticRegression()).fit(ROWS, TRAINING["state"])
    path.write_bytes(skl2onnx.to_onnx(model, ROWS[:1], **options).SerializeToString())
    return model.predict_proba(GIVEN_ROWS)


def lightgbm(path):
    # The converter rounds thresholds, so none may lie on a value.
    model = LGBMClassifier(n_estimators=10, verbose=-1, n_jobs=1).fit(ROWS + 0.01, TRAINING["state"])
    path.write_bytes(onnxmltools.convert_lightgbm(model, initial_types=INPUT).SerializeToString())
    return model.predict_proba(GIVEN_ROWS)


def xgboost(path):
    model = XGBClassifier(n_estimators=10, n_jobs=1).fit(ROWS, TRAINING["state"] == "a")
    path.write_bytes(onnxmltools.convert_xgboost(model, initial_types=INPUT).SerializeToString())
    return model.predict_proba(GIVEN_ROWS)


def catboost(path):
    model = CatBoostClassifier(10, verbose=0, thread_count=1, allow_writing_files=False)
    model.fit(ROWS, TRAINING["state"]).save_model(path, format="onnx")
    return model.predict_proba(GIVEN_ROWS)


def torch_logits(path, **options):
    module = network().eval()
    options = options or {"dynamic_axes": {"x": {0: "rows"}}}
    torch.onnx.export(module, (torch.tensor(ROWS[:2]),), path, input_names=["x"], dynamo=False, **options)
    return module(torch.tensor(GIVEN_ROWS)).softmax(1).detach().numpy()


WRITERS = {
    "scikit-learn": scikit_learn,
    "scikit-learn, no ZipMap": lambda path: scikit_learn(path, options={"zipmap": False}, target_opset=12),
    "LightGBM": lightgbm,
    "XGBoost": xgboost,
    "CatBoost": catboost,
    "torch": torch_logits,
    "torch, for two rows": lambda path: torch_logits(path, opset_version=13),
}


@pytest.mark.parametrize("writer", WRITERS)
def test_a_file_answers_as_the_model_that_it_was_made_from(writer, converted, tmp_path):
    with warnings.catch_warnings(action="ignore"):
        expected = WRITERS[writer](tmp_path / "own.onnx")
    probabilities, labels = converted(tmp_path / "own.onnx", GIVEN)(GIVEN)
    np.testing.assert_allclose(probabilities, expected, atol=1e-4)
    np.testing.assert_array_equal(labels, expected.argmax(1))


@pytest.mark.parametrize("unknown", ["ignore", "error"])
def test_a_file_with_an_input_for_each_column_keeps_its_categories(unknown, converted, tmp_path):
    training, given = (plant(300, seed).drop(columns="serviced") for seed in range(2))
    columns = make_column_transformer(
        (OneHotEncoder(handle_unknown=unknown), WORDS), remainder=StandardScaler()
    )
    model = make_pipeline(columns, LogisticRegression()).fit(features(training), training["state"])
    content = skl2onnx.to_onnx(
        model, features(training)[:1].astype(dict.fromkeys(PLAIN, "float32"))
    ).SerializeToString()
    (tmp_path / "own.onnx").write_bytes(content)
    answer = converted(tmp_path / "own.onnx", given[given["line"] != "D"].iloc[:, ::-1])
    np.testing.assert_allclose(answer(given)[0], model.predict_proba(features(given)), atol=1e-4)
    assert ((answer(given.assign(line="Z"))[1] < 0) == (unknown == "error")).all()


def test_a_torch_module_is_asked_as_in_evaluation_and_left_as_it_was(converted):
    module = network(1, nn.Sigmoid())
    probabilities, _ = converted(module, GIVEN)(GIVEN)
    assert module.training
    expected = module.eval()(torch.tensor(GIVEN_ROWS)).detach().numpy()
    np.testing.assert_allclose(probabilities[:, 1:], expected, atol=1e-5)


def test_a_torch_module_that_does_not_fit_the_columns_is_told_so(converted):
    with pytest.raises(ConversionError, match=r"Sequential must turn .* the 4 columns"):
        converted(network(), GIVEN.assign(extra=1.0))
    with pytest.raises(DataError, match="has words in 'line'"):
        converted(network(), plant(50))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("own.pkl", b"\x80\x04N.", "is a pickle, and Demur opens none"),
        ("own.onnx", b"\x80\x04N.", "isn't an ONNX file"),
        ("own.onnx", b"", "isn't an ONNX file"),
        ("own.onnx", None, "can't be read: No such file"),
    ],
)
def test_what_is_no_onnx_file_is_refused(name, content, message, converted, tmp_path):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(ModelFileError, match=message):
        converted(tmp_path / name, GIVEN)


def test_a_demur_model_is_not_wrapped_again(converted, pump_model):
    with pytest.raises(ModelFileError, match="is a Demur model already"):
        converted(pump_model, GIVEN)
