import numpy as np
import onnx
import onnxruntime
import pytest
import torch

import demur
from demur_model import names
from demur_training.fit import pipeline
from demur_training.fit.export.graph import Network
from tests.support.fitting import blobs
from tests.support.programs import ROOT

# Names that the exporter gives to values of its own.
VIEWS = ("linear", "val_0", "größe", "x y")
OPTIONS = {
    "robust": {"config": {"least_steps": 60, "epochs": 1}},
    "tmc": {"recipe": "tmc", "fusion": "yager", "config": {"epochs": 20, "kl_epochs": 5}},
}


def arrays(rows=150, seed=0):
    return dict(zip([*VIEWS, "label"], blobs(rows, (3, 1, 4, 2), seed=seed).values(), strict=True))


def train(path, recipe="robust"):
    return demur.train(arrays(), label="label", output=path, quiet=True, **OPTIONS[recipe])


@pytest.fixture(scope="module", params=OPTIONS)
def path(request, tmp_path_factory):
    return train(tmp_path_factory.mktemp("export") / "model.onnx", request.param).path


def run(path, present=True, **changes):
    views = {
        name: values.astype(np.float32) for name, values in (arrays(40, 1) | changes).items() if name in VIEWS
    }
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    feeds = views | {"views_present": np.broadcast_to(present, (40, 4)).copy()}
    return dict(zip(names.OUTPUTS, session.run(names.OUTPUTS, feeds), strict=True))


def test_it_is_one_valid_file_with_no_trace_of_this_machine(path):
    model = onnx.load(path)
    onnx.checker.check_model(model, full_check=True)
    assert list(path.parent.iterdir()) == [path]
    assert (model.ir_version, {each.domain: each.version for each in model.opset_import}[""]) == (10, 18)
    assert [value.name for value in model.graph.input] == [*VIEWS, "views_present"]
    inner = {name for node in model.graph.node for name in node.output} - set(names.OUTPUTS)
    assert all(name.startswith("demur.") for name in inner)
    for private in (str(ROOT), str(path.parent), "site-packages"):
        assert private.encode() not in path.read_bytes()


def test_the_graph_really_calls_the_fusion_function(path, tmp_path):
    model = onnx.load(path)
    (function,) = model.functions
    assert [node.op_type for node in model.graph.node if node.domain == "ai.demur"] == [function.name]
    assert function.name == f"{demur.load(path).manifest.fusion.capitalize()}Fusion"
    last = next(node for node in function.node if node.output == ["belief"])
    last.op_type, last.input[1] = "Sub", last.input[0]
    onnx.save(model, tmp_path / "changed.onnx")
    assert np.abs(run(tmp_path / "changed.onnx")["belief"] - run(path)["belief"]).max() > 0.1


def test_a_test_that_the_rule_leaves_idle_is_gone_once_the_file_is_loaded(path, tmp_path):
    def loaded_operators(model):
        options = onnxruntime.SessionOptions()
        options.optimized_model_filepath, options.log_severity_level = str(tmp_path / "loaded.onnx"), 3
        onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
        return [node.op_type for node in onnx.load(tmp_path / "loaded.onnx").graph.node]

    idle = loaded_operators(model := onnx.load(path))
    (costs,) = (each for each in model.graph.initializer if each.name == "demur.relative_cost")
    costs.CopyFrom(onnx.numpy_helper.from_array(np.full(costs.dims, 1e30, np.float32), costs.name))
    in_use = loaded_operators(model)
    assert "If" not in idle + in_use
    assert len(idle) < len(in_use)
    onnx.save(model, tmp_path / "costly.onnx")
    assert run(tmp_path / "costly.onnx")["abstain_cost"].all()
    assert not run(path)["abstain_cost"].any()


