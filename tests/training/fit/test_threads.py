import pytest
import torch

import demur
from demur_training.fit import pipeline, threads
from demur_training.fit.recipes.validated import ValidatedRecipe
from tests.support.fitting import blobs


@pytest.fixture
def eight_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(8)
    yield
    torch.set_num_threads(before)


def test_encoders_get_the_containers_cores_a_recipe_one_and_the_caller_its_own_back(
    eight_threads, monkeypatch, tmp_path
):
    seen = {}

    def watch(owner, name):
        original = getattr(owner, name)

        def watched(*args):
            seen[name] = torch.get_num_threads()
            return original(*args)

        monkeypatch.setattr(owner, name, watched)

    monkeypatch.setattr(threads, "usable_cores", lambda: 2)
    watch(pipeline, "compute_features")
    watch(ValidatedRecipe, "fit")
    options = {"recipe": "edl", "config": {"epochs": 2, "kl_epochs": 1}}
    demur.train(blobs(60, (3,)), label="label", output=tmp_path / "m.onnx", quiet=True, **options)
    assert seen == {"compute_features": 2, "fit": 1}
    assert torch.get_num_threads() == 8
