import json
from itertools import product

import numpy as np
import polars as pl
import pytest
from scipy.stats import binomtest
from sklearn.ensemble import RandomForestClassifier

import demur
from benchmarks.guarantees.comparison import Scenario, share_called
from benchmarks.guarantees.simulation import independent
from demur_model.runtime import Model
from demur_training.data.digest import describe
from demur_training.evaluate.compare import PairedTest, compare
from tests.support.in_process import call_demur
from tests.support.voting_model import dataset_of, honest_votes, voting_model

CLASSES = ("a", "b", "c")


def votes(rows, wrong=(), declined=()):
    """Row i is of class i % 3. The later a row, the surer the model."""
    answers = np.arange(rows)
    answers[list(wrong)] += 1
    strength = np.linspace(10, 20, rows)
    strength[list(declined)] /= 100
    return np.eye(3)[answers % 3] * strength[:, None]


def compared(old_votes, new_votes, old=None, new=None, groups=None):
    labels = np.arange(len(old_votes)) % 3
    old_rows, new_rows = (
        dataset_of({"left": cells}, labels, groups=groups) for cells in (old_votes, new_votes)
    )
    old, new = Model(old or voting_model(), "old"), Model(new or voting_model(), "new")
    return compare(old, old_rows, new, new_rows)


def test_without_groups_the_test_is_mcnemars():
    old, new = np.arange(200) < 30, (np.arange(200) >= 22) & (np.arange(200) < 39)
    test = PairedTest.of(old, new, np.arange(200))
    assert (test.excess, test.p_value) == pytest.approx((9 - 22, binomtest(9, 31).pvalue))


def test_with_groups_it_counts_every_choice_of_signs():
    gaps = np.array([3, -1, 2, 2, 0, 4, -2, 1])
    place = np.tile(np.arange(4), len(gaps))
    test = PairedTest.of(place < -gaps.repeat(4), place < gaps.repeat(4), np.arange(len(gaps)).repeat(4))
    sums = np.array(list(product((-1, 1), repeat=len(gaps)))) @ gaps
    assert test.p_value == pytest.approx((np.abs(sums) >= gaps.sum()).mean())


def test_figures_match_a_count_by_hand():
    result = compared(votes(300, wrong=range(0, 60, 3)), votes(300, wrong=[1, 299], declined=range(150)))
    assert (result.verdict, result.old.share_answered, result.new.share_answered) == ("better", 1, 0.5)
    assert [vars(at) for at in result.equal_shares] == [
        {"share": 0.5, "old_error": 0, "new_error": 1 / 150},
        {"share": 1, "old_error": 20 / 300, "new_error": 2 / 300},
    ]
    assert result.to_polars().drop("p_value").rows() == [
        ("a", 100, 20, 0, 0, 50),
        ("b", 100, 0, 0, 0, 50),
        ("c", 100, 0, 1, 0, 50),
    ]
    assert "answers 50.0% of the rows, and the old one 100.0%" in result.cautions[0]


@pytest.mark.parametrize(
    ("old", "new", "verdict", "too_few"),
    [
        (votes(600, wrong=range(5)), votes(600, wrong=range(3, 30)), "worse", False),
        (votes(600, wrong=range(20)), votes(600, wrong=range(20)), "no_difference", False),
        (votes(20, wrong=range(4)), votes(20), "no_difference", True),
        (
            votes(600, wrong=range(30)),
            votes(600, wrong=range(30), declined=range(90)),
            "no_difference",
            False,
        ),
        (votes(600), votes(600, declined=range(600)), "worse", False),
    ],
    ids=["more errors", "the same", "twenty rows", "only more cautious", "never answers"],
)
def test_verdicts(old, new, verdict, too_few):
    result = compared(old, new)
    assert (result.verdict, result.too_few_rows) == (verdict, too_few)
    assert ("Too few rows" in str(result)) == too_few


