"""Matching the classes of a user's model with the labels in the data."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from demur_model.errors import DataError, SettingsError
from demur_model.views.numbers import read_number
from demur_model.views.words import Vocabulary
from demur_training.data.column_names import listed
from demur_training.data.dataset import Dataset
from demur_training.reporter import Reporter
from demur_training.wording import counted
from demur_training.wrap.rows import text_of
from demur_training.wrap.user_model import UserModel

_ROWS_TO_JUDGE = 200


def in_models_order(
    dataset: Dataset, model: UserModel, count: int, given: Sequence[Any] | None, reporter: Reporter
) -> Dataset:
    """The model's `count` classes come first, spelled as in the data. `given` names them in its place."""
    if given is not None and not len(given) == len(set(map(text_of, given))) == count:
        raise SettingsError(
            f"--classes must name the {count:,} classes of {model.name}, in order, once each."
        )
    own = [text_of(each) for each in (given if given is not None else model.classes or range(count))]
    places = [Vocabulary(own).find(name) for name in dataset.classes]
    if None in places and given is None and own == [str(number) for number in range(count)]:
        if len(dataset.classes) == count:
            # As scikit-learn's LabelEncoder numbers them.
            are_numbers = all(read_number(name) is not None for name in dataset.classes)
            own = list(dataset.classes) if are_numbers else sorted(dataset.classes)
            places = [own.index(name) for name in dataset.classes]
            reporter.warn(
                f"{model.name} only numbers its classes, and they are taken in sorted order: {listed(own)}. "
                "If that is wrong, give --classes."
            )
        elif model.classes is None:
            places = [None] * len(places)
    if all(place is None for place in places):
        raise DataError(
            f"The labels are {listed(dataset.classes)}, and the classes of {model.name} are {listed(own)}. "
            "Name its classes in its own order, with --classes."
        )
    spelled = dict(zip(places, dataset.classes, strict=True))
    unknown = [name for place, name in zip(places, dataset.classes, strict=True) if place is None]
    classes = (*(spelled.get(place, name) for place, name in enumerate(own)), *unknown)
    numbers = [
        classes.index(name) if place is None else place
        for place, name in zip(places, dataset.classes, strict=True)
    ]
    labels = np.array(numbers)[dataset.labels]
    if unknown:
        reporter.warn(
            f"{model.name} doesn't know the labels {listed(unknown)}, so any answer on their "
            f"{counted(int((labels >= count).sum()), 'row')} is wrong."
        )
    return replace(dataset, classes=classes, labels=labels)


def warn_of_odd_accuracy(
    name: str, answers: NDArray[np.int64], labels: NDArray[np.int64], reporter: Reporter
) -> None:
    right, labels = (answers == labels)[answers >= 0], labels[answers >= 0]
    if len(labels) >= _ROWS_TO_JUDGE and right.all():
        reporter.warn(
            f"{name} is right on every row. If it was trained on these rows, no figure or guarantee holds."
        )
    seen = np.unique(labels)
    if len(seen) > 1 and np.mean([right[labels == label].mean() for label in seen]) < 1 / len(seen) - 0.02:
        reporter.warn(
            f"{name} does worse than chance on these rows. Check the order of its columns and classes."
        )
