"""Matching the classes of a user's model with the labels in the data."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment

from demur_model.errors import DataError, SettingsError
from demur_model.quoting import counted
from demur_model.views.numbers import read_number
from demur_model.views.words import Vocabulary
from demur_training.data.column_names import listed
from demur_training.data.dataset import Dataset
from demur_training.reporter import Reporter
from demur_training.wrap.rows import text_of
from demur_training.wrap.user_model import Prepared, UserModel

_ROWS_TO_JUDGE = 200
_CLEARLY_BETTER = 2.5  # in standard errors
_LEAST_PROBABILITY = 0.01


def in_models_order(
    prepared: Prepared, model: UserModel, given: Sequence[Any] | None, reporter: Reporter
) -> Dataset:
    """The model's classes come first, spelled as in the data. `given` names them in its place."""
    dataset, count, name = prepared.dataset, prepared.model.classes, model.name
    if given is not None and not len(given) == len(set(map(text_of, given))) == count:
        raise SettingsError(f"--classes must name the {count:,} classes of {name}, in order, once each.")
    own = [text_of(each) for each in (given if given is not None else model.classes or range(count))]
    places = [Vocabulary(own).find(each) for each in dataset.classes]
    folded = [each.casefold() for each in own]
    if all(place is None for place in places) and len(set(folded)) == count:
        found = [Vocabulary(folded).find(each.casefold()) for each in dataset.classes]
        places = found if len(set(found) - {None}) == len(found) - found.count(None) else places
    is_guess = False
    if None in places and given is None and own == [str(number) for number in range(count)]:
        if is_guess := len(dataset.classes) == count:
            # As scikit-learn's LabelEncoder numbers them.
            are_numbers = all(read_number(each) is not None for each in dataset.classes)
            own = list(dataset.classes) if are_numbers else sorted(dataset.classes)
            places = [own.index(each) for each in dataset.classes]
        elif model.classes is None:
            places = [None] * len(places)
    if all(place is None for place in places):
        raise DataError(
            f"The labels are {listed(dataset.classes)}, and the classes of {name} are {listed(own)}. "
            "Name its classes in its own order, with --classes."
        )
    spelled = dict(zip(places, dataset.classes, strict=True))
    unknown = [each for place, each in zip(places, dataset.classes, strict=True) if place is None]
    classes = (*(spelled.get(place, each) for place, each in enumerate(own)), *unknown)
    numbers = [
        classes.index(each) if place is None else place
        for place, each in zip(places, dataset.classes, strict=True)
    ]
    labels = np.array(numbers)[dataset.labels]
    if unknown:
        reporter.warn(
            f"{name} doesn't know the labels {listed(unknown)}, so any answer on their "
            f"{counted(int((labels >= count).sum()), 'row')} is wrong."
        )
    dataset = replace(dataset, classes=classes, labels=labels)
    # A file that has no names for its classes says nothing for their order, even if the labels are numbers.
    _check_order(dataset, prepared, name, is_guess or (given is None and model.classes is None), reporter)
    return dataset


def _check_order(dataset: Dataset, prepared: Prepared, name: str, is_guess: bool, reporter: Reporter) -> None:
    probabilities, answers, is_given = (each.numpy() for each in prepared.answer)
    labels, count = dataset.labels[prepared.tried], prepared.model.classes
    kept = (is_given[:, 0] > 0) & (labels < count)
    probabilities, answers, labels = probabilities[kept], answers[kept, 0], labels[kept]
    if (order := _better_order(probabilities, labels)) is not None:
        fitting = ",".join(dataset.classes[each] for each in order)
        finding = (
            f"is right on {np.mean(answers == labels):.0%} of the rows, and it would be on "
            f"{np.mean(order[answers] == labels):.0%} with --classes {fitting}"
        )
        if is_guess:
            raise DataError(
                f"{name} only numbers its classes, and the labels contradict the sorted order, "
                f"{listed(dataset.classes)}: in that order it {finding}. Give that, if it is right."
            )
        reporter.warn(f"Check the order of the classes: {name} {finding}.")
    elif is_guess:
        reporter.note(f"{name} only numbers its classes, which are taken as {listed(dataset.classes)}.")
    if len(labels) >= _ROWS_TO_JUDGE and (answers == labels).all():
        reporter.warn(
            f"{name} is right on every row. If it was trained on these rows, no figure or guarantee holds."
        )


def _better_order(probabilities: NDArray[np.float32], labels: NDArray[np.int64]) -> NDArray[np.intp] | None:
    """For each of the model's places, the class that makes the labels clearly likelier, if there is one."""
    logs, rows = np.log(probabilities + _LEAST_PROBABILITY), np.arange(len(labels))
    totals = np.eye(logs.shape[1]) * 1e-6  # a class without rows stays where it is
    np.add.at(totals, labels, logs)
    place = linear_sum_assignment(totals, maximize=True)[1]
    gains = logs[rows, place[labels]] - logs[rows, labels]
    return place.argsort() if gains.sum() > _CLEARLY_BETTER * np.sqrt(np.square(gains).sum()) else None
