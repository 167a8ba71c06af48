"""Bounds on all rows, on a class's precision and within a column, alone and together; and `plan`."""

import json
import re

import numpy as np
import onnx
import polars as pl
import pytest
from scipy.stats import binom

import demur
from benchmarks.guarantees.simulation import QUICK, SITES, VIEWS, in_runs, independent
from demur_model.errors import CertificationError, SettingsError
from demur_model.guarantees import Within
from demur_training.certify.targets import renewed
from demur_training.data.loading import load_labelled
from demur_training.reporter import Reporter
from tests.support.in_process import call_demur
from tests.support.programs import ROOT
from tests.support.voting_model import honest_votes, outputs_of

VOTES = honest_votes(2000, seed=0, sharpness=2)


def table(rows, seed):
    return independent(rows, np.random.default_rng(seed)).table()


CALIBRATION, FRESH = table(3000, 1), table(6000, 2)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    output = tmp_path_factory.mktemp("kinds") / "model.onnx"
    return demur.train(table(2000, 0), label="label", views=VIEWS, config=QUICK, output=output, quiet=True)


@pytest.fixture
def calibrated(trained, tmp_path):
    def run(rows=CALIBRATION, model=trained.path, **asked):
        demur.calibrate(model, rows, output=tmp_path / "certified.onnx", **asked)
        onnx.checker.check_model(tmp_path / "certified.onnx")
        return demur.load(tmp_path / "certified.onnx")

    return run


def answers(model, rows=FRESH):
    read = load_labelled(rows, model.manifest, reporter=Reporter(quiet=True))
    outputs = model.run(read.tensors(np.arange(len(rows))))
    said = pl.DataFrame({name: outputs[name] for name in ("abstain", "abstain_vacuity")})
    said = said.with_columns(answer=np.array(model.manifest.classes)[outputs["label_index"]])
    return rows.hstack(said).with_columns(wrong=~pl.col("abstain") & (pl.col("answer") != pl.col("label")))


def test_a_bound_on_all_rows_allows_as_many_wrong_answers_as_the_binomial_tail_does(certify):
    result = certify(VOTES, max_wrong=0.05)
    outputs = outputs_of(result.content, VOTES)
    wrong = (~outputs["abstain"] & (outputs["label_index"] != VOTES.labels)).sum()
    assert binom.cdf(wrong, 2000, 0.05) <= 0.05 < binom.cdf(wrong + 1, 2000, 0.05)
    assert "At most 5% of all rows get a wrong answer" in str(result)
    assert f"got {wrong} wrong: {wrong / 2000:.1%} of all" in str(result)


def test_each_precision_has_its_own_threshold_and_leaves_other_labels_alone(certify):
    result = certify(VOTES, min_precision={"a": 0.9, "b": 0.8})
    fresh = honest_votes(20_000, seed=1, sharpness=2)
    outputs = outputs_of(result.content, fresh)
    label, (first, second) = outputs["label_index"], result.guarantees
    assert first.threshold > second.threshold
    needed = np.array([first.threshold, second.threshold, 0], np.float32)[label]
    np.testing.assert_array_equal(outputs["abstain_risk"], outputs["belief"].max(1) < needed)
    for index, bound in enumerate((0.9, 0.8)):
        assert bound <= (fresh.labels[~outputs["abstain"] & (label == index)] == index).mean() < bound + 0.08


def test_a_loose_bound_answers_more_than_the_plain_rule_but_nothing_strange(trained, calibrated):
    model = calibrated(max_error=0.3)
    assert answers(trained.model)["abstain"].mean() > answers(model)["abstain"].mean() + 0.1
    strange = FRESH.head(200).with_columns(pl.col("^x.*$") * 30)
    assert answers(model, strange)["abstain_vacuity"].all()


def test_the_bound_holds_within_each_value_and_any_other_is_declined_by_name(calibrated, capsys):
    few_west = CALIBRATION.filter((pl.col("site") != "west") | (pl.int_range(pl.len()) < 30))
    model = calibrated(few_west, max_error=0.1, set_coverage=0.9, within="site")
    assert "can't be certified, and are declined: 'west'" in capsys.readouterr().err
    assert [each.within for each in model.manifest.guarantees] == [
        Within("site", site) for site in SITES[:2]
    ] * 2

    by_site = answers(model).group_by("site").agg(pl.col("wrong").sum(), answered=(~pl.col("abstain")).sum())
    for site, wrong, answered in by_site.rows():
        assert answered == 0 if site == "west" else answered > 800
        assert binom.sf(wrong - 1, answered, 0.1) > 0.01  # the fresh labels are a sample too

    rows = (
        answers(model).filter(~pl.col("abstain")).head(3).with_columns(site=pl.Series(["west", "east", None]))
    )
    for said in model.predict(rows, explain=True).predictions:
        assert "risk" in said.reasons
        assert said.prediction_set == ["fault", "ok"]
        assert "vacuity" in said.reasons or "certified for this value of site" in said.explanation.text