def test_errors_in_one_group_or_in_copies_are_one_piece_of_evidence():
    old, new = votes(600, wrong=range(60)), votes(600)
    assert compared(old, new).verdict == "better"
    grouped = compared(old, new, groups=np.arange(600) // 60)
    assert (grouped.verdict, grouped.headline) == (
        "no_difference",
        "Too few groups to tell the models apart.",
    )
    assert compared(np.tile(votes(30, wrong=[0, 1]), (20, 1)), np.tile(votes(30), (20, 1))).too_few_rows


def test_a_model_never_wins_on_its_own_training_rows():
    bad, good = votes(600, wrong=range(60)), votes(600)
    trained = voting_model(training_data=describe(dataset_of({"left": good}, np.arange(600) % 3)))
    result = compared(bad, good, new=trained)
    assert (result.verdict, result.too_few_rows) == ("no_difference", True)
    assert result.cautions[0].startswith("New model: These rows are the model's training data.")
    assert "on rows that flatter the old one" in compared(good, bad, old=trained).headline


def test_a_class_that_the_better_model_misses_more_is_named():
    result = compared(votes(600, wrong=range(0, 300, 3)), votes(600, wrong=range(1, 60, 3)))
    assert result.verdict == "better"
    assert result.cautions == ("The new model misses clearly more rows of 'b'.",)


def test_more_misses_of_a_protected_class_are_worse_whatever_else_improves(certify):
    old = certify(
        dataset_of({"left": 2 * votes(600)}, np.arange(600) % 3), max_miss={"b": 0.1}, review_cost=0.9
    )
    result = compared(votes(600, wrong=range(0, 300, 3)), votes(600, wrong=range(1, 60, 3)), old.content)
    assert result.headline == "The new model is worse: it misses more rows of 'b'."
    assert result.mean_costs == pytest.approx((100 / 600, 20 / 600))
    assert "Lost: At most 10% of the rows that are truly 'b'" in str(result)


def test_guarantees_gained_lost_and_broken_are_listed(certify):
    calibration = honest_votes(900, seed=0)
    old, new = certify(calibration, set_coverage=0.9).content, certify(calibration, max_error=0.2).content
    result = compared(votes(600), votes(600, wrong=range(300)), old, new)
    assert [lost.kind for lost in result.guarantees_lost] == ["set_coverage"]
    assert "Gained: At most 20% of the answers are wrong" in str(result)
    by_class = compared(votes(60), votes(60), new=certify(calibration, class_coverage=0.9).content)
    assert (len(by_class.guarantees_gained), str(by_class).count("Gained:")) == (3, 1)
    assert result.breaking_changes == ("`prediction_set` would be null.",)
    assert (
        "New model: At most 20% of the answers are wrong, with 95% confidence. Broken" in result.cautions[0]
    )


@pytest.mark.parametrize(
    "scenario",
    [{}, {"new_evidence": 1.2}, {"group_rows": 20}, {"group_rows": 20, "names_groups": False}],
    ids=str,
)
def test_equally_good_models_are_told_apart_at_most_one_time_in_twenty(scenario):
    assert share_called(Scenario("", rows=200, **scenario), runs=200) <= 0.05


def test_a_better_model_is_called_better():
    assert share_called(Scenario("", new_signal=3), runs=10) == 1


@pytest.fixture
def files(tmp_path):
    """The models read other columns, and the old one lacks a class."""
    (tmp_path / "old.onnx").write_bytes(voting_model(("b", "a"), ["left"]))
    (tmp_path / "new.onnx").write_bytes(voting_model(CLASSES, ["right"]))
    cells = np.column_stack([votes(300)[:, [1, 0]] + [0, 2], votes(300)])
    table = pl.DataFrame(cells, ["left_0", "left_1", "right_0", "right_1", "right_2"])
    table = table.with_columns(label=np.array(CLASSES * 100), machine=np.arange(300) // 100)
    pl.concat([table, table.head(1).with_columns(label=pl.lit(""))]).write_csv(tmp_path / "rows.csv")
    return tmp_path / "old.onnx", tmp_path / "new.onnx", tmp_path / "rows.csv"


def test_the_command_takes_models_with_other_columns_and_classes(files):
    done = call_demur("compare", *files, "--json", "--strict")
    result = json.loads(done.stdout)
    assert (done.returncode, result["verdict"]) == (0, "better")
    assert [(row["name"], row["old_missed"]) for row in result["by_class"]] == [
        ("a", 0),
        ("b", 0),
        ("c", 100),
    ]
    assert "the views are gone: 'left'" in result["breaking_changes"][0]
    assert "not seen before: 'c'" in result["breaking_changes"][-1]
    assert done.stderr.count("Left out 1 row") == 1


def test_only_strict_exits_1_on_worse(files):
    old, new, data = files
    lenient, strict = (call_demur("compare", new, old, data, *flags) for flags in ([], ["--strict"]))
    assert (lenient.returncode, strict.returncode) == (0, 1)
    assert "Verdict: The new model is worse." in strict.stdout


def test_python_takes_loaded_models_a_frame_a_group_and_a_label(files):
    old, new, data = files
    frame = pl.read_csv(data).rename({"label": "truth"})
    result = demur.compare(demur.load(old), new, frame, group="machine", label="truth", quiet=True)
    assert (result.verdict, result.groups, result.too_few_rows) == ("no_difference", 3, True)
    with pytest.raises(demur.DataError, match="right_0"):
        demur.compare(old, new, frame.drop("right_0"), label="truth", quiet=True)


def test_rows_that_a_wrapped_model_trained_on_are_refused(tmp_path):
    seen, fresh = (independent(500, np.random.default_rng(seed)).table().drop("site") for seed in range(2))
    forest = RandomForestClassifier(20, random_state=0).fit(seen.drop("label").to_pandas(), seen["label"])
    wrapped = demur.wrap(forest, fresh, label="label", output=tmp_path / "own.onnx").path
    seen.write_csv(tmp_path / "seen.csv")
    refused, vouched = (
        call_demur("compare", wrapped, wrapped, tmp_path / "seen.csv", *flags) for flags in ([], ["--unseen"])
    )
    assert (refused.returncode, vouched.returncode) == (3, 0)
    assert "trained on these rows" in refused.stderr
