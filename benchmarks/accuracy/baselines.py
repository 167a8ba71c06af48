"""What a team might use instead. Each sees the views joined and standardised, and a gap as the mean."""

from collections.abc import Callable

import numpy as np
import torch
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler
from torch import nn

from benchmarks.accuracy.answers import Answers, Predictor
from benchmarks.accuracy.protocol import Rows, Views

Probabilities = Callable[[np.ndarray], np.ndarray]

_MEMBERS, _DROPOUT_PASSES = 5, 20
# The guard drops a view whose root-mean-square z-score is above this.
_MOST_RMS = 5
_BATCH, _EPOCHS, _LEAST_STEPS = 128, 25, 300


def logistic_regression(inputs: np.ndarray, labels: np.ndarray, seed: int) -> dict[str, Probabilities]:
    fitted = LogisticRegression(max_iter=2000).fit(inputs.astype(float), labels)
    return {"logistic regression": fitted.predict_proba}


def gradient_boosting(inputs: np.ndarray, labels: np.ndarray, seed: int) -> dict[str, Probabilities]:
    trees = HistGradientBoostingClassifier(
        learning_rate=0.15,
        max_leaf_nodes=8,
        max_bins=32,
        max_features=0.2,
        l2_regularization=1,
        random_state=seed,
    )
    return {"gradient boosting": trees.fit(inputs, labels).predict_proba}


def networks(inputs: np.ndarray, labels: np.ndarray, seed: int) -> dict[str, Probabilities]:
    torch.manual_seed(seed)
    members = [_train_network(torch.tensor(inputs), torch.tensor(labels)) for _ in range(_MEMBERS)]

    def mean_of(passes: list[nn.Module], *, dropout: bool) -> Probabilities:
        @torch.no_grad()
        def probabilities(rows: np.ndarray) -> np.ndarray:
            each = [member.train(dropout)(torch.tensor(rows)).double().softmax(1) for member in passes]
            return torch.stack(each).mean(0).numpy()

        return probabilities

    return {
        "softmax network": mean_of(members[:1], dropout=False),
        "MC dropout": mean_of(members[:1] * _DROPOUT_PASSES, dropout=True),
        "five-net ensemble": mean_of(members, dropout=False),
    }


FAMILIES = {"logistic": logistic_regression, "boosting": gradient_boosting, "networks": networks}


def train_baselines(family: str, train: Rows, seed: int) -> dict[str, Predictor]:
    scaler = StandardScaler().fit(np.hstack(list(train.views.values())))

    def joined(views: Views) -> np.ndarray:
        return np.nan_to_num(scaler.transform(np.hstack(list(views.values()))))

    def predictor(probabilities: Probabilities) -> Predictor:
        return lambda views: Answers.of_probabilities(probabilities(joined(views)))

    def guarded(probabilities: Probabilities) -> Predictor:
        ends = np.cumsum([values.shape[1] for values in train.views.values()])[:-1]

        def predict(views: Views) -> Answers:
            parts = np.split(joined(views), ends, 1)
            kept = [part * (np.sqrt((part**2).mean(1, keepdims=True)) <= _MOST_RMS) for part in parts]
            return Answers.of_probabilities(probabilities(np.hstack(kept)))

        return predict

    fitted = FAMILIES[family](joined(train.views), train.labels, seed)
    predictors = {name: predictor(probabilities) for name, probabilities in fitted.items()}
    if family == "logistic":
        predictors["guarded logistic regression"] = guarded(fitted["logistic regression"])
    return predictors


def _train_network(inputs: torch.Tensor, labels: torch.Tensor) -> nn.Module:
    network = nn.Sequential(
        nn.Linear(inputs.shape[1], 256), nn.ReLU(), nn.Dropout(0.3), nn.Linear(256, int(labels.max()) + 1)
    )
    steps = max(_LEAST_STEPS, _EPOCHS * len(labels) // _BATCH)
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.1, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.005, steps, pct_start=0.1)
    for rows in torch.randint(len(labels), (steps, _BATCH)):
        optimiser.zero_grad()
        nn.functional.cross_entropy(network(inputs[rows]), labels[rows]).backward()
        optimiser.step()
        schedule.step()
    return network
