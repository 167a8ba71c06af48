"""Rows whose votes dictate the voting model's answers."""

import numpy as np

from demur_model.runtime import Model
from demur_training.evaluate.evaluation import evaluate
from demur_training.reporter import Reporter
from tests.support.voting_model import dataset_of, voting_model

DETECTOR = ("healthy", "fault")


def evaluated(rows, content=None):
    content = content or voting_model(rows.classes[: rows.views[0].row_shape[0]], list(rows.inputs))
    return evaluate(Model(content, "votes"), rows, Reporter(quiet=True))[0]


def overwhelming(right, wrong=0, least=1e4):
    """Rows of every class, with more votes than noise can overturn. A wrong one is of the next class."""
    answers = np.arange(right + wrong) % 3
    labels = (answers + (np.arange(right + wrong) >= right)) % 3
    votes, order = np.eye(3)[answers] * np.linspace(least, 2 * least, len(answers))[:, None], shuffled(labels)
    return dataset_of({"left": votes[order]}, labels[order])


def detections(healthy, fault, least=1e4):
    """Each class is given as its rows that are (caught, missed, declined)."""
    votes, labels = [], []
    for truth, counts in enumerate((healthy, fault)):
        for answer, count in zip((np.eye(2)[truth], np.eye(2)[1 - truth], np.zeros(2)), counts, strict=True):
            votes += [answer] * count
            labels += [truth] * count
    strength = np.linspace(least, 2 * least, len(labels))[:, None]
    votes, order = np.array(votes) * strength - strength / least, shuffled(labels)
    return dataset_of({"left": votes[order]}, np.array(labels)[order], DETECTOR)


def shuffled(rows):
    """In the order that they were made in, they would be a few long runs."""
    return np.random.default_rng(0).permutation(len(rows))
