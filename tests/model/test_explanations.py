"""Explanations name what lowered the belief. The released files keep these tests apart from training."""

import json
from functools import cache

import numpy as np
import pytest

import demur
from demur_model.explanations import Explainer
from demur_model.manifest import Guarantee, Policy
from demur_model.names import FACTORS
from tests.support.programs import ROOT
from tests.support.pumps import pump_instances, pump_table

FIXTURES = ROOT / "tests" / "fixtures" / "format-1"
TABLE = pump_table(60, seed=1, noise=0.3)
BY_STATE = dict(zip(TABLE["state"], pump_instances(TABLE), strict=True))
OK, WORN = BY_STATE["ok"], BY_STATE["worn"]
WILD = [90, -90, 90, -90]


@cache
def load(name):
    return demur.load(FIXTURES / f"{name}.onnx")


def explain(instance, name="robust", with_row=True, **changes):
    model = load(name)
    [prediction] = model.predict([instance]).model_dump()["predictions"]
    [row] = model.packer.pack([instance])
    return Explainer(model.manifest).explain(prediction | changes, row if with_row else None)


def test_a_plain_answer_has_no_causes():
    found = explain(OK)
    assert found["text"] == "Answered “ok” with a belief of over 0.99."
    assert (found["causes"], found["columns"]) == ([], [])


def test_a_value_far_out_is_named_with_its_usual_range():
    found = explain({"vibration": WILD, "process": OK["process"] | {"temp": 500}, "audio": OK["audio"]})
    assert found["causes"] == ["strange"]
    assert found["text"].startswith("Declined: ")
    assert "temp is 500, far above its usual 41 to 96" in found["text"]
    assert {"view": "process", "column": "temp", "usual": [41, 96]} in found["columns"]


def test_an_answer_says_which_view_it_ignored_or_lacked():
    ignoring = explain(WORN | {"vibration": WILD})
    assert "all but ignoring the view “vibration”: vib_3 is -90, far below" in ignoring["text"]
    assert (ignoring["causes"], {column["view"] for column in ignoring["columns"]}) == (
        ["strange"],
        {"vibration"},
    )
    assert explain(WORN | {"audio": None})["text"].endswith("without the view “audio”.")


def test_an_answer_names_a_gap_that_it_was_given_despite():
    found = explain(OK | {"process": OK["process"] | {"temp": None}})
    assert found["text"].endswith(", although temp is missing.")
    assert (found["causes"], [column["column"] for column in found["columns"]]) == (["missing"], ["temp"])


def test_without_the_row_only_views_are_named():
    found = explain({"vibration": WILD, "audio": [30, 30, 30], "process": OK["process"]}, with_row=False)
    assert found["text"] == "Declined: the views “vibration” and “audio” are unlike the training rows."


def test_an_unseen_category_is_named():
    found = explain({"process": WORN["process"] | {"line": "Z", "temp": 68.0, "pressure": 200_000}})
    assert "line has a value that training never saw" in found["text"]
    assert found["columns"] == [{"view": "process", "column": "line", "usual": None}]


def test_views_that_disagree_are_quoted():
    found = explain(OK | {"vibration": WORN["vibration"], "audio": BY_STATE["leak"]["audio"]})
    assert found["causes"][0] == "disagreement"
    assert "“vibration” says “worn”" in found["text"]


@pytest.mark.parametrize(
    ("probability", "vacuity", "cause"),
    [([0.45, 0.55, 0], 0.67, "ambiguous"), ([0, 0.999, 0.001], 0.9, "strange")],
)
def test_with_trusted_views_that_agree_the_factors_tell_the_cause(probability, vacuity, cause):
    belief = [share * (1 - vacuity) for share in probability]
    changes = {"probability": probability, "belief": belief, "vacuity": vacuity}
    assert explain(OK, abstain=True, reasons=["vacuity"], **changes)["causes"] == [cause]


@pytest.mark.parametrize(
    ("factors", "causes"),
    [
        ({"trust": 0.1}, ["strange", "missing"]),
        ({"completeness": 0.01, "familiarity": 0.2}, ["missing", "strange"]),
        ({"caution": 0.3, "familiarity": 0.95}, ["ambiguous", "missing"]),
    ],
)
def test_the_graphs_own_factors_rank_the_causes(factors, causes):
    factors = dict.fromkeys(FACTORS, 1.0) | factors
    found = explain(OK | {"audio": None}, abstain=True, reasons=["vacuity"], belief_factors=factors)
    assert found["causes"] == causes


def test_a_guarantee_says_what_it_lacks():
    found = explain(WORN | {"audio": None}, "certified")
    assert found["causes"] == ["risk", "missing"]
    assert "the view “audio” is missing" in found["text"]


@pytest.mark.parametrize("name", ["robust", "certified", "etmc", "mp-enn", "media"])
def test_every_abstention_of_every_recipe_has_a_cause(name):
    instances = json.loads((FIXTURES / f"{name}.json").read_text())["instances"]
    instances += [] if name == "media" else pump_instances(pump_table(60, seed=2, noise=2))
    for instance, prediction in zip(instances, load(name).predict(instances).predictions, strict=True):
        found = explain(instance, name)
        assert found["text"].startswith("Declined: " if prediction.abstain else "Answered ")
        assert found["causes"] or not prediction.abstain
        assert set(found["causes"]) > set(prediction.reasons) - {"vacuity"} or not prediction.abstain
    assert explain({}, name)["text"] == "Declined: every view is missing."


def test_a_dead_camera_is_named():
    instance = json.loads((FIXTURES / "media.json").read_text())["instances"][0]
    found = explain(instance | {"photo": np.zeros((8, 8, 3), np.uint8)}, "media")
    assert "strange" in found["causes"]
    assert "the view “photo”" in found["text"]


def under_a_rule(reason, instance=OK, guarantees=(), policy=None):
    """A row that is 96% `ok` and 4% `worn`, which this rule declines."""
    model = load("robust")
    manifest = model.manifest.model_copy(update={"guarantees": guarantees, "policy": policy})
    [prediction] = model.predict([instance]).model_dump()["predictions"]
    prediction |= {"abstain": True, "reasons": [reason], "probability": [0, 0.96, 0.04]}
    return Explainer(manifest).explain(prediction, model.packer.pack([instance])[0])


def test_a_bound_on_misses_and_a_cost_give_their_figures():
    bound = Guarantee(
        kind="max_miss", class_name="worn", bound=0.1, confidence=0.9, rows=50, threshold=0.0125
    )
    found = under_a_rule("miss", guarantees=[bound])
    assert found["causes"] == ["miss"]
    assert "it might be “worn” (4%), and to miss at most 10% of that class" in found["text"]
    found = under_a_rule("cost", policy=Policy(costs={"worn": 20}, review_cost=0.25))
    assert found["text"].endswith("answering “ok” would cost 0.8 on average, against 0.25 for a review.")


def test_a_gap_or_a_distrusted_view_that_a_guarantee_does_not_cover_is_named():
    covers = {"required_columns": ["temp"], "trusted_views": ["vibration"]}
    bound = [Guarantee(kind="max_error", bound=0.1, confidence=0.9, rows=50, threshold=0.1, **covers)]
    found = under_a_rule("risk", OK | {"process": OK["process"] | {"temp": None, "line": None}}, bound)
    assert (found["causes"], [column["column"] for column in found["columns"]]) == (
        ["risk", "missing"],
        ["temp"],
    )
    found = under_a_rule("risk", OK | {"vibration": WILD}, bound)
    assert found["causes"] == ["risk", "strange"]
    assert "far above its usual" in found["text"]
