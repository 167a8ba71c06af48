import pytest
import torch

import demur
from demur_training.fit import pipeline
from tests.support.fitting import blobs

QUICK = {"label": "label", "recipe": "edl", "config": {"epochs": 2, "kl_epochs": 1}, "quiet": True}


def precisions():
    return torch.backends.cudnn.conv.fp32_precision, torch.backends.cuda.matmul.fp32_precision


def test_training_has_no_tf32_and_the_caller_keeps_its_own_choice_and_random_state(monkeypatch, tmp_path):
    seen, original = [], pipeline.compute_features
    monkeypatch.setattr(
        pipeline, "compute_features", lambda *args: seen.append(precisions()) or original(*args)
    )
    state, before = torch.get_rng_state(), precisions()
    demur.train(blobs(60, (3,)), output=tmp_path / "m.onnx", **QUICK)
    assert seen == [("ieee", "ieee")]
    assert precisions() == before
    assert "tf32" in before
    assert torch.equal(torch.get_rng_state(), state)


def test_the_cpu_can_be_chosen_beside_a_gpu(monkeypatch, tmp_path):
    seen, original = [], pipeline.compute_features
    monkeypatch.setattr(
        pipeline, "compute_features", lambda *args: seen.append(args[2].type) or original(*args)
    )
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    demur.train(blobs(60, (3,)), output=tmp_path / "m.onnx", device="cpu", **QUICK)
    assert seen == ["cpu"]


@pytest.mark.parametrize(
    ("device", "error", "cause"),
    [("cuda", demur.DeviceError, "can't run on CUDA"), ("gpu", demur.SettingsError, "auto, cpu or cuda")],
)
def test_a_device_that_is_not_there_is_refused_before_the_data_is_read(
    device, error, cause, monkeypatch, tmp_path
):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(error, match=cause):
        demur.train(tmp_path / "absent.csv", output=tmp_path / "m.onnx", device=device, **QUICK)
