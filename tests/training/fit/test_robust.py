from functools import partial

import numpy as np
import polars as pl
import pytest

from demur_training.evaluate.metrics import auroc, calibration_error
from tests.support.fitting import Fit, blobs

quick = partial(Fit, least_steps=80, epochs=8, held_out_rows=300, hidden=32, joint_hidden=64)
WIDTHS = (8, 12, 6, 10)


@pytest.fixture(scope="module")
def model():
    return quick(blobs(900, WIDTHS))


@pytest.fixture
def rows():
    return blobs(600, WIDTHS, seed=1)


def noisy(data, sigma, *views):
    random = np.random.default_rng(5)
    return data | {name: random.normal(data[name], sigma * data[name].std(0)) for name in views}


def test_usual_rows_are_answered_with_full_trust(model, rows):
    outputs = model(rows)
    assert model.accuracy(rows) > 0.99
    assert outputs["abstain"].mean() < 0.05
    assert outputs["source_trust"].mean() > 0.98


def test_vacuity_rises_with_noise_until_every_row_abstains(model, rows):
    views = ("v0", "v1", "v2", "v3")
    assert auroc(model(noisy(rows, 1, *views))["vacuity"], model(rows)["vacuity"]) > 0.95
    assert model(noisy(rows, 10, *views))["abstain"].all()


def test_a_broken_view_is_named_by_its_trust_and_counts_as_missing(model, rows):
    broken, missing = model(noisy(rows, 10, "v1")), model(rows | {"v1": rows["v1"] * np.nan})
    assert (broken["source_trust"].mean(0) < 0.01).tolist() == [False, True, False, False, False]
    assert np.abs(broken["belief"] - missing["belief"]).mean() < 1e-3
    assert broken["abstain"].mean() < 0.05


@pytest.mark.parametrize("glitch", [1e3, -1e6, 3e38])
def test_one_wild_cell_costs_its_view_the_trust(model, rows, glitch):
    rows["v2"][:, 0] = glitch
    assert model(rows)["source_trust"][:, 2].max() == 0
    assert model.accuracy(rows) > 0.99


def test_gaps_are_not_taken_for_faults(model, rows):
    rows["v1"][np.random.default_rng(0).random(rows["v1"].shape) < 0.2] = np.nan
    assert model(rows)["source_trust"][:, 1].mean() > 0.95


def test_views_that_disagree_make_it_abstain(model, rows):
    torn = model(rows | {name: np.roll(rows[name], 1, 0) for name in ("v1", "v2")})
    assert torn["abstain"].mean() > 0.9
    assert torn["conflict"].mean() > 5 * model(rows)["conflict"].mean()


def test_a_class_never_seen_makes_it_abstain(model):
    assert model(blobs(300, WIDTHS, classes=7, labels=np.full(300, 6)))["abstain"].mean() > 0.9


def test_probability_stays_calibrated_without_a_view_or_a_deciding_column():
    def draw(count, seed):
        cells = np.random.default_rng(seed).normal(size=(count, 6))
        label = cells @ [2, 0.3, 0, 1, 0.3, 0] > 0.3
        return {"a": cells[:, :3], "b": cells[:, 3:], "label": label.astype(int)}

    model, rows = quick(draw(1200, 0), binned_hidden=0, boosting_rounds=0), draw(3000, 1)
    for lost in ([np.nan] * 3, [np.nan, 1, 1]):
        outputs = model(rows | {"a": rows["a"] * lost})
        right = outputs["label_index"] == rows["label"]
        assert right.mean() < 0.75
        assert calibration_error(outputs["probability"].max(1), right) < 0.05


def test_nothing_is_answered_while_the_view_that_decides_looks_strange():
    """The others are seldom sure and wrong by themselves, but may have drifted with it."""

    def drawn(seed):
        return blobs(600, [4, 4, 4], seed=seed, apart=0.3) | {"v0": blobs(600, [4], seed=seed, apart=3)["v0"]}

    model, new = Fit(drawn(0), boosting_rounds=0, binned_hidden=0), drawn(1)
    assert model(noisy(new, 30, "v0"))["abstain"].mean() > 0.995
    assert model(noisy(new, 30, "v1"))["abstain"].mean() < 0.1


