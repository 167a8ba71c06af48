"""Noise on each kind of view."""

from pathlib import Path

import numpy as np
import pytest

from demur_model.runtime import Model
from demur_model.views import Column, TableView
from demur_training.data.loading import load_labelled
from demur_training.reporter import Reporter
from tests.support.media import write_parts

MILD, BROKEN = 1, 10
MEDIA_MODEL = Path(__file__).parents[1] / "fixtures" / "format-1" / "media.onnx"


@pytest.fixture(scope="module")
def parts(tmp_path_factory):
    table = write_parts(tmp_path_factory.mktemp("parts"), rows=30, seed=1)
    rows = load_labelled(table, Model.load(MEDIA_MODEL).manifest, reporter=Reporter(quiet=True))
    tensors = next(rows.batches())
    return {view.name: (view, tensors[view.name]) for view in rows.views}


def spoiled(view, tensor, strength):
    noisy = view.with_noise(tensor, strength, np.random.default_rng(0))
    assert (noisy.shape, noisy.dtype) == (tensor.shape, tensor.dtype)
    view.check_tensor(noisy)
    return noisy


def test_numbers_move_by_their_spread_categories_are_redrawn_and_gaps_stay():
    columns = [Column(name="temp", spread=4), Column(name="line", kind="category", categories=tuple("abcd"))]
    cells = np.float32([[np.nan, np.nan]] + [[70, 2]] * 4000)
    noisy = spoiled(TableView(name="process", columns=columns), cells, MILD)
    assert np.isnan(noisy[0]).all()
    assert noisy[1:, 0].std() == pytest.approx(4, rel=0.05)
    assert (noisy[1:, 1] != 2).mean() == pytest.approx(1 / 2 * 3 / 4, abs=0.03)


@pytest.mark.parametrize("name", ["photo", "depth"])
def test_an_image_shows_through_mild_noise_only(parts, name):
    view, images = parts[name]
    mild, broken = (
        np.corrcoef(images[0].ravel(), spoiled(view, images, strength)[0].ravel())[0, 1]
        for strength in (MILD, BROKEN)
    )
    assert mild == pytest.approx(0.7, abs=0.1)
    assert broken < 0.2


@pytest.mark.parametrize("name", ["note", "review"])
def test_words_are_redrawn_but_marks_and_padding_stay(parts, name):
    view, tokens = parts[name]
    noisy = spoiled(view, tokens, BROKEN)
    changed = noisy[:, 0] != tokens[:, 0]
    np.testing.assert_array_equal(noisy[:, 1:], tokens[:, 1:])
    assert changed.any(1).all()
    assert not changed[:, 0].any()
    assert not changed[tokens[:, 1] == 0].any()