def test_a_later_calibration_removes_every_trace_of_the_tables(calibrated, trained, tmp_path):
    asked = {"max_miss": {"fault": 0.3}, "min_precision": {"ok": 0.85}, "within": "site", "confidence": 0.9}
    assert renewed(calibrated(**asked).manifest) == asked
    earlier = (tmp_path / "certified.onnx").rename(tmp_path / "earlier.onnx")
    assert calibrated(model=earlier, set_coverage=0.9).version == calibrated(set_coverage=0.9).version


def test_evaluate_names_a_value_that_is_served_badly_and_only_then(calibrated):
    model = calibrated(max_error=0.1)
    swapped = pl.col("label").replace({"ok": "fault", "fault": "ok"})
    is_swapped = (pl.col("site") == "south") & (pl.int_range(pl.len()) % 4 == 0)
    result = demur.evaluate(
        model, FRESH.with_columns(label=pl.when(is_swapped).then(swapped).otherwise("label"))
    )
    assert (result.worst_group.column, result.worst_group.value) == ("site", "south")
    assert f"against {result.error_among_answered:.1%} for the whole. --within site" in " ".join(
        result.concerns
    )
    alike = FRESH.filter(pl.col("site") != "west")
    assert json.loads(demur.evaluate(model, alike).to_json())["worst_group"] is None


def test_several_bounds_and_sets_are_certified_together_by_train(tmp_path):
    asked = {"max_error": 0.2, "max_miss": {"fault": 0.2, "ok": 0.05}, "class_coverage": 0.9}
    trained = demur.train(table(1500, 3), label="label", config=QUICK, output=tmp_path / "m.onnx", **asked)
    result = demur.evaluate(trained.model, FRESH, quiet=True)
    assert [check.status for check in result.guarantees] == ["met"] * 5
    assert result.share_answered > 0.4


def test_the_command_takes_the_flags_and_inspect_shows_them(trained, tmp_path):
    CALIBRATION.write_csv(tmp_path / "rows.csv")
    flags = ["--max-wrong", "0.1", "--min-precision", "ok=0.85", "--within", "site", "--labels-by", "the lab"]
    done = call_demur("calibrate", trained.path, tmp_path / "rows.csv", *flags, "-o", tmp_path / "m.onnx")
    assert "differs from the labels by 'the lab'" in done.stdout
    first, *_, last = json.loads(call_demur("inspect", tmp_path / "m.onnx", "--json").stdout)["guarantees"]
    assert (first["kind"], first["within"]) == ("max_wrong", {"column": "site", "value": "north"})
    assert (last["kind"], last["class_name"]) == ("min_precision", "ok")
    right = 1 - sum(c["wrong"] for c in last["by_class"]) / sum(c["answered"] for c in last["by_class"])
    assert re.search(rf"(?s)Were right.*{last['within']['value']} [^\n]* {right:.1%}", done.stdout)


def test_a_refusal_counts_the_repeats(calibrated):
    with pytest.raises(CertificationError, match="on 40 rows that differ, of 120 with their repeats"):
        calibrated(pl.concat([CALIBRATION.head(40)] * 3), max_error=0.05)


@pytest.mark.parametrize(
    ("asked", "error", "message"),
    [
        ({"max_error": 0.1, "within": "town"}, SettingsError, "category columns are: 'site'"),
        ({"max_error": 0.1, "within": "x0"}, SettingsError, "needs a category column"),
        ({"within": "site"}, SettingsError, "needs a guarantee"),
        ({"min_precision": {"fire": 0.9}}, SettingsError, "the classes are 'fault', 'ok'"),
        ({"min_precision": {"ok": 90}}, SettingsError, "below 1, such as 0.95"),
        ({"max_eror": 0.1}, TypeError, "max_eror"),
        ({"max_wrong": 0.01}, CertificationError, "(?s)at least 299 rows, and has 100.*demur plan"),
        ({"min_precision": {"fault": 0.99}}, CertificationError, "at least 299 answers of 'fault'"),
        ({"max_error": 0.01, "max_wrong": 0.1}, CertificationError, r"Another \d+ went into planning"),
        ({"max_error": 0.01, "within": "site"}, CertificationError, "for any value of 'site'"),
    ],
)
def test_a_bad_request_is_explained_and_the_output_stays(trained, tmp_path, asked, error, message):
    (output := tmp_path / "m.onnx").write_text("earlier")
    with pytest.raises(error, match=message):
        demur.calibrate(trained.path, CALIBRATION.head(100), output=output, **asked)
    assert output.read_text() == "earlier"


