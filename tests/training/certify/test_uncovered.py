"""A certified model abstains on what its calibration rows don't cover, where that matters."""

import numpy as np
import pytest

import demur


def machines(rows, seed, gaps=0.0):
    """The first column of `drive` decides. `room` is noise."""
    random = np.random.default_rng(seed)
    label = (random.random(rows) < 0.15).astype(int)
    drive = random.normal(size=(rows, 4)) + label[:, None] * [5, 1, 0, 0]
    drive[random.random(rows) < gaps, 0] = np.nan
    return {"drive": drive, "room": random.normal(size=(rows, 3)), "label": label}


def reasons(model, view, cells, value):
    rows = machines(500, seed=9)
    rows[view][:, cells] = value
    inputs = {name: rows[name].astype(np.float32) for name in ("drive", "room")}
    return model.run(inputs | {"views_present": np.ones((500, 2), bool)})


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    output = tmp_path_factory.mktemp("uncovered") / "m.onnx"
    config = {"epochs": 10, "boosting_rounds": 0, "binned_hidden": 0, "folds": 2}
    return demur.train(machines(1600, 0), label="label", max_error=0.05, config=config, output=output)


def test_a_gap_abstains_in_a_column_that_matters_and_not_in_one_that_does_not(trained):
    (guarantee,) = trained.manifest.guarantees
    drive, room = (view.column_names for view in trained.manifest.views)
    assert drive[0] in guarantee.required_columns
    assert not set(room) & set(guarantee.required_columns)
    assert reasons(trained.model, "drive", 0, np.nan)["abstain_risk"].all()
    assert reasons(trained.model, "room", 0, np.nan)["abstain"].mean() < 0.3


def test_a_distrusted_view_abstains_only_if_it_matters(trained):
    assert trained.manifest.guarantees[0].trusted_views == ("drive",)
    assert reasons(trained.model, "drive", slice(None), 60)["abstain_risk"].all()
    assert reasons(trained.model, "room", slice(None), 60)["abstain_risk"].mean() < 0.5


def test_calibration_rows_with_such_gaps_cover_them(trained, tmp_path):
    result = demur.calibrate(
        trained.path, machines(900, 1, gaps=0.2), max_error=0.1, output=tmp_path / "m.onnx"
    )
    assert trained.manifest.views[0].column_names[0] not in result.guarantees[0].required_columns
    assert not reasons(demur.load(tmp_path / "m.onnx"), "drive", 0, np.nan)["abstain_risk"].all()
