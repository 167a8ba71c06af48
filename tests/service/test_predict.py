import json
import random

import numpy as np
import pytest

from demur_model.runtime import Model
from tests.service.votes import assert_answers, vote
from tests.support.pumps import pump_instances, pump_table


def test_the_answer_has_every_field(votes_server):
    answer = votes_server.predict({"_id": "run-17", "left": [1, 6, 0], "right": None}).json()
    assert answer["model"]["name"] == "votes"
    assert answer["classes"] == ["a", "b", "c"]
    assert answer["predictions"] == [
        {
            "_id": "run-17",
            "label": "b",
            "abstain": False,
            "reasons": [],
            "belief": [0.125, 0.75, 0],
            "plausibility": [0.25, 0.875, 0.125],
            "interval": [0.75, 0.875],
            "vacuity": 0.125,
            "conflict": 0,
            "probability": pytest.approx([4 / 24, 19 / 24, 1 / 24]),
            "prediction_set": None,
            "sources": {
                "left": {"present": True, "label": "b", "vacuity": 0.125, "trust": 1},
                "right": {"present": False, "label": None, "vacuity": 1, "trust": 0},
            },
        }
    ]


@pytest.mark.parametrize("instance", [{}, {"left": None}, {"left": [None] * 3}])
def test_with_every_view_missing_the_model_abstains(votes_server, instance):
    [prediction] = votes_server.predict(instance).json()["predictions"]
    expected = {"label": None, "abstain": True, "reasons": ["vacuity"], "vacuity": 1, "interval": [0, 1]}
    assert expected.items() <= prediction.items()
    assert not prediction["sources"]["left"]["present"]


@pytest.mark.parametrize("count", [0, 1, 257, 4096])
def test_answers_keep_their_order_and_ids(votes_server, count):
    response = votes_server.predict(*(vote(number, _id=number) for number in range(count)))
    assert_answers(response, *range(count))
    assert [prediction["_id"] for prediction in response.json()["predictions"]] == list(range(count))


@pytest.mark.parametrize(
    "given",
    [
        "0",
        '""',
        "false",
        "1.10",
        "1e999",
        str(2**100),
        "[1,2]",
        '"a\\u0000b"',
        str(2**64 - 1),
        '{"a":[1]}',
        '"é\\"[,"',
    ],
)
def test_an_id_comes_back_as_it_was_written(votes_server, given):
    response = votes_server.http.post("/predict", content=f'{{"instances":[{{"_id":{given}}}]}}')
    assert f'"_id":{given},' in response.text


@pytest.mark.parametrize(
    "body",
    [
        b'{"instances": [{"left": {"left_2": 0, "left_0": 3, "left_1": 0}}]}',
        b'\xef\xbb\xbf{\r\n"instances": [{"left": [3.0, 0, 0e0]}]\r\n}\r\n',
        b'{"instances": [{"left": [3, 0, 0]}]}' + b" " * 17_000_000,
        b'{"instances": [{"left": [3, 0, 0], "_id": "%b"}]}' % (b"a,[" * 200_000),
    ],
    ids=["by name", "saved on Windows", "17 MB", "long id"],
)
def test_other_spellings_get_the_same_answer(votes_server, body):
    assert_answers(votes_server.http.post("/predict", content=body), 3)


@pytest.mark.parametrize(
    "body",
    [b"", b"{", b"]]", b"left=1", b'{"instances": []} x', b'{"instances": [{"_id": "\xff"}]}']
    + [b'{"instances": [{"left": [%b, 0, 0]}]}' % word for word in (b"NaN", b"Infinity", b"-Infinity")]
    + [b'{"other": 1, "instances": [NaN]}', b"[NaN]", b'{"instances": [{"_id": {"a": "\xff"}}]}'],
)
def test_what_is_not_json_is_a_400(votes_server, body):
    response = votes_server.http.post("/predict", content=body)
    assert response.status_code == 400
    assert "isn't JSON" in response.json()["detail"]


@pytest.mark.parametrize("body", ["[]", "{}", "null", '{"instances": {}}', '{"instances": [], "typo": 1}'])
def test_another_shape_is_a_422_that_shows_the_right_one(votes_server, body):
    response = votes_server.http.post("/predict", content=body)
    assert response.status_code == 422
    assert '{"instances": [...]}' in response.json()["detail"]


