from dataclasses import replace

import numpy as np
import pytest

from demur_training.certify.sample import ways_to_count
from demur_training.data.copies import first_copies
from demur_training.data.dependence import with_dependence
from demur_training.data.digest import Fingerprint, describe
from demur_training.data.splits import folds, hold_out
from tests.support.voting_model import dataset_of

RANDOM = np.random.default_rng(0)


def rows_of(cells, noise=0.2):
    flipped = np.random.default_rng(1).random(len(cells)) < noise
    return dataset_of({"left": cells}, (cells[:, 0] > np.median(cells[:, 0])) ^ flipped)


def independent_rows(rows):
    return ways_to_count(with_dependence(rows))[0]


def one_hot(codes):
    return np.eye(codes.max() + 1)[codes].reshape(len(codes), -1)


FINE = RANDOM.normal(size=(400, 4))
IDLE = np.where(RANDOM.random((2000, 1)) < 0.3, 0, RANDOM.normal(size=(2000, 6)))
COARSE = {
    "one column": RANDOM.integers(8, size=(2000, 1)),
    "three flags": RANDOM.integers(2, size=(2000, 3)),
    "some repeat": RANDOM.integers(5, size=(2000, 5)),
    "few repeat": RANDOM.integers(5, size=(2000, 7)),
    "skewed": RANDOM.geometric(0.7, size=(2000, 8)),
    "one-hot": one_hot(RANDOM.integers(6, size=(2000, 3))),
    "redundant": RANDOM.integers(12, size=(2000, 2)).repeat(3, 1),
    "fixed sum": RANDOM.multinomial(6, RANDOM.dirichlet([0.3] * 6, 2000)),
    "idle": IDLE,
}


@pytest.mark.parametrize("noise", [0, 0.2])
@pytest.mark.parametrize("name", COARSE)
def test_rows_that_repeat_by_chance_all_count(name, noise):
    assert len(independent_rows(rows_of(COARSE[name], noise))) >= 0.98 * 2000


@pytest.mark.parametrize("name", COARSE)
def test_a_coarse_file_that_is_there_three_times_counts_once(name):
    rows = rows_of(COARSE[name])
    tripled = rows.take(RANDOM.permutation(6000) % 2000)
    assert 0.95 * 2000 <= len(independent_rows(tripled)) <= 2000


@pytest.mark.parametrize("cells", [FINE, FINE.round(2), RANDOM.integers(4, size=(400, 30))])
@pytest.mark.parametrize("times", [[3], [1, 2, 5], [1] * 399 + [2], [1, 1, 1, 1, 30]])
def test_copies_count_once(cells, times):
    rows = rows_of(cells)
    order = np.argsort(np.argsort(rows.labels))
    copied = np.arange(400).repeat(np.sort(np.resize(times, 400))[order])
    assert copied[independent_rows(rows.take(copied))].tolist() == list(range(400))


def test_copies_are_found_beside_rows_that_repeat_by_chance():
    copied = np.r_[np.arange(2000), np.flatnonzero(IDLE.any(1))[:100]]
    kept = copied[independent_rows(rows_of(IDLE).take(copied))]
    assert len(np.unique(kept)) == len(kept)
    assert (~IDLE[kept].any(1)).mean() == pytest.approx(0.3, abs=0.03)


@pytest.mark.parametrize(
    "fields", [{}, {"times": np.arange(900)}, {"groups": np.arange(900) // 7}], ids=["plain", "time", "group"]
)
def test_no_copy_straddles_a_split(fields):
    source = RANDOM.integers(400, size=900)
    rows = replace(rows_of(FINE).take(source), **fields)
    assert len(np.unique(first_copies(rows))) == len(np.unique(source))
    for kept, held in [hold_out(rows, 0.25, 0), *folds(rows, 4, 0)]:
        assert len(held)
        assert not set(source[kept]) & set(source[held])


def test_training_rows_are_recognised_although_each_was_there_three_times():
    rows = rows_of(FINE)
    assert Fingerprint.of(rows).training_share(describe(rows.take(np.arange(1200) % 400))) > 0.9
