"""Each method, trained on one split of a table and scored on its test rows."""

import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from catboost import CatBoostClassifier
from lightgbm import LGBMClassifier
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import demur
from demur_model.instances import Tensors
from demur_model.views import View
from demur_training.certify.outcomes import Outcomes
from demur_training.data.loading import load_labelled
from demur_training.evaluate.metrics import area_under_risk_coverage, calibration_error
from demur_training.reporter import Reporter

Figures = dict[str, float]
BROKEN, BLANKED = 10.0, 0.3


def split(path: Path, seed: int, rows: float = 0.7) -> list[pd.DataFrame]:
    """`rows` is the number or the share of rows to train on. The others test."""
    table = pd.read_parquet(path)
    return train_test_split(table, train_size=rows, stratify=table["label"], random_state=seed)


def robust(train: pd.DataFrame, test: pd.DataFrame, seed: int, **config: Any) -> Figures:
    model, run = _trained(train, test, seed, config=config)
    random = np.random.default_rng(seed)
    clean, noisy = run(dict), run(partial(_broken, model.manifest.views[0], random))
    weights = {name: value for name, value in model.manifest.settings.items() if name.startswith("chosen_")}
    by_probability = area_under_risk_coverage(clean.top_probability, clean.correct)
    return (
        _figures(clean)
        | weights
        | {"aurc by probability": by_probability, "noise answered": noisy.answered.mean()}
    )


def three_views(train: pd.DataFrame, test: pd.DataFrame, seed: int) -> Figures:
    """The columns in their order, cut in three. Figures for a fault are means over the view that has it."""
    thirds = np.array_split(train.columns.drop("label"), 3)
    model, run = _trained(train, test, seed, views={f"v{i}": list(names) for i, names in enumerate(thirds)})
    random, views = np.random.default_rng(seed), model.manifest.views
    figures = _figures(run(dict))
    faults = {
        "broken": [partial(_broken, view, random) for view in views],
        "missing": [partial(_without, index) for index in range(len(views))],
        "blank": [partial(_blanked, views, random)],
        "shuffled": [partial(_shuffled, view, random) for view in views],
    }
    for fault, changes in faults.items():
        each = pd.DataFrame(_figures(run(change)) for change in changes).mean()
        figures |= {f"{fault} {name}": value for name, value in each.items()}
    return figures


def fitted_catboost(train: pd.DataFrame, seed: int) -> Callable[[pd.DataFrame], pd.DataFrame]:
    """A function from rows to each class's probability."""
    words = list(train.drop(columns="label").select_dtypes(exclude=["number", "bool"]))

    def cells(rows: pd.DataFrame) -> pd.DataFrame:
        return rows.drop(columns="label").fillna(dict.fromkeys(words, "missing"))

    model = CatBoostClassifier(
        iterations=500,
        one_hot_max_size=16,
        cat_features=words,
        random_seed=seed,
        thread_count=1,
        verbose=False,
        allow_writing_files=False,
    ).fit(cells(train), train["label"])
    return lambda rows: pd.DataFrame(model.predict_proba(cells(rows)), columns=model.classes_)


def catboost(train: pd.DataFrame, test: pd.DataFrame, seed: int) -> Figures:
    return _scored(fitted_catboost(train, seed)(test), test)


def lightgbm(train: pd.DataFrame, test: pd.DataFrame, seed: int) -> Figures:
    words = dict.fromkeys(train.drop(columns="label").select_dtypes(exclude=["number", "bool"]), "category")
    model = LGBMClassifier(random_state=seed, n_jobs=1, verbose=-1)
    return _baseline(model, train.astype(words), test.astype(words))


def logistic(train: pd.DataFrame, test: pd.DataFrame, seed: int) -> Figures:
    numbers = make_pipeline(SimpleImputer(strategy="median", add_indicator=True), StandardScaler())
    columns = make_column_transformer(
        (numbers, make_column_selector(dtype_include="number")),
        remainder=OneHotEncoder(handle_unknown="ignore"),
    )
    return _baseline(make_pipeline(columns, LogisticRegression(max_iter=2000)), train, test)


METHODS: dict[str, Callable[[pd.DataFrame, pd.DataFrame, int], Figures]] = {
    "Demur": robust,
    "CatBoost": catboost,
    "LightGBM": lightgbm,
    "Logistic": logistic,
}
ABLATIONS = {
    "without trees": partial(robust, boosting_rounds=0),
    "without binned networks": partial(robust, binned_hidden=0),
    "without either": partial(robust, boosting_rounds=0, binned_hidden=0),
}
THREE_VIEWS = {"three views": three_views}


def _trained(train: pd.DataFrame, test: pd.DataFrame, seed: int, **options: Any) -> tuple[demur.Model, Any]:
    """The exported model, and a function that runs it on the test rows after a change to each batch."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.onnx")
        demur.train(train, label="label", seed=seed, output=path, quiet=True, **options)
        model = demur.load(path, threads=1)
    rows = load_labelled(test, model.manifest, reporter=Reporter(quiet=True))
    return model, partial(Outcomes.of, model, rows)


def _broken(view: View, random: np.random.Generator, batch: Tensors) -> Tensors:
    return batch | {view.name: view.with_noise(batch[view.name], BROKEN, random)}


def _blanked(views: Sequence[View], random: np.random.Generator, batch: Tensors) -> Tensors:
    cells = {view.name: batch[view.name] for view in views}
    return batch | {
        name: np.where(random.random(own.shape) < BLANKED, np.float32("nan"), own)
        for name, own in cells.items()
    }


def _shuffled(view: View, random: np.random.Generator, batch: Tensors) -> Tensors:
    """Each column by itself, so that every value stays a usual one."""
    return batch | {view.name: random.permuted(batch[view.name], axis=0)}


def _without(index: int, batch: Tensors) -> Tensors:
    present = batch["views_present"]
    return batch | {"views_present": present & (np.arange(present.shape[1]) != index)}


def _figures(outcomes: Outcomes) -> Figures:
    right, answered = outcomes.correct, outcomes.answered
    return {
        "error": 1 - right.mean(),
        "aurc": area_under_risk_coverage(outcomes.belief, right),
        "answered": answered.mean(),
        "wrong answers": (answered & ~right).mean(),
        "calibration error": calibration_error(outcomes.top_probability, right),
    }


def _baseline(model: Any, train: pd.DataFrame, test: pd.DataFrame) -> Figures:
    model.fit(train.drop(columns="label"), train["label"])
    return _scored(
        pd.DataFrame(model.predict_proba(test.drop(columns="label")), columns=model.classes_), test
    )


def _scored(probabilities: pd.DataFrame, test: pd.DataFrame) -> Figures:
    right = probabilities.idxmax(axis=1).to_numpy() == test["label"].to_numpy()
    return {
        "error": 1 - right.mean(),
        "aurc": area_under_risk_coverage(probabilities.to_numpy().max(1), right),
    }