def test_shuffled_categories_are_noticed_and_a_rare_one_is_not():
    def draw(count, seed):
        random = np.random.default_rng(seed)
        codes = np.repeat(random.integers(4, size=(count, 3)), 3, axis=1)
        return np.where(random.random(codes.shape) < 0.02, random.integers(5, size=codes.shape), codes)

    training = draw(600, 0)
    training[0, -1] = 4
    table = pl.DataFrame(np.array(list("abcde"))[training].tolist(), orient="row")
    model = quick(table.with_columns(label=training[:, 0] % 2), binned_hidden=0, boosting_rounds=0)
    [view] = model.dataset.views
    codes = np.array([[column.categories.index(name) for name in "abcd"] for column in view.columns])
    rows = draw(500, 1)
    rows = codes[np.arange(9), rows[(rows < 4).all(1)]]

    def declined(cells):
        return model({view.name: cells, "label": cells})["abstain"].mean()

    assert declined(rows) < 0.05
    assert declined(np.random.default_rng(0).permuted(rows, axis=0)) > 0.75
    rows[:, -1] = view.columns[-1].categories.index("e")
    assert declined(rows) < 0.05


def test_on_overlapping_classes_it_is_calibrated_and_abstains_where_it_errs():
    model, rows = (
        quick(blobs(1500, (3, 3), apart=0.6), held_out_rows=800),
        blobs(3000, (3, 3), seed=1, apart=0.6),
    )
    outputs = model(rows)
    right, answered = outputs["label_index"] == rows["label"], ~outputs["abstain"]
    assert calibration_error(outputs["probability"].max(1), right) < 0.05
    assert 0.2 < answered.mean() < 0.9
    assert (~right[answered]).mean() < 0.65 * (~right).mean()


def test_joint_finds_what_no_view_shows_alone():
    def parity(seed):
        signs = np.random.default_rng(seed).choice([-1.0, 1.0], (2, 600, 1))
        first, second = np.random.default_rng(seed + 9).normal(signs, 0.2)
        return {"a": first, "b": second, "label": (signs.prod(0)[:, 0] > 0).astype(int)}

    assert quick(parity(0)).accuracy(parity(1)) > 0.98


@pytest.mark.parametrize(
    ("count", "widths", "classes"),
    [(16, (4,), 2), (200, (1,), 2), (800, (20, 20), 100), (300, (1,) * 20, 3), (60, (5000, 10), 3)],
    ids=["8 rows a class", "one column", "100 classes", "twenty views", "5,000 columns"],
)
def test_shapes_of_data(count, widths, classes):
    apart = 30 if widths == (1,) else 2
    model, rows = quick(blobs(count, widths, classes, apart=apart)), blobs(400, widths, classes, 1, apart)
    assert model.accuracy(rows) > 0.95
    assert model(rows)["abstain"].mean() < 0.15
    assert model(noisy(rows, 10, *list(rows)[:-1]))["abstain"].mean() > (0.7 if widths == (1,) else 0.98)


def test_scales_constants_glitches_and_gaps_in_training():
    def untidy(seed):
        data, random = blobs(500, (6, 6, 6, 2), seed=seed), np.random.default_rng(seed)
        data["v0"] *= 1e-6
        data["v1"] = data["v1"] * 1e7 + 1e9
        data["v1"][:, 0] = data["v3"][:] = 7
        data["v0"][3, 1] = 1.0
        data["v1"][random.random((500, 6)) < 0.2] = np.nan
        data["v2"][random.random(500) < 0.4] = np.nan
        return data

    model, rows = quick(untidy(0)), untidy(1)
    assert model.accuracy(rows) > 0.98
    assert model(rows)["abstain"].mean() < 0.08


def test_a_rare_class_that_varies_more_is_still_answered():
    def plant(labels, seed):
        data = blobs(len(labels), (6, 6, 6), labels=labels, seed=seed, apart=3)
        for name in ("v0", "v1", "v2"):
            data[name] += (
                np.random.default_rng(seed).normal(0, 1.5, (len(labels), 6)) * (labels == 2)[:, None]
            )
        return data

    model, faults = quick(plant(np.repeat([0, 1, 2], [1500, 480, 20]), 0)), plant(np.full(200, 2), 1)
    assert model.accuracy(faults) > 0.9
    assert model(faults)["source_trust"].mean(0).min() > 0.95
    assert model(faults)["abstain"].mean() < 0.4


def test_a_view_that_training_never_had_is_not_trusted():
    data, rows = blobs(200, (5, 5)), blobs(100, (5, 5), seed=1)
    model = quick(data | {"v1": data["v1"] * np.nan})
    assert model(rows)["source_trust"][:, 1].max() == 0
    assert model.accuracy(rows) > 0.95


def test_groups_and_time_govern_the_folds():
    data = blobs(120, (4,)) | {"machine": np.arange(120) // 10}
    trials = quick(data, group="machine", least_steps=1).fitted.folds
    assert [len(set(data["machine"][trial.rows])) * 10 for trial in trials] == [len(t.rows) for t in trials]
    (trial,) = quick(blobs(120, (4,)), time="rows", least_steps=1).fitted.folds
    assert trial.rows.tolist() == list(range(90, 120))
