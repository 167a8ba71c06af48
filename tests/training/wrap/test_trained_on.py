"""Rows that the user's model was trained on."""

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from sklearn.ensemble import RandomForestClassifier

import demur
from demur.cli import main
from tests.support.own_models import features

COLUMNS = list("abcdef")


def noisy(rows, seed):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.normal(size=(rows, 6)), columns=COLUMNS)
    return frame.assign(state=np.where(2 * frame["a"] + random.logistic(size=rows) > 0, "worn", "ok"))


TRAINING, FRESH = noisy(1000, 0), noisy(1000, 1)
FOREST = RandomForestClassifier(20, random_state=0).fit(features(TRAINING), TRAINING["state"])
BOOSTED = LGBMClassifier(n_jobs=1, verbose=-1).fit(features(TRAINING), TRAINING["state"])


@pytest.mark.parametrize("model", [FOREST, BOOSTED])
def test_wrap_refuses_rows_of_which_half_were_trained_on(model, tmp_path):
    rows = pd.concat([TRAINING[:500], FRESH[:500]]).sample(frac=1, random_state=0)
    with pytest.raises(demur.CertificationError, match=r"seems to have been trained on .* --unseen"):
        demur.wrap(model, rows, label="state", max_error=0.1, output=tmp_path / "out.onnx")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("whole_numbers", [False, True])
def test_a_booster_is_noticed_that_errs_too_seldom_to_show_it(whole_numbers, tmp_path):
    random = np.random.default_rng(0)
    worn = random.random(1400) < 0.5
    cells = 10 * (random.normal(size=(1400, 12)) + 1.2 * worn[:, None])
    rows = pd.DataFrame(cells.round() if whole_numbers else cells).add_prefix("x")
    rows["state"] = np.where(worn, "worn", "ok")
    model = LGBMClassifier(n_jobs=1, verbose=-1).fit(features(rows[400:]), rows["state"][400:])
    options = {"label": "state", "output": tmp_path / "out.onnx"}
    with pytest.raises(demur.CertificationError, match="seems to have been trained on"):
        demur.wrap(model, rows[400:800], **options)
    assert demur.wrap(model, rows[:400], **options).manifest.held_out.accuracy > 0.9


def test_a_user_who_knows_better_can_say_so(tmp_path):
    options = {"label": "state", "max_error": 0.1, "output": tmp_path / "out.onnx"}
    assert demur.wrap(FOREST, TRAINING[:200], unseen=True, **options).manifest.guarantees


def test_calibrate_and_evaluate_refuse_them_too(tmp_path, monkeypatch, capsys):
    wrapped = demur.wrap(BOOSTED, FRESH[:500], label="state", output=tmp_path / "own.onnx").path
    TRAINING[:300].to_csv(seen := tmp_path / "seen.csv", index=False)
    for command in (["evaluate"], ["calibrate", "--max-error=0.1", f"--output={tmp_path / 'out.onnx'}"]):
        monkeypatch.setattr("sys.argv", ["demur", *command, str(wrapped), str(seen)])
        with pytest.raises(SystemExit, match="3"):
            main()
        assert "trained on these rows" in " ".join(capsys.readouterr().err.split())
        assert not (tmp_path / "out.onnx").exists()
    assert demur.evaluate(wrapped, FRESH[500:]).rows == 500
    assert demur.calibrate(wrapped, seen, max_error=0.1, unseen=True, output=tmp_path / "out.onnx").guarantees


def test_a_model_that_is_far_better_than_its_neighbours_would_be_passes(tmp_path):
    cells = pd.DataFrame(np.random.default_rng(0).random((6500, 2)), columns=["a", "b"])
    board = cells.assign(state=np.where(np.floor(cells * 8).sum(axis=1) % 2, "worn", "ok"))
    model = RandomForestClassifier(10, random_state=0).fit(cells[500:], board["state"][500:])
    wrapped = demur.wrap(model, board[:500], label="state", output=tmp_path / "out.onnx")
    assert wrapped.manifest.held_out.accuracy > 0.9
