import onnx
import pytest

from demur_model.errors import CertificationError, DataError, ModelFileError, SettingsError
from demur_model.runtime import Model
from demur_training.certify.targets import Targets
from demur_training.data.digest import describe
from tests.support.voting_model import dataset_of, honest_votes, joined, outputs_of, sure_votes, voting_model

ROWS = honest_votes(900, seed=0)


def test_only_thresholds_and_guarantees_change(certify):
    before = voting_model()
    after = certify(ROWS, before, max_error=0.1, set_coverage=0.95).content
    old, new = (Model(content, "votes").manifest for content in (before, after))
    assert [guarantee.kind for guarantee in new.guarantees] == ["max_error", "set_coverage"]
    assert (
        new.model_copy(
            update={
                "guarantees": (),
                "calibration_data": None,
                "calibrated_abstention": None,
                "trained_caution": None,
            }
        )
        == old
    )

    old, new = (onnx.load_from_string(content).graph for content in (before, after))
    changed = {a.name for a, b in zip(old.initializer, new.initializer, strict=True) if a != b}
    assert changed == {
        "demur.risk_threshold",
        "demur.required_views",
        "demur.set_threshold",
        "demur.gap_weight",
    }
    assert old.node == new.node


@pytest.mark.parametrize("targets", [{"max_error": 0.2}, {"set_coverage": 0.9}])
def test_earlier_guarantees_leave_no_trace_and_are_named(certify, capsys, targets):
    earlier = certify(ROWS, max_error=0.05, set_coverage=0.99)
    again = certify(ROWS, earlier.content, **targets)
    notes = capsys.readouterr().err

    assert again.content == certify(ROWS, **targets).content
    assert again.dropped == earlier.guarantees
    assert "max_error guarantee is dropped: At most 5%" in notes
    assert "set_coverage guarantee is dropped" in notes


def test_a_guarantee_that_is_renewed_is_not_called_dropped(certify):
    earlier = certify(ROWS, max_error=0.1).content
    assert certify(honest_votes(900, seed=1), earlier, max_error=0.1).dropped == ()


def test_one_refusal_refuses_both_and_each_is_explained(certify):
    with pytest.raises(CertificationError, match="--max-error"):
        certify(sure_votes(20), max_error=0.01, set_coverage=0.9)
    with pytest.raises(CertificationError, match=r"(?s)--max-error.*--set-coverage"):
        certify(sure_votes(20), max_error=0.01, set_coverage=0.99)


def test_training_rows_are_refused_even_among_fresh_ones(certify):
    content = voting_model(training_data=describe(ROWS))
    with pytest.raises(DataError, match="are the model's training data"):
        certify(ROWS, content, max_error=0.1)
    with pytest.raises(DataError, match=r"About [45]\d% of these rows"):
        certify(joined(ROWS, honest_votes(900, seed=1)), content, max_error=0.1)
    assert certify(honest_votes(900, seed=1), content, max_error=0.1).guarantees


def test_a_class_that_the_rows_lack_is_named(certify, capsys):
    result = certify(sure_votes(99, 1), max_error=0.1)
    assert "lack these classes, so none is tested: 'c'." in capsys.readouterr().err
    assert "lack: 'c'." in str(result)


def test_a_rare_class_that_is_always_wrong_is_named(certify, capsys):
    result = certify(sure_votes(4950, 50), max_error=0.02)
    assert "got a right answer: 'b'." in capsys.readouterr().err
    assert result.to_polars().select("name", "rows", "wrong").rows() == [
        ("a", 4950, 0),
        ("b", 50, 50),
        ("c", 0, 0),
    ]


def test_labels_that_the_model_lacks_are_named_and_wrong(certify, capsys):
    rows = dataset_of({"left": [[9, 0, 0]] * 500}, [0] * 495 + [3] * 5, ("a", "b", "c", "new"))
    assert certify(rows, voting_model(), max_error=0.1).guarantees[0].wrong == 5
    assert "never right: 'new'." in capsys.readouterr().err


def test_a_graph_without_its_thresholds_is_refused(certify):
    content = voting_model().replace(b"demur.risk_threshold", b"demur.xxxx_threshold")
    assert outputs_of(content, ROWS)["belief"].any()
    with pytest.raises(ModelFileError, match=r"has lost demur\.risk_threshold"):
        certify(ROWS, content, max_error=0.1)


@pytest.mark.parametrize("value", [0, 1, 5, -0.1, float("nan"), float("inf")])
@pytest.mark.parametrize("name", ["max_error", "max_wrong", "confidence", "set_coverage"])
def test_a_target_must_be_a_share(name, value):
    with pytest.raises(SettingsError, match=f"--{name.replace('_', '-')} must be above 0 and below 1"):
        Targets.of(**{name: value})


def test_a_significance_level_is_not_taken_for_a_confidence():
    with pytest.raises(SettingsError, match=r"at least 0\.5"):
        Targets.of(max_error=0.1, confidence=0.05)
