from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, strategies as st

from demur_model.errors import DataError
from demur_training.data.splits import folds, hold_out
from tests.support.voting_model import dataset_of

class_sizes = st.lists(st.integers(1, 30), min_size=3, max_size=3).filter(lambda sizes: max(sizes) > 1)


def dataset(sizes, **fields):
    labels = np.repeat(np.arange(len(sizes)), sizes)
    return replace(dataset_of({"v": np.zeros((len(labels), 3))}, labels), **fields)


@given(class_sizes, st.integers(0, 99))
def test_holding_out_is_stratified_and_keeps_every_class(sizes, seed):
    data = dataset(sizes)
    kept, held = hold_out(data, 0.25, seed)
    assert sorted([*kept, *held]) == list(range(sum(sizes)))
    assert set(data.labels[kept]) == {0, 1, 2}
    assert len(held)
    assert np.abs(np.bincount(data.labels[held], minlength=3) - 0.25 * np.array(sizes)).max() <= 1


@given(st.integers(2, 20), st.integers(0, 99))
def test_folds_cover_every_row_once_and_keep_groups_whole(count, seed):
    groups = np.random.default_rng(seed).permutation(60) % count
    splits = folds(dataset([20, 20, 20], groups=groups), 4, seed)
    assert sorted(row for _, held in splits for row in held) == list(range(60))
    assert not any(set(groups[kept]) & set(groups[held]) for kept, held in splits)


def test_time_holds_out_the_latest_rows_and_never_splits_a_moment():
    times = np.random.default_rng(0).permutation(60) // 7
    kept, held = hold_out(dataset([20, 20, 20], times=times), 0.25, 0)
    assert times[kept].max() < times[held].min()
    assert len(held) == 18


def test_one_group_cannot_be_split():
    with pytest.raises(DataError, match="too few groups in 'patient'"):
        hold_out(dataset([5, 5, 5], groups=np.zeros(15, int), group_column="patient"), 0.25, 0)
