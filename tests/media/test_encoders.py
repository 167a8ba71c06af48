"""Choosing, loading, running and tuning encoders."""

import io
import json
import shutil
import sys

import numpy as np
import pytest
import torch
from torch import nn

import demur
from demur_model.errors import MissingExtraError, SettingsError
from demur_model.views import ImageView
from demur_training.data.loading import load_training
from demur_training.data.selection import Selection
from demur_training.fit.encoders import image_networks
from demur_training.fit.encoders.networks import choose_networks
from demur_training.fit.encoders.pretrained import Pretrained
from demur_training.fit.encoders.settings import EncoderSettings
from demur_training.fit.fine_tuning import fine_tune
from demur_training.fit.held_out import held_out_figures
from demur_training.fit.pipeline import prepare
from demur_training.fit.recipes import RECIPES, choose_recipe
from demur_training.reporter import Reporter
from tests.support.media import part_instances

QUIET = Reporter(quiet=True)
BRIEF = {"etmc": {}, "robust": {"least_steps": 40, "folds": 2, "binned_hidden": 0, "boosting_rounds": 0}}


@pytest.fixture(scope="module")
def dataset(parts):
    selection = Selection(
        "grade", {"gauge": ("gauge_*",)}, images={"photo": "photo_file"}, texts={"note": ("remark",)}
    )
    return load_training(parts, selection, reporter=QUIET)


@pytest.fixture(scope="module")
def photos(parts):
    return load_training(
        parts, Selection("grade", drop=("*",), images={"photo": "photo_file"}), reporter=QUIET
    )


@pytest.fixture
def prepared(dataset, encoder_folders):
    def prepare_with(reporter=QUIET, dataset=dataset, **choices):
        choices = {"photo": encoder_folders["resnet"], "note": encoder_folders["bert"]} | choices
        ready, networks = choose_networks(dataset, choices, EncoderSettings(), QUIET)
        torch.manual_seed(0)
        return prepare(ready, reporter, networks)

    return prepare_with


