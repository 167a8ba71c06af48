"""One model of a table, a photo, a depth map, a text and a pair, trained as a user would and then used."""

import json
import subprocess
import sys

import numpy as np
import onnx
import onnxruntime
import polars as pl
import pytest
from typer.testing import CliRunner

import demur
from demur.cli import app
from demur_model.errors import InstanceError
from demur_model.instances import to_tensors
from demur_training.data.loading import load_labelled
from demur_training.reporter import Reporter
from tests.support.media import b64, encoded, part_instances


@pytest.fixture(scope="module")
def path(parts, encoder_folders, tmp_path_factory):
    output = tmp_path_factory.mktemp("model") / "parts.onnx"
    options = ["--label", "grade", "--view", "gauge=gauge_*", "--set-coverage", "0.8"]
    options += ["--image", "photo=photo_file", "--image", "depth=depth_file"]
    options += ["--text", "note=remark", "--text", "review=question,answer"]
    for view, kind in {"photo": "resnet", "depth": "vit", "note": "bert", "review": "bert"}.items():
        options += ["--encoder", f"{view}={encoder_folders[kind]}"]
    result = CliRunner().invoke(
        app, ["train", str(parts), *options, "-o", str(output)], catch_exceptions=False
    )
    assert result.exit_code == 0, result.output
    return output


@pytest.fixture(scope="module")
def model(path):
    return demur.load(path)


@pytest.fixture(scope="module")
def instances(new_parts):
    return part_instances(new_parts)


def beliefs(model, instances):
    return np.array([prediction.belief for prediction in model.predict(instances).predictions])


def test_it_learns_from_the_fused_views_and_from_each_image(model, instances, new_parts):
    truth = pl.read_csv(new_parts)["grade"].to_numpy()
    predictions = model.predict(instances).predictions
    assert np.mean([each.label for each in predictions] == truth) >= 0.9
    for view in ("photo", "depth"):
        assert np.mean([each.sources[view].label for each in predictions] == truth) >= 0.7
    assert [guarantee.kind for guarantee in model.manifest.guarantees] == ["set_coverage"]


def test_the_inputs_are_the_documented_tensors(path):
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    assert [(each.name, each.type, each.shape[1:]) for each in session.get_inputs()] == [
        ("gauge", "tensor(float)", [2]),
        ("photo", "tensor(uint8)", [32, 32, 3]),
        ("depth", "tensor(float)", [32, 32, 1]),
        ("note", "tensor(int64)", [3, 32]),
        ("review", "tensor(int64)", [3, 32]),
        ("views_present", "tensor(bool)", [5]),
    ]


def test_the_file_holds_its_tokenizers_and_no_path(path, parts, encoder_folders):
    metadata = {entry.key for entry in onnx.load(path).metadata_props}
    assert metadata == {"demur.manifest", "demur.tokenizer.note", "demur.tokenizer.review"}
    content = path.read_bytes()
    for private in (encoder_folders["bert"].parent.name, parts.parent.name, "site-packages", ".jpg"):
        assert private.encode() not in content


def test_training_and_serving_prepare_the_same_tensors_and_give_the_same_answer(model, instances, new_parts):
    dataset = load_labelled(new_parts, model.manifest, reporter=Reporter(quiet=True))
    as_trained = dataset.tensors(np.arange(len(dataset)))
    for name, tensor in to_tensors(model.manifest.views, instances).items():
        np.testing.assert_array_equal(tensor, as_trained[name])
    np.testing.assert_allclose(beliefs(model, instances), model.run(as_trained)["belief"], atol=1e-5)


def test_an_answer_does_not_depend_on_the_length_of_its_neighbours_texts(model, instances):
    short = {"note": "bent", "review": ["bent", "part"]}
    long = {"note": "very " * 50, "review": ["very " * 50, "fine"]}
    np.testing.assert_allclose(beliefs(model, [short]), beliefs(model, [short, long])[:1], atol=1e-5)


def test_whatever_fills_a_missing_view_is_ignored(model, instances):
    inputs = to_tensors(model.manifest.views, [{"gauge": each["gauge"]} for each in instances[:3]])
    expected = model.run(inputs)["belief"]
    for rubbish in (np.nan, np.inf, -1e30):
        inputs["photo"][:], inputs["depth"][:] = 200, rubbish
        inputs["note"][:], inputs["review"][:] = 10**12, -7
        np.testing.assert_allclose(model.run(inputs)["belief"], expected, atol=1e-6)


def test_a_depth_map_of_nan_is_missing(model, instances):
    inputs = to_tensors(model.manifest.views, [{"depth": instances[0]["depth"]}])
    inputs["depth"][:] = np.nan
    assert model.run(inputs)["vacuity"].tolist() == [1]


@pytest.mark.parametrize(("view", "dtype"), [("photo", np.uint8), ("depth", np.uint16)])
def test_a_dead_camera_counts_as_a_missing_one(model, instances, view, dtype):
    white = np.iinfo(dtype).max
    noise = np.random.default_rng(0).integers(0, white, (40, 48))
    for frame in (0 * noise, 0 * noise + white, noise):
        dead = b64(encoded(frame.astype(dtype)))
        broken = [each | {view: dead} for each in instances[:5]]
        assert {each.sources[view].trust for each in model.predict(broken).predictions} == {0}
        without = [each | {view: None} for each in broken]
        np.testing.assert_allclose(beliefs(model, broken), beliefs(model, without), atol=1e-5)
        assert model.predict([{view: dead}]).predictions[0].abstain


def test_an_error_names_the_instance_and_the_view(model, instances):
    with pytest.raises(InstanceError, match="instance 1, view 'photo': b64 isn't valid base64"):
        model.predict([instances[0], {"photo": {"b64": "?"}}])


def test_it_runs_without_torch_or_a_hub(path, model, instances):
    script = (
        "import json, sys; sys.modules.update(torch=None, transformers=None, huggingface_hub=None);"
        "import demur;"
        "print(json.dumps(demur.load(sys.argv[1]).predict(json.load(sys.stdin)).predictions[0].belief))"
    )
    output = subprocess.check_output(
        [sys.executable, "-c", script, path], input=json.dumps(instances[:1]).encode()
    )
    np.testing.assert_allclose(json.loads(output), beliefs(model, instances[:1])[0], atol=1e-6)