def test_the_plan_foretells_the_share_answered(trained, calibrated):
    done = call_demur("plan", trained.path, "--rows", "50", "--rows", "1000", "--json")
    plans = {(each["rows"], each["max_error"]): each for each in json.loads(done.stdout)["plans"]}
    assert plans[50, 0.05] == {"rows": 50, "max_error": 0.05, "answered": 0, "chance": 0}
    shares = [
        1 - answers(calibrated(rows, max_error=0.1))["abstain"].mean()
        for rows in CALIBRATION.iter_slices(1000)
    ]
    assert plans[1000, 0.1]["answered"] == pytest.approx(np.mean(shares), abs=0.1)
    assert str(trained).count("new labels") == 3


def test_a_file_with_no_curve_cannot_be_planned_for(trained):
    with pytest.raises(SettingsError, match="Train it again"):
        demur.plan(ROOT / "tests/fixtures/format-2/robust.onnx")
    with pytest.raises(SettingsError, match="--rows takes a whole number"):
        demur.plan(trained.model, rows=[0])


def test_rows_of_the_sample_without_a_label_count_against_a_bound(calibrated):
    rows = independent(3000, np.random.default_rng(1))
    is_hard = pl.Series(rows.is_fault & (rows.chance < 0.3))
    export = CALIBRATION.with_columns(label=pl.when(~is_hard).then("label"), _random_sample=True)
    model = calibrated(export, max_miss={"fault": 0.1})
    assert model.manifest.guarantees[0].unlabelled > 100
    assert answers(model).filter(pl.col("label") == "fault")["wrong"].mean() <= 0.1

    blind = calibrated(export.drop("_random_sample"), max_miss={"fault": 0.1})
    assert answers(blind).filter(pl.col("label") == "fault")["wrong"].mean() > 0.15
    is_hard = pl.Series(
        (fresh := independent(6000, np.random.default_rng(2))).is_fault & (fresh.chance < 0.3)
    )
    later = FRESH.with_columns(label=pl.when(~is_hard).then("label"), _random_sample=True)
    assert demur.evaluate(blind, later, quiet=True).guarantees[0].status in ("undecided", "within_chance")


@pytest.mark.parametrize("asked", [{"max_error": 0.05}, {"set_coverage": 0.95}])
def test_classes_of_one_row_stand_for_the_new_classes_that_will_come(tmp_path, asked):
    random = np.random.default_rng(0)
    usual = random.integers(3, size=500)
    rows = {"x": 5 * np.eye(3)[usual] + random.normal(size=(500, 3))}
    rows["label"] = np.where(np.arange(500) < 45, np.arange(500) + 3, usual)
    with pytest.raises(CertificationError, match="They would certify"):
        demur.train(rows, label="label", config=QUICK, output=tmp_path / "m.onnx", **asked)


def test_the_group_of_a_calibration_outlasts_it(calibrated, tmp_path, capsys):
    first, second = (rows.with_columns(pump=pl.int_range(3000) // 5) for rows in (CALIBRATION, FRESH[:3000]))
    model = calibrated(first, group="pump", max_wrong=0.2)
    assert demur.evaluate(model, second).guarantees[0].rows == 600
    earlier = (tmp_path / "certified.onnx").rename(tmp_path / "earlier.onnx")
    assert calibrated(second, earlier, max_wrong=0.2).manifest.certified_group == "pump"
    assert calibrated(second.drop("pump"), earlier, max_wrong=0.2).manifest.certified_group is None
    assert "counted each 'pump' once" in capsys.readouterr().err


def test_the_models_time_column_shows_the_runs_of_a_shuffled_file(tmp_path):
    def timed(rows):
        return rows.with_row_index("second").sample(fraction=1, shuffle=True, seed=0)

    options = {"output": tmp_path / "m.onnx", "quiet": True}
    path = demur.train(timed(table(400, 0)), label="label", time="second", config=QUICK, **options).path
    rows = timed(in_runs(30, np.random.default_rng(1), 30).table())
    with pytest.raises(CertificationError, match="come in runs"):
        demur.calibrate(path, rows, max_error=0.1, **options)
    assert demur.evaluate(path, rows).independent_rows < 60
    assert demur.evaluate(path, rows.with_columns(second=None)).rows == 900
