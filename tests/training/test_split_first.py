"""Held-out rows must look to the model as new rows will."""

import numpy as np
import polars as pl
import pytest

import demur

QUICK = {"recipe": "edl", "epochs": 50, "batch_size": 32, "hidden": 16, "validation_share": 0.3}


def sites(rows, seed):
    """A third of the rows come from a site that no other row has."""
    random = np.random.default_rng(seed)
    x = random.normal(size=rows) + random.choice([-2, 2], rows)
    known = random.integers(8, size=rows)
    site = [f"new {seed} {row}" if row % 3 == 0 else f"site {known[row]}" for row in range(rows)]
    return pl.DataFrame({"x": x, "site": site, "label": x + random.normal(0, 0.3, rows) > 0})


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    output = tmp_path_factory.mktemp("sites") / "sites.onnx"
    return demur.train(sites(900, 0), label="label", output=output, max_error=0.2, config=QUICK, quiet=True)


def test_columns_are_learned_from_the_fitting_rows_alone(trained):
    x, site = trained.manifest.views[0].columns
    assert len(site.categories) == pytest.approx(8 + 0.75 * 300, abs=20)
    assert 1e-4 < abs(x.mean - sites(900, 0)["x"].mean()) < 0.1


def test_held_out_rows_meet_unseen_categories_as_often_as_new_rows(trained):
    fresh = demur.evaluate(trained.model, sites(3000, 1), quiet=True)
    (guarantee,) = trained.manifest.guarantees
    assert guarantee.answered / guarantee.rows == pytest.approx(fresh.share_answered, abs=0.08)
    rows = sites(3000, 1).to_dicts()
    answers = trained.model.predict([{"features": [row["x"], row["site"]]} for row in rows]).predictions
    trust = np.mean([answer.sources["features"].trust for answer in answers])
    assert trust < 0.9
    assert trained.manifest.held_out.view_trust["features"] == pytest.approx(trust, abs=0.05)


def test_copies_that_differ_in_a_dropped_id_are_one_row(tmp_path):
    rows = pl.concat([sites(400, 0).drop("site").with_columns(z=pl.col("x") ** 2)] * 3).with_row_index("id")
    trained = demur.train(
        rows,
        label="label",
        drop="id",
        output=tmp_path / "m.onnx",
        max_error=0.3,
        config=QUICK | {"calibration_share": 0.25},
        quiet=True,
    )
    assert trained.manifest.guarantees[0].rows == pytest.approx(100, abs=2)
    assert trained.manifest.held_out.rows == pytest.approx(90, abs=2)
