import numpy as np
import pandas as pd
import pytest

from demur_model.errors import InstanceError
from demur_model.prediction import Predictions
from demur_model.runtime import Model
from demur_model.views import Column
from tests.support.pumps import pump_instances, pump_table
from tests.support.voting_model import voting_model


@pytest.fixture(scope="module")
def votes():
    return Model(voting_model(["<b>", "ok"]), "votes")


@pytest.fixture(scope="module")
def answer(votes):
    return votes.predict([{"_id": np.int64(4), "left": np.array([3, 0])}, {"_id": 5}])


def test_the_answer_is_typed_and_dumps_as_the_http_body(answer):
    first, second = answer.predictions
    assert (first.id, first.label, first.interval, first.sources["left"].trust) == (4, "<b>", (0.75, 1), 1)
    assert (second.label, second.abstain, second.reasons) == (None, True, ["vacuity"])
    assert answer.model_dump()["predictions"][0]["_id"] == 4
    assert Predictions.model_validate_json(answer.model_dump_json()) == answer


def test_a_newer_service_may_add_fields_and_reasons(answer):
    body = answer.model_dump()
    body["predictions"][1] |= {"novelty": 1, "reasons": ["drift"]}
    assert Predictions.model_validate(body).predictions[1].reasons == ["drift"]


def test_both_data_frames_hold_the_same_table(answer):
    table = answer.to_polars()
    assert table.select("_id", "label", "abstain", "belief", "probability_ok", "trust_left").rows() == [
        (4, "<b>", False, 0.75, 0.125, 1),
        (5, None, True, 0, 0.5, 0),
    ]
    assert list(answer.to_pandas().columns) == table.columns
    assert answer.to_pandas()["vacuity"].tolist() == [0.25, 1]


def test_a_pandas_index_is_kept_so_that_columns_can_be_assigned_back(votes):
    frame = pd.DataFrame({"left_0": [3, 0, 0, 3], "left_1": [0, 3, 3, 0]}).iloc[[3, 1]]
    answer = votes.predict(frame)
    assert frame.assign(said=answer.to_pandas()["label"])["said"].to_dict() == {3: "<b>", 1: "ok"}
    assert answer == votes.predict(frame.reset_index(drop=True))


def test_it_prints_short_and_names_stay_text(votes, answer):
    assert "answers 1 of 2" in str(answer)
    assert "abstain (vacuity)" in str(answer)
    assert "<td>&lt;b&gt;</td>" in answer._repr_html_()
    assert len(str(votes.predict([{}] * 1000)).splitlines()) == 22
    assert votes.predict([]).to_polars().is_empty()


@pytest.mark.parametrize("gap", [None, np.nan, np.float32("nan")])
def test_every_spelling_of_a_gap_is_one(votes, gap):
    answer = votes.predict([{"left": gap}, {"left": [gap, gap]}, {"left": {"left_0": gap, "left_1": gap}}])
    assert [prediction.sources["left"].present for prediction in answer.predictions] == [False] * 3


@pytest.mark.parametrize(
    ("instances", "cause"),
    [
        ({"left": [1, 2]}, "instances must be a list"),
        (
            [{}] * 300 + [{"left": np.array([np.inf, 0])}],
            "instance 300, view 'left': column 'left_0' is beyond",
        ),
        ([{"left": np.array([True, False])}], "must be a number"),
        ([{"left": {"left_0": 1, "lefft_1": 2}}], "did you mean 'left_1'"),
    ],
)
def test_bad_input_is_named(votes, instances, cause):
    with pytest.raises(InstanceError, match=cause):
        votes.predict(instances)


def test_a_category_is_found_however_its_accents_are_composed():
    column = Column(name="city", kind="category", categories=["Bern", "Z\u00fcrich"])
    assert [column.to_cell(name) for name in ("Zu\u0308rich ", "Z\u00fcrich", "Zurich")] == [1, 1, -1]


def test_an_answer_does_not_depend_on_its_batch(pump_model):
    model, instances = Model.load(pump_model), pump_instances(pump_table(300, seed=3))
    together = model.predict(instances).predictions
    for row in (0, 255, 256, 299):
        [alone] = model.predict([instances[row]]).predictions
        assert alone.belief == pytest.approx(together[row].belief, abs=1e-5)