@pytest.mark.parametrize("filling", [0.0, np.nan, np.inf, -3e38])
def test_whatever_fills_a_missing_view_is_ignored(path, filling):
    masked = run(path, [False, True, True, True], linear=np.full((40, 3), filling))
    for name, values in run(path, linear=np.full((40, 3), np.nan)).items():
        np.testing.assert_array_equal(masked[name], values, name)
    assert (masked["source_vacuity"][:, 0] == 1).all()


def test_no_view_is_total_ignorance(path):
    outputs = run(path, False)
    assert (outputs["vacuity"] == 1).all()
    assert (outputs["label_index"] == -1).all()
    assert outputs["abstain"].all()
    assert not np.signbit(outputs["belief"]).any()


@pytest.mark.parametrize("scale", [1, 5, 1e3, 1e7, 1e20, 1e37])
def test_outputs_keep_their_laws_on_any_input(path, scale):
    random = np.random.default_rng(0)
    outputs = run(path, random.random((40, 4)) < 0.8, **{"größe": random.normal(0, scale, (40, 4))})
    belief, probability, vacuity = outputs["belief"], outputs["probability"], outputs["vacuity"]
    assert all(np.isfinite(values).all() for values in outputs.values())
    np.testing.assert_allclose([belief.sum(1) + vacuity, probability.sum(1)], 1, atol=1e-5)
    assert ((belief >= 0) & (belief <= probability) & (probability <= outputs["plausibility"])).all()
    assert (1 - vacuity <= np.maximum(outputs["belief_factors"].prod(1), 1e-6) + 1e-6).all()
    assert (outputs["abstain"] == (vacuity > belief.max(1))).all()
    assert (probability[np.arange(40), belief.argmax(1)] == probability.max(1))[belief.any(1)].all()


def test_the_same_seed_gives_the_same_file_and_spares_the_callers_random_state(path, tmp_path):
    state = torch.get_rng_state()
    again = train(tmp_path / "again.onnx", demur.load(path).manifest.recipe)
    assert again.path.read_bytes() == path.read_bytes()
    assert torch.equal(state, torch.get_rng_state())


def test_an_export_that_differs_from_torch_leaves_the_earlier_file(tmp_path, monkeypatch):
    honest = Network.run
    monkeypatch.setattr(
        Network, "run", lambda *args: (out := honest(*args)) | {"belief": out["belief"] + 2e-4}
    )
    (tmp_path / "model.onnx").write_bytes(b"earlier")
    with pytest.raises(demur.TrainingError, match="'belief' differs from torch's"):
        train(tmp_path / "model.onnx", "tmc")
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"earlier"]


def test_many_sources_under_yager_get_a_warning_and_an_interrupt_loses_nothing(tmp_path, monkeypatch, capsys):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(pipeline, "to_onnx", interrupt)
    (tmp_path / "model.onnx").write_bytes(b"earlier")
    with pytest.raises(KeyboardInterrupt):
        demur.train(arrays(), label="label", output=tmp_path / "model.onnx", **OPTIONS["tmc"])
    assert "Yager's rule suits two or three sources, and this model has 4" in capsys.readouterr().err
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"earlier"]


def test_columns_that_nearly_repeat_each_other_survive_the_export(tmp_path):
    random, labels = np.random.default_rng(0), np.arange(400) % 3
    levels = random.normal(size=(400, 1)) + 4 * labels[:, None]
    spectra = (levels @ random.normal(size=(1, 250)) + random.normal(0, 0.01, (400, 250))).astype("f")
    data = {"spectrum": spectra, "other": random.normal(size=(400, 3)), "label": labels}
    trained = demur.train(data, label="label", output=tmp_path / "m.onnx", quiet=True, **OPTIONS["robust"])
    feeds = {
        "spectrum": spectra,
        "other": data["other"].astype("f"),
        "views_present": np.ones((400, 2), bool),
    }
    together = trained.model.run(feeds)["vacuity"]
    alone = [trained.model.run({n: v[[row]] for n, v in feeds.items()})["vacuity"][0] for row in range(400)]
    assert np.abs(together - alone).max() < 2e-5
