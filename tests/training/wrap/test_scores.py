"""Any model, known by its scores."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import log_softmax, softmax
from typer.testing import CliRunner

import demur
from demur.cli import app

CLASSES = ["ok", "not ok", "leak"]
COLUMNS = ["p_ok", "p_not_ok", "p_leak"]
FORMS = {
    "probabilities": lambda logits: softmax(3 * logits, 1),
    "percentages": lambda logits: (100 * softmax(logits, 1)).round(1),
    "log-probabilities": lambda logits: log_softmax(logits, 1),
    "wide logits": lambda logits: 60 * logits + 7,
}


def scored(rows, seed, form="probabilities"):
    """Also each class's true chance."""
    random = np.random.default_rng(seed)
    logits = random.normal(0, 2, (rows, 3))
    frame = pd.DataFrame(FORMS[form](logits), columns=COLUMNS)
    frame[["e_0", "e_1", "e_2"]] = logits + random.normal(size=logits.shape)
    frame["site"] = random.choice(["north", "south"], rows)
    frame["state"] = np.array(CLASSES)[(logits + random.gumbel(size=logits.shape)).argmax(1)]
    return frame, softmax(logits, 1)


@pytest.mark.parametrize("form", FORMS)
def test_scores_of_any_form_keep_their_labels_and_are_calibrated(form, tmp_path):
    (given, _), (new, chance) = scored(800, 0, form), scored(500, 1, form)
    model = demur.wrap(None, given, scores="p_*", label="state", output=tmp_path / "gate.onnx").model
    assert model.manifest.classes == tuple(CLASSES) and [each.name for each in model.manifest.views] == [
        "scores"
    ]
    found = model.predict(new[COLUMNS]).predictions
    assert [each.label for each in found] == [CLASSES[each] for each in new[COLUMNS].to_numpy().argmax(1)]
    assert np.abs([each.probability for each in found] - chance).mean() < 0.03