@pytest.mark.parametrize("before", [1, 300])
@pytest.mark.parametrize(
    ("instance", "cause"),
    [
        ("[31337]", ": must be an object"),
        ('{"lefft": [31337, 0, 0]}', ": unknown view 'lefft'"),
        ('{"left": [31337, 0]}', ", view 'left': has 2 cells"),
        ('{"left": []}', ", view 'left': has 0 cells"),
        ('{"left": 31337}', ", view 'left': must be an array"),
        ('{"left": "31337"}', ", view 'left': must be an array"),
        ('{"left": [0, "31337 kg", 0]}', ", view 'left': column 'left_1' must be a number"),
        ('{"left": [0, true, 0]}', ", view 'left': column 'left_1' must be a number"),
        ('{"left": [0, [31337], 0]}', ", view 'left': column 'left_1' must be a number"),
        ('{"left": [0, 0, 31337e35]}', ", view 'left': column 'left_2' is beyond"),
        ('{"left": [0, 0, -31337e999]}', ", view 'left': column 'left_2' is beyond"),
        ('{"left": [0, 0, %s]}' % ("31337" * 80), ", view 'left': column 'left_2' is beyond"),
        ('{"left": {"left_0": 31337, "left_1": 0}}', ", view 'left': column 'left_2' is absent"),
        ('{"left": {"left_0": 31337, "left_1": 0, "left2": 0}}', ", view 'left': unknown column 'left2'"),
    ],
)
def test_a_bad_instance_is_named_with_its_cause_and_no_value(votes_server, before, instance, cause):
    response = votes_server.http.post("/predict", content=f'{{"instances": [{"{}," * before}{instance}]}}')
    assert response.status_code == 422
    assert response.json()["detail"].startswith(f"instance {before}{cause}")
    assert "31337" not in response.text + votes_server.log.replace(votes_server.url, "")


@pytest.mark.parametrize(
    "half", [r"\ud83d", r"\uD83D and more", r"\ude00", r"\ud83d\ud83d\ude00", r"\\ud83d\ude00"]
)
@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/predict", '{"instances": [{"_id": "%s"}]}'),
        ("/predict", '{"rows": [{"_id": ["%s"]}]}'),
        ("/predict", '{"instances": [{"left": ["%s", 0, 0]}]}'),
        ("/v2/models/votes/infer", '{"id": "%s", "inputs": []}'),
    ],
)
def test_half_of_a_surrogate_pair_is_named(votes_server, path, body, half):
    response = votes_server.http.post(path, content=body % half)
    assert (response.status_code, "half of a surrogate pair" in response.text) == (400, True), response.text
    for sound in (r"\ud83d\ude00", r"\\ud83d"):
        assert "surrogate" not in votes_server.http.post(path, content=(body % sound)[:-1]).text


def test_damaged_requests_never_get_a_500(votes_server):
    chance = random.Random(0)
    body = json.dumps({"instances": [vote(1.5, _id={"a": "b\n"}), {"right": {"right_0": None}}]}).encode()
    statuses = set()
    for _ in range(400):
        at = chance.randrange(len(body))
        damaged = (
            body[:at] + bytes([chance.choice(b'"\\[]{},:e-9 \x00\xff')]) + body[at + chance.randrange(3) :]
        )
        statuses.add(votes_server.http.post("/predict", content=damaged).status_code)
    assert statuses == {400, 422}


def test_a_trained_model_answers_as_it_does_in_process(pump_server, pump_model):
    instances = pump_instances(pump_table(40, seed=5))
    instances[0]["process"] |= {"line": "never seen", "temp": None}
    del instances[1]["audio"]
    expected = Model.load(pump_model).predict(instances).model_dump(mode="json")["predictions"]
    assert pump_server.predict(*instances).json()["predictions"] == expected


def test_extreme_numbers_get_finite_answers(pump_server):
    random = np.random.default_rng(0)
    cells = random.choice([3.4028235e38, -3.4028235e38, 1e30, 1e-45, 0, None], (200, 7)).tolist()
    answer = pump_server.predict(*({"vibration": row[:4], "audio": row[4:]} for row in cells)).json()
    for prediction in answer["predictions"]:
        assert sum(prediction["belief"]) + prediction["vacuity"] == pytest.approx(1, abs=1e-5)
        assert sum(prediction["probability"]) == pytest.approx(1, abs=1e-5)
        assert prediction["abstain"] == (prediction["vacuity"] > max(prediction["belief"]))
        assert 0 <= prediction["conflict"] <= 1
        assert all(0 <= own["trust"] <= 1 >= own["vacuity"] >= 0 for own in prediction["sources"].values())
