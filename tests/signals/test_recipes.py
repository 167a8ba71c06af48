"""Signals at the ends of their range of lengths, in every recipe, and with a user's own network."""

import pytest
from torch import nn

import demur
from demur_training.fit.recipes import RECIPES
from tests.support.motors import motors

QUICK = {"least_steps": 60}


def accuracy(tmp_path, length, **options):
    train, test = (motors(rows, seed, length) for seed, rows in enumerate((90, 30)))
    options |= {"label": "state", "signals": {"vib": "vib"}, "drop": ["phases"], "quiet": True}
    model = demur.train(train, output=tmp_path / "motor.onnx", **options).model
    said = model.predict([{"vib": window} for window in test["vib"]]).to_pandas()
    return (said.label == test["state"]).mean()


@pytest.mark.parametrize("recipe", [name for name in RECIPES if name != "robust"])
def test_a_papers_recipe_learns_from_a_signal(recipe, tmp_path):
    assert accuracy(tmp_path, 64, recipe=recipe, config={"batch_size": 16, "epochs": 55}) > 0.9


@pytest.mark.parametrize("length", [16, 16_384])
def test_the_shortest_and_long_windows(length, tmp_path):
    assert accuracy(tmp_path, length, config=QUICK) > 0.8


def test_a_users_network_is_the_encoder(tmp_path):
    network = nn.Sequential(nn.Conv1d(1, 32, 17), nn.ReLU(), nn.AdaptiveAvgPool1d(1))
    assert accuracy(tmp_path, 256, encoders={"vib": network}, config=QUICK) > 0.9
