import json
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import demur
from demur_model.runtime import Model
from demur_training.data.digest import describe
from demur_training.evaluate.view_study import ViewStudy
from demur_training.reporter import Reporter
from tests.support.in_process import call_demur
from tests.support.voting_model import dataset_of, honest_votes, joined, sure_votes, voting_model
from tests.training.evaluate.rows import DETECTOR, detections, evaluated, overwhelming, shuffled

CALIBRATION = overwhelming(600, least=1e5)


def said(result):
    return " ".join([result.headline, result.summary, *result.concerns])


@pytest.mark.parametrize(
    ("rows", "verdict", "words"),
    [
        (overwhelming(300, 3), "sign_off", "keeps its guarantees"),
        (overwhelming(240, 60), "do_not_sign_off", "a guarantee fails"),
        (overwhelming(267, 33), "weigh", "Within chance"),
        (CALIBRATION, "do_not_sign_off", "the model has seen them"),
        (CALIBRATION.take(np.arange(1, 600)), "do_not_sign_off", "the model has seen them"),
        (sure_votes(50, belief=0.2), "do_not_sign_off", "answers none"),
        (
            joined(overwhelming(90), sure_votes(200, belief=0.2)).take(shuffled(range(290))),
            "weigh",
            "abstains on most rows",
        ),
        (sure_votes(300, belief=0.9999), "weigh", "don't test the classes 'b', 'c'"),
        (sure_votes(300, 3, belief=0.9999), "weigh", "no right answer on any row of 'b'"),
        (
            joined(overwhelming(600), sure_votes(0, 30)).take(shuffled(range(630))),
            "weigh",
            "far more often on rows of 'b'",
        ),
        (sure_votes(300), "weigh", "Noise in 'left' takes it past its bound of 10%"),
        (sure_votes(700, belief=0.6), "weigh", "probabilities are off"),
        (replace(overwhelming(300), unlabelled=3), "sign_off", "leave out 3 rows with no label"),
        (replace(overwhelming(300), unlabelled=300), "weigh", "50.0% of the file's rows have no label"),
        (replace(overwhelming(300), groups=np.arange(300) // 30), "too_few_rows", "has 10 here"),
    ],
)
def test_the_verdict_names_what_is_wrong(certify, rows, verdict, words):
    result = evaluated(rows, certify(CALIBRATION, max_error=0.1).content)
    assert result.verdict == verdict
    assert words in said(result)


@pytest.mark.parametrize(
    ("healthy", "fault", "verdict", "words"),
    [
        ((2885, 0, 0), (1, 0, 114), "weigh", "of 115 rows it caught 1, missed 0 and declined 114"),
        ((2898, 0, 0), (0, 102, 0), "do_not_sign_off", "most rows of 'fault' (102 of 102)"),
        ((2898, 0, 0), (102, 0, 0), "weigh", "Always naming 'healthy' would also meet the bound of 5%"),
        ((2770, 128, 0), (100, 2, 0), "weigh", "not clearly right more often than always naming 'healthy'"),
    ],
)
def test_a_rare_class_is_not_hidden_by_the_overall_error(certify, healthy, fault, verdict, words):
    content = certify(detections((500, 0, 0), (20, 0, 0), least=1e5), max_error=0.05).content
    result = evaluated(detections(healthy, fault), content)
    assert result.guarantees[0].status == "met"
    assert result.verdict == verdict
    assert words in said(result)
    assert [(row.caught, row.missed, row.declined) for row in result.by_class] == [healthy, fault]


def test_an_uncertified_model_that_is_nearly_always_wrong_is_refused():
    result = evaluated(overwhelming(1, 193))
    assert result.verdict == "do_not_sign_off"
    assert "worse than always naming" in result.headline


@pytest.mark.parametrize(
    ("rows", "verdict"), [(10, "too_few_rows"), (298, "too_few_rows"), (299, "sign_off")]
)
def test_a_tight_bound_takes_many_rows(certify, rows, verdict):
    result = evaluated(overwhelming(rows), certify(CALIBRATION, max_error=0.01).content)
    assert (result.verdict, result.guarantees[0].rows_needed) == (verdict, 299)


def test_no_model_is_cleared_without_a_certificate_or_on_its_training_rows():
    rows = overwhelming(300)
    assert "not certified" in evaluated(rows).concerns[0]
    assert evaluated(overwhelming(10)).verdict == "too_few_rows"
    assert evaluated(rows, voting_model(training_data=describe(rows))).verdict == "do_not_sign_off"


def test_sets_a_little_short_of_their_coverage_raise_no_concern(certify):
    content = certify(CALIBRATION, max_error=0.2, set_coverage=0.9).content
    assert evaluated(overwhelming(267, 33), content).verdict == "sign_off"


LABELS = np.arange(300) % 3


def test_the_study_tells_a_useful_view_from_an_idle_one():
    rows = dataset_of({"useful": 100 * np.eye(3)[LABELS], "idle": np.tile([2, 0, 0], (300, 1))}, LABELS)
    model = Model(voting_model(view_names=("useful", "idle")), "votes")
    useful, idle = ViewStudy(model, rows).worth(Reporter(quiet=True))
    assert (useful.alone.accuracy, useful.adds) == pytest.approx((1, 2 / 3))
    assert (idle.alone.accuracy, idle.adds) == pytest.approx((1 / 3, 0))
    _, idle = evaluated(rows).view_faults
    assert idle.broken.accuracy < idle.noisy.accuracy == 1


def test_a_frozen_view_is_found_where_noise_does_no_harm():
    result = evaluated(dataset_of({"loud": 1e5 * np.eye(3)[LABELS], "soft": 1e4 * np.eye(3)[LABELS]}, LABELS))
    loud, soft = result.view_faults
    assert (loud.broken.wrong_answers, loud.frozen.wrong_answers) == pytest.approx((0, 2 / 3))
    assert soft.frozen.wrong_answers == 0
    assert "A frozen reading of 'loud' turns into wrong answers" in said(result)


def test_a_frozen_view_that_hides_a_rare_class_is_a_concern_though_few_answers_go_wrong():
    labels = (np.arange(1000) < 25).astype(int)
    strength = np.linspace(1e4, 2e4, 1000)[:, None]
    views = {"drive": 10 * strength * np.eye(2)[labels], "heat": strength * [1, 0]}
    result = evaluated(dataset_of(views, labels, DETECTOR))
    assert "A frozen reading of 'drive' makes it miss 100.0% of the rows of 'fault', from 0.0%" in said(
        result
    )


def test_a_fault_is_judged_by_the_models_own_bound_on_all_rows_of_a_rare_class(certify):
    def rows(seed):
        """Of the faults, a fifth show only in `heat`."""
        random = np.random.default_rng(seed)
        labels = (random.random(6000) < 0.03).astype(int)
        in_drive = labels * (random.random(6000) < 0.8)
        strength = random.uniform(1e4, 2e4, (6000, 1))
        heat = 3 * np.eye(2)[labels] * (labels - in_drive)[:, None]
        return dataset_of(
            {"drive": strength * np.eye(2)[in_drive], "heat": strength * heat}, labels, DETECTOR
        )

    content = certify(rows(0), max_miss={"fault": 0.1}).content
    result = evaluated(rows(1), content)
    [strain] = result.view_faults[1].frozen.guarantees
    assert (strain.rows, strain.rate) == (rows(1).labels.sum(), pytest.approx(0.2, abs=0.07))
    assert "A frozen reading of 'drive', 'heat' takes it past its bound of 10%" in said(result)
    assert "of the rows of 'fault' were missed, from 0.0%" in said(result)


@pytest.mark.parametrize("grouped", [False, True])
def test_the_verdict_does_not_depend_on_the_order_of_the_rows(certify, grouped):
    content = certify(honest_votes(900, 0, view_names=("l", "r")), max_error=0.3).content
    rows = replace(
        honest_votes(2500, 1, view_names=("l", "r")), groups=np.arange(2500) // 5 if grouped else None
    )
    first, second = evaluated(rows, content), evaluated(rows.take(shuffled(rows.labels)), content)
    assert (said(first), first.guarantees, first.view_faults) == (
        said(second),
        second.guarantees,
        second.view_faults,
    )


@pytest.mark.parametrize("rows", [overwhelming(5), overwhelming(4, 1), sure_votes(3, belief=0.2)])
def test_from_too_few_rows_nothing_is_concluded(certify, rows):
    result = evaluated(rows, certify(CALIBRATION, max_error=0.1).content)
    assert result.verdict == "too_few_rows"
    for claim in ("Met here", "Within chance", "Always naming", "no right answer", "abstains on most"):
        assert claim not in str(result)


def test_copies_of_a_few_rows_are_still_too_few(certify):
    rows = joined(*[overwhelming(12)] * 50)
    assert evaluated(rows, certify(CALIBRATION, max_error=0.1).content).verdict == "too_few_rows"


@pytest.mark.parametrize(
    ("right", "wrong", "verdict", "status"),
    [
        (300, 0, "sign_off", 0),
        (267, 33, "weigh", 0),
        (9, 0, "too_few_rows", 1),
        (9, 90, "do_not_sign_off", 1),
    ],
)
def test_strict_exits_1_on_the_last_two_verdicts(certify, tmp_path, right, wrong, verdict, status):
    model, data, rows = tmp_path / "votes.onnx", tmp_path / "rows.csv", overwhelming(right, wrong)
    model.write_bytes(certify(CALIBRATION, max_error=0.1).content)
    table = pl.DataFrame(rows.inputs["left"], ["left_0", "left_1", "left_2"])
    table = table.with_columns(label=np.array(rows.classes)[rows.labels])
    pl.concat([table, table.head(1).with_columns(label=pl.lit(""))]).write_csv(data)

    done = call_demur("evaluate", model, data, "--json", "--strict")
    figures = json.loads(done.stdout)
    assert (figures["verdict"], figures["unlabelled_rows"], done.returncode) == (verdict, 1, status)
    assert f"Verdict: {figures['headline']}" in str(demur.evaluate(model, data))