@pytest.fixture(scope="module")
def gate(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scores")
    scored(1000, 0)[0].to_csv(folder / "rows.csv", index=False)
    options = [
        "--label=state",
        "--view=context=e_*,site",
        "--max-error=0.2",
        f"--output={folder / 'gate.onnx'}",
    ]
    result = CliRunner().invoke(app, ["wrap", "--scores", "p_*", str(folder / "rows.csv"), *options])
    assert result.exit_code == 0 and "label away" not in result.output, result.output
    return demur.load(folder / "gate.onnx")


def test_the_command_certifies_on_most_of_the_rows_and_the_bound_holds(gate):
    new, _ = scored(2000, 1)
    pairs = zip(gate.predict(new.drop(columns="state")).predictions, new["state"], strict=True)
    wrong = [each.label != truth for each, truth in pairs if not each.abstain]
    assert gate.manifest.guarantees[0].rows >= 840 and len(wrong) > 800 and np.mean(wrong) < 0.2


def test_another_view_only_notices_strange_rows(gate):
    row = {"scores": [0.998, 0.001, 0.001]}
    contexts = ([3, -1, -1, "north"], [1, 0, 0, "south"], [40, -50, 60, "north"])
    usual, other, strange = gate.predict([row | {"context": each} for each in contexts]).predictions
    assert (usual.abstain, strange.reasons[0], strange.label) == (False, "vacuity", "ok")
    assert usual.probability == other.probability == strange.probability


@pytest.mark.parametrize("scores", [[4.0, -2.0, 0.1], [0.9, None, 0.1], [0, 0, 0]])
def test_what_are_no_probabilities_get_no_label(gate, scores):
    (found,) = gate.predict([{"scores": scores, "context": [3, -1, -1, "north"]}]).predictions
    assert (found.abstain, found.label) == (True, None)


@pytest.mark.parametrize("scores", ["z,x,y", "z*,x,[y]"])
def test_classes_follow_the_columns_as_they_are_named(scores, tmp_path):
    given = scored(200, 0)[0].rename(columns=dict(zip(COLUMNS, "xyz", strict=True)))
    options = {"scores": scores, "classes": ["leak", "ok", "not ok"], "output": tmp_path / "gate.onnx"}
    assert demur.wrap(None, given, label="state", **options).manifest.held_out.accuracy > 0.6


@pytest.mark.parametrize(
    ("columns", "classes"),
    [
        (["p11", "p1", "p-1"], ("11", "1", "-1")),
        (["p_2.0", "p_1.0", "p_0.0"], ("2", "1", "0")),
        (["p_00", "p(leak)", "p_leak (oil)"], ("0", "leak", "leak (oil)")),
    ],
)
def test_columns_find_their_classes(columns, classes, tmp_path):
    given = scored(200, 0)[0].rename(columns=dict(zip(COLUMNS, columns, strict=True)))
    given["state"] = given["state"].map(dict(zip(CLASSES, classes, strict=True)))
    manifest = demur.wrap(None, given, scores="p*", label="state", output=tmp_path / "gate.onnx").manifest
    assert manifest.classes == classes


@pytest.mark.parametrize(
    ("change", "scores", "message"),
    [
        (lambda rows: rows.assign(p_ok=rows["p_ok"].mask(rows.index == 7)), "p_*", "'p_ok'.* finite number"),
        (lambda rows: rows.assign(p_ok=rows["p_ok"].mask(rows.index == 7, -np.inf)), "p_*", "'p_ok'.*finite"),
        (lambda rows: rows.assign(p_ok=rows["p_ok"].mask(rows.index == 7, -1)), "p_*", "row 8.*unlike -1"),
        (lambda rows: rows.assign(p_max=0.5), "p_*", "must end in its class, unlike 'p_max'"),
        (lambda rows: rows.assign(p_also_ok=0.5), "p_*", "end in the same class"),
        (lambda rows: rows, "p_ok", "a column for each class"),
        (lambda rows: rows, "p_ok,site", "words in 'site'"),
    ],
)
def test_scores_that_cannot_be_used_are_named(change, scores, message, tmp_path):
    with pytest.raises(demur.DataError, match=message):
        demur.wrap(
            None, change(scored(100, 0)[0]), scores=scores, label="state", output=tmp_path / "gate.onnx"
        )


@pytest.mark.parametrize(("model", "scores"), [(None, ()), ("own.onnx", "p_*")])
def test_a_model_or_its_scores_are_given_and_not_both(model, scores, tmp_path):
    with pytest.raises(demur.SettingsError, match="either a model, or"):
        demur.wrap(model, scored(50, 0)[0], scores=scores, label="state", output=tmp_path / "gate.onnx")


def test_a_model_of_many_classes_may_have_one_row_of_most(tmp_path):
    labels = np.r_[:50, :10]
    logits = np.random.default_rng(0).normal(size=(60, 50)) + 3 * np.eye(50)[labels]
    done = demur.wrap(
        None, {"p": logits, "state": labels}, scores="p", label="state", output=tmp_path / "o.onnx"
    )
    assert len(done.manifest.classes) == 50


def rounded(classes, digits, copies, rows=700):
    random = np.random.default_rng(0)
    logits = random.normal(0, 3, (rows, classes))
    frame = pd.DataFrame(softmax(logits, 1).round(digits)).add_prefix("p_")
    frame["state"] = (logits + random.gumbel(size=logits.shape)).argmax(1)
    return frame.loc[random.permutation(frame.index.repeat(random.integers(1, copies + 1, rows)))]


@pytest.mark.parametrize(
    ("classes", "digits", "copies"), [(2, 1, 1), (2, 2, 1), (2, 3, 1), (10, 9, 1), (2, 4, 5), (10, 2, 5)]
)
def test_equal_scores_are_copies_only_where_rounding_does_not_explain_them(classes, digits, copies, tmp_path):
    options = {"scores": "p_*", "label": "state", "max_wrong": 0.1, "output": tmp_path / "gate.onnx"}
    [guarantee] = demur.wrap(None, rounded(classes, digits, copies), **options).manifest.guarantees
    assert guarantee.rows == pytest.approx(0.85 * 700, rel=0.15)
