import json

import pytest
from hypothesis import given, settings, strategies as st

from demur_model.runtime import Model
from demur_service.http.number_arrays import ArrayReader
from tests.support.server import Server
from tests.support.voting_model import voting_model

pytest.importorskip("simdjson")

WIDTH = 64
CONTENT = voting_model([f"c{index}" for index in range(WIDTH)], ["left", "right"])
PACKER = Model(CONTENT, "votes").packer
READER = ArrayReader(PACKER)
FILLING = [0.1] * (WIDTH - 2)
SOUND = {"left": [1, 2, *FILLING], "right": [3, 4, *FILLING]}

numbers = st.floats(-1e30, 1e30) | st.integers(-(2**63), 2**63)
odd_cells = st.sampled_from([None, True, "1", [], [1], [1, 2], {}, 3.5e38, 1e200, 2**70, float("nan")])
seeded = settings(derandomize=True, deadline=None, max_examples=200, database=None)


def arrays_of(cells, fewest, most):
    return st.lists(cells, min_size=fewest, max_size=most).map(lambda start: [*start, *FILLING])


def read(instances):
    return READER.read(json.dumps({"instances": instances}).encode())


def read_in_general(instances):
    return PACKER.pack(instances), [instance.get("_id") for instance in instances]


@seeded
@given(
    st.lists(st.fixed_dictionaries(dict.fromkeys(SOUND, arrays_of(numbers, 2, 2))), min_size=1, max_size=3)
)
def test_whole_arrays_take_the_short_cut_in_any_order(instances):
    instances[0] = {"_id": "first", **dict(reversed(instances[0].items()))}
    assert read(instances) == read_in_general(instances)


@seeded
@given(st.sampled_from(["left", "right", "typo"]), arrays_of(numbers | odd_cells, 0, 3) | odd_cells)
def test_it_takes_nothing_that_the_general_reader_would_read_otherwise(name, value):
    if (found := read(instances := [SOUND | {name: value}])) is not None:
        assert found == read_in_general(instances)


@pytest.mark.parametrize(
    "body",
    [
        '{"instances": [{VIEWS}], "explain": true}',
        '{"instances": [{VIEWS, "left": null}]}',
        '{"instances": [{VIEWS}], "instances": null}',
        '{"rows": [{VIEWS}]}',
        '{"instances": [{VIEWS}]} and more',
        '\ufeff{"instances": [{VIEWS}]}',
    ],
)
def test_any_other_request_is_left_to_the_general_reader(body):
    assert READER.read(body.replace("VIEWS", json.dumps(SOUND)[1:-1]).encode()) is None


def test_the_server_answers_and_stores_them_as_it_does_any_other(tmp_path):
    (model := tmp_path / "votes.onnx").write_bytes(CONTENT)
    instances = [SOUND | {"_id": "run-17"}, {"left": SOUND["right"], "right": SOUND["right"]}]
    assert READER.suits
    with Server(model, "--store", tmp_path / "votes.db") as server:
        for others in ({}, {"explain": False}):
            server.http.post("/predict", json={"instances": instances, **others}).raise_for_status()
        stored = server.http.get("/predictions").json()["predictions"]
        for given_id in ([1], {"a": 1.10}):
            assert server.predict(SOUND | {"_id": given_id}).json()["predictions"][0]["_id"] == given_id
    kept = [(each["_id"], each["instance"], each["prediction"]["belief"]) for each in stored]
    assert kept[:2] == kept[2:]
    assert kept[0][:2] == ("run-17", SOUND)
