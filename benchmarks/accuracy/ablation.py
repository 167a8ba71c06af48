"""`robust` with one part taken away at a time. These run in torch, without an export."""

import copy
from typing import Any

import numpy as np
import torch

from benchmarks.accuracy.answers import Answers, Predictor
from benchmarks.accuracy.protocol import Rows, Views
from demur_model.nn.decision import decide
from demur_model.nn.features import Features
from demur_model.nn.robust import Robust
from demur_training.data.loading import load_training
from demur_training.data.selection import Selection
from demur_training.fit.pipeline import prepare
from demur_training.fit.recipes.robust import RobustRecipe
from demur_training.fit.recipes.robust.held_out import HeldOutReadings
from demur_training.fit.recipes.robust.settings import RobustSettings
from demur_training.fit.recipes.robust.weighing import fit_temperature
from demur_training.reporter import Reporter

SWITCHED_OFF = (
    "whole",
    "without the gate",
    "without familiarity",
    "without the quorum",
    "without fitted weights",
    "without caution",
)
RETRAINED = {
    "without joint": {"joint_hidden": 0},
    "without whitening": {"whitening_ridge": 1e3},
    "without input noise": {"noise": 0.0},
}
VARIANTS = (*SWITCHED_OFF, *RETRAINED)


class _Remembering(RobustRecipe):
    def tune(self, final: Robust, held_out: HeldOutReadings, settings: RobustSettings) -> torch.Tensor:
        self.held_out = held_out
        return super().tune(final, held_out, settings)


def train_ablations(train: Rows, seed: int, *, retrain: bool) -> dict[str, Predictor]:
    reporter = Reporter(quiet=True)
    data = train.views | {"label": train.labels}
    _, job = prepare(load_training(data, Selection(label="label"), reporter=reporter), reporter)

    def fit(**changes: Any) -> tuple[Robust, HeldOutReadings]:
        torch.manual_seed(seed)
        recipe = _Remembering("robust", RobustSettings(seed=seed, **changes))
        return recipe.fit(job).classifier, recipe.held_out

    whole, held_out = fit()
    gateless, blind, equal, rash, lone = (copy.deepcopy(whole) for _ in range(5))
    gateless.gate.start.fill_(1e3)
    blind.familiarity.start.fill_(1e9)
    equal.weights.sharpness.fill_(1)
    equal.weights.strength.fill_(100)
    fit_temperature(equal, held_out.read(), held_out.labels)
    rash.caution = 0
    lone.quorum.least_share = 0
    variants = dict(zip(SWITCHED_OFF, (whole, gateless, blind, lone, equal, rash), strict=True))
    if retrain:
        variants |= {name: fit(**changes)[0] for name, changes in RETRAINED.items()}
    return {name: _predictor(classifier) for name, classifier in variants.items()}


def _predictor(classifier: Robust) -> Predictor:
    @torch.no_grad()
    def predict(views: Views) -> Answers:
        values = torch.tensor(np.hstack(list(views.values())))
        features = Features(values, torch.ones(len(values), len(views)))
        outputs = decide(classifier, features)
        return Answers.of_outputs({name: output.numpy() for name, output in outputs.items()})

    return predict