class Bag(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(256, 16)

    def forward(self, tokens):
        return (self.embedding(tokens[:, 0]) * tokens[:, 1, :, None]).sum(1)


def small_network():
    torch.manual_seed(0)
    return nn.Sequential(nn.Conv2d(3, 4, 8, 8), nn.BatchNorm2d(4), nn.ReLU(), nn.Flatten(), nn.Linear(120, 8))


@pytest.mark.parametrize("name", RECIPES)
def test_every_recipe_takes_images_and_text(name, prepared):
    encoders, job = prepared()
    assert held_out_figures(encoders, job, choose_recipe({"recipe": name}).fit(job)).accuracy >= 0.85


def test_with_one_view_mp_enn_is_three_heads_on_one_encoder(photos, encoder_folders):
    ready, networks = choose_networks(photos, {"photo": encoder_folders["vit"]}, EncoderSettings(), QUIET)
    _, job = prepare(ready, QUIET, networks)
    sources = choose_recipe({"recipe": "mp-enn", "epochs": 1}).fit(job).classifier.sources
    assert [source.name for source in sources] == ["photo/1", "photo/2", "photo/3"]


def test_a_frozen_network_sees_each_image_once_in_small_batches(prepared, dataset):
    network, batches = small_network(), []
    network.register_forward_hook(lambda _, inputs, __: batches.append(len(inputs[0])))
    _, job = prepared(photo=network)
    choose_recipe({"recipe": "mp-enn", "epochs": 3}).fit(job)
    probes = 6
    assert sum(batches) == len(dataset) + probes
    assert max(batches) <= 16


@pytest.mark.parametrize("name", ["etmc", "robust"])
def test_fine_tuning_changes_the_encoder_and_never_trains_on_the_rows_that_judge_it(name, photos):
    too_narrow = small_network().append(nn.Linear(8, 1))  # so that there is something to gain
    ready, networks = choose_networks(photos, {"photo": too_narrow}, EncoderSettings(), QUIET)
    torch.manual_seed(0)
    encoders, job = prepare(ready, QUIET, networks)
    photo_encoder, trained_on = encoders.each[0], set()
    before = photo_encoder.network[0].weight.clone()

    def record(_, inputs, __):
        if torch.is_grad_enabled():
            trained_on.update(image.numpy().tobytes() for image in inputs[0])

    photo_encoder.register_forward_hook(record)
    recipe = choose_recipe({"recipe": name, "fine_tune": True, "fine_tune_learning_rate": 1e-4} | BRIEF[name])
    job, fitted = fine_tune(encoders, job, recipe)
    assert not torch.equal(photo_encoder.network[0].weight, before)
    judged = job.dataset.tensors(torch.cat([fold.rows for fold in fitted.folds]).numpy())["photo"]
    assert trained_on
    assert trained_on.isdisjoint(image.tobytes() for image in judged)


@pytest.mark.parametrize("name", ["etmc", "robust"])
def test_fine_tuning_that_does_harm_leaves_the_frozen_weights_and_all_rows(name, prepared, dataset):
    reporter = Reporter()
    reporter.console.file = io.StringIO()
    encoders, job = prepared(reporter, photo=small_network())
    before = [weight.clone() for weight in encoders.parameters()]
    settings = {"fine_tune": True, "fine_tune_learning_rate": 10.0, "fine_tune_epochs": 1} | BRIEF[name]
    job, fitted = fine_tune(encoders, job, choose_recipe({"recipe": name} | settings))
    assert fitted.chosen["chosen_fine_tune_epoch"] == 0
    assert all(map(torch.equal, before, encoders.parameters()))
    assert len(job.dataset) == len(dataset)
    assert held_out_figures(encoders, job, fitted).accuracy >= 0.85
    assert "frozen weights" in " ".join(reporter.console.file.getvalue().split())


def test_own_modules_are_tuned_and_exported_and_the_callers_stay_as_they_were(parts, new_parts, tmp_path):
    modules = {"photo": small_network(), "note": Bag(), "gauge": nn.Linear(2, 4)}
    before = [weight.clone() for module in modules.values() for weight in module.parameters()]
    model = demur.train(
        parts,
        label="grade",
        views={"gauge": "gauge_*"},
        images={"photo": "photo_file"},
        texts={"note": "remark"},
        encoders=modules,
        recipe="mp-enn",
        config={"fine_tune": True, "fine_tune_learning_rate": 0.003, "text_length": 32},
        output=tmp_path / "own.onnx",
        quiet=True,
    ).model
    assert model.manifest.settings["chosen_fine_tune_epoch"] >= 1
    assert [view.row_shape for view in model.manifest.views] == [(2,), (40, 48, 3), (3, 32)]
    instances = [{view: each[view] for view in modules} for each in part_instances(new_parts)]
    truth = [line.rpartition(",")[2] for line in new_parts.read_text().splitlines()[1:]]
    assert np.mean(np.array([each.label for each in model.predict(instances).predictions]) == truth) >= 0.9
    assert all(map(torch.equal, before, (w for module in modules.values() for w in module.parameters())))
    assert all(module.training for module in modules.values())


@pytest.mark.parametrize(
    ("own", "patch", "side"), [(32, 14, 154), (32, None, 128), (150, None, 160), (224, 14, 224)]
)
def test_small_images_are_enlarged_only_as_far_as_pays(own, patch, side):
    view = ImageView(name="photo", column="file", height=own, width=own)
    assert image_networks._side_for(view, 224, patch) == side


def test_a_wrong_encoder_names_its_cause(prepared, encoder_folders, tmp_path):
    for choices, cause in [
        ({"foto": "x"}, "'foto' doesn't exist; the views are gauge, photo, note"),
        ({"gauge": encoder_folders["bert"]}, "'gauge' is a table"),
        ({"photo": encoder_folders["bert"]}, "doesn't take images"),
        ({"note": encoder_folders["vit"]}, "doesn't take text"),
        ({"photo": tmp_path / "absent"}, "isn't a folder"),
        ({"photo": nn.Linear(5, 5)}, "fails on images of 40 × 48"),
        ({"note": nn.Linear(5, 5)}, "must turn a batch into a tensor"),
        ({"note": Pretrained.find(str(encoder_folders["bert"])).model}, "needs its tokenizer"),
        ({"photo": 5}, "must be a Hugging Face name"),
    ]:
        with pytest.raises(SettingsError, match=cause):
            prepared(**choices)


def test_pickled_weights_are_refused(encoder_folders, tmp_path):
    shutil.copy(encoder_folders["resnet"] / "config.json", tmp_path)
    torch.save(
        Pretrained.find(str(encoder_folders["resnet"])).model.state_dict(), tmp_path / "pytorch_model.bin"
    )
    with pytest.raises(SettingsError, match=r"no model\.safetensors"):
        Pretrained.find(str(tmp_path))


def test_an_encoders_own_code_is_never_run(prepared, encoder_folders, tmp_path):
    folder = shutil.copytree(encoder_folders["resnet"], tmp_path / "custom")
    (folder / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w').close()")
    own = {"model_type": "own", "auto_map": {"AutoConfig": "own.Config", "AutoModel": "own.Model"}}
    (folder / "config.json").write_text(json.dumps(own))
    with pytest.raises(SettingsError, match="code of its own"):
        prepared(photo=folder)
    assert not (tmp_path / "ran").exists()


def test_weights_of_another_network_are_refused(prepared, encoder_folders, tmp_path):
    folder = shutil.copytree(encoder_folders["resnet"], tmp_path / "mixed")
    shutil.copy(encoder_folders["bert"] / "model.safetensors", folder)
    with pytest.raises(SettingsError, match="lacks some of its weights"):
        prepared(photo=folder)


def test_training_warns_of_dead_frames(prepared):
    photos = np.stack([np.tile(np.arange(32, dtype=np.uint8) * 8, (32, 1))] * 20)
    photos[:2] = 0
    data = {"image": photos, "text": ["bent", "fine"] * 10, "grade": ["a", "b"] * 10}
    selection = Selection("grade", images={"photo": "image"}, texts={"note": ("text",)})
    reporter = Reporter()
    reporter.console.file = io.StringIO()
    prepared(reporter, load_training(data, selection, reporter=QUIET))
    assert "2 of the 20 images of 'photo' look like a dead camera's" in reporter.console.file.getvalue()


def test_a_pretrained_encoder_says_which_extra_it_needs(parts, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "transformers", None)
    with pytest.raises(MissingExtraError, match="'encoders' extra"):
        demur.train(parts, label="grade", texts={"note": "remark"}, output=tmp_path / "model.onnx")
