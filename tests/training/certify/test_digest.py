import numpy as np
import pytest

from demur_training.data.digest import Fingerprint, describe
from tests.support.voting_model import dataset_of


def rows_of(cells):
    return dataset_of({"left": cells}, np.nan_to_num(cells[:, 0]) > 0)


def readings(rows, seed, width=12):
    return np.random.default_rng(seed).normal(size=(rows, width))


def share(cells, training):
    return Fingerprint.of(rows_of(cells)).training_share(describe(rows_of(training)))


def test_the_hash_of_a_row_is_part_of_the_file_format():
    described = describe(dataset_of({"left": [[1.5, np.nan], [-2, 0]]}, [0, 1]))
    assert (described.digest[:16], described.sketch) == ("02ef447a78a442a1", "AEQ=")


def test_order_and_the_spelling_of_zero_and_nan_do_not_matter():
    cells = readings(5, seed=0)
    cells[0, 1:3] = 0.0, np.nan
    other = cells.copy()
    other[0, 1:3] = -0.0, -np.nan
    assert share(other[::-1], cells) == 1


@pytest.mark.parametrize("rows", [500, 20_000])
def test_a_part_of_the_training_rows_is_recognised(rows):
    training = readings(rows, seed=0)
    assert share(training[:200], training) == pytest.approx(1)
    mixed = np.concatenate([training[:400], readings(1200, seed=1)])
    assert share(mixed, training) == pytest.approx(0.25, abs=0.08)


def test_rows_saved_with_six_digits_are_recognised():
    training = readings(300, seed=0)
    assert share(np.char.mod("%.6g", training).astype(float), training) > 0.9


@pytest.mark.parametrize("levels", [2, 5, 10, 30, 10**6])
def test_fresh_rows_pass_however_often_they_equal_a_training_row_by_chance(levels):
    random = np.random.default_rng(levels)
    training, fresh = (random.integers(levels, size=(1500, 3)).astype(float) for _ in range(2))
    assert share(fresh, training) == 0


def test_the_description_stays_small():
    assert len(describe(rows_of(readings(20_000, seed=0, width=2))).model_dump_json()) < 6500
