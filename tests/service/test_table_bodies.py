import json

import pytest
from hypothesis import given, settings, strategies as st

from demur_model.instances import Packer
from demur_model.runtime import Model
from demur_model.views import Column, TableView
from demur_service.http.predict import PackedQuery
from demur_service.http.table_bodies import ArrayReader, CellReader, readers_for
from tests.support.server import Server
from tests.support.voting_model import voting_model

pytest.importorskip("simdjson")

WIDTH = 64
CONTENT = voting_model([f"c{index}" for index in range(WIDTH)], ["left", "right"])
VIEWS = Model(CONTENT, "votes").manifest.views
READERS = readers_for(VIEWS)
FILLING = [0.1] * (WIDTH - 2)
SOUND = {"left": [1, 2, *FILLING], "right": [3, 4, *FILLING]}

numbers = st.floats(-1e30, 1e30) | st.integers(-(2**63), 2**63)
odd_cells = st.sampled_from([None, True, "1", [], [1], [1, 2], {}, 3.5e38, 1e200, 2**70, float("nan")])
seeded = settings(derandomize=True, deadline=None, max_examples=200, database=None)


def arrays_of(cells, fewest, most):
    return st.lists(cells, min_size=fewest, max_size=most).map(lambda start: [*start, *FILLING])


def read(reader, *requests):
    return reader.read([json.dumps({"instances": each}).encode() for each in requests], 3)


def read_in_general(views, *requests):
    instances = [instance for each in requests for instance in each]
    block = [b"".join(column) for column in zip(*Packer(views).pack(instances), strict=True)]
    return list(map(len, requests)), [instance.get("_id") for instance in instances], block


@seeded
@given(
    st.lists(st.fixed_dictionaries(dict.fromkeys(SOUND, arrays_of(numbers, 2, 2))), min_size=1, max_size=3)
)
def test_whole_arrays_take_the_short_cut_in_any_order(instances):
    instances[0] = {"_id": "first", **dict(reversed(instances[0].items()))}
    for reader in READERS:
        assert read(reader, instances, [SOUND]) == read_in_general(VIEWS, instances, [SOUND])


@seeded
@given(st.sampled_from(["left", "right", "typo", "_id"]), arrays_of(numbers | odd_cells, 0, 3) | odd_cells)
def test_it_takes_nothing_that_the_general_reader_would_read_otherwise(name, value):
    for reader in READERS:
        if (found := read(reader, instances := [SOUND | {name: value}])) is not None:
            assert found == read_in_general(VIEWS, instances)


MIXED = (
    TableView(name="a", columns=[Column(name="n"), Column(name="c", kind="category", categories=["x", "1"])]),
    TableView(name="b b", columns=[Column(name="on", kind="boolean"), Column(name="größe", kind="date")]),
)
words = st.sampled_from(["x", " X", "1", "new", "n/a", "", "yes", "2024-03-31", 0, 1, 7, False, None, None])
cells = words | words | numbers | odd_cells


def values_of(view):
    by_name = st.fixed_dictionaries(dict.fromkeys(view.column_names, cells))
    return (
        st.none() | by_name | st.lists(cells, min_size=2, max_size=2) | st.dictionaries(words.map(str), cells)
    )


@seeded
@given(st.lists(st.fixed_dictionaries({}, optional={v.name: values_of(v) for v in MIXED}), max_size=4))
def test_any_cells_are_read_as_the_general_reader_does_or_left_to_it(instances):
    sound = [{"a": {"c": "new", "n": 1}, "b b": [True, "2024-03-31"]}, {"a": [None, "n/a"], "_id": 5}]
    assert read(CellReader(MIXED), sound) == read_in_general(MIXED, sound)
    for each in (instances, *[[instance] for instance in instances]):
        if found := read(CellReader(MIXED), each, sound):
            counts, *rows = read_in_general(MIXED, each if found[0][0] else [], sound)
            assert found == (counts, *rows)
            assert counts[0] <= 3


def test_what_a_short_cut_has_read_can_be_given_to_the_store(pump_model):
    instances = [{"process": [70, 2e5, "A", False]}, {"audio": {"mic_0": 1, "mic_1": None, "mic_2": 10**30}}]
    bodies = [json.dumps({"instances": [each | {"_id": 1}]}).encode() for each in instances]
    query = PackedQuery(Model.load(pump_model), [bodies[0], b"{}", bodies[1]], 1)
    assert (query.taken, [query.instance(0), query.instance(1)]) == ([0, 2], instances)


def test_a_model_whose_names_need_escaping_has_no_short_cut():
    assert readers_for([TableView(name="a", columns=[Column(name='5" disk')])]) == []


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
    for reader in READERS[:1] if '"left": null' in body else READERS:
        assert reader.read([body.replace("VIEWS", json.dumps(SOUND)[1:-1]).encode()], 3) is None


def test_the_server_answers_and_stores_them_as_it_does_any_other(tmp_path):
    (model := tmp_path / "votes.onnx").write_bytes(CONTENT)
    instances = [SOUND | {"_id": "run-17"}, {"left": SOUND["right"], "right": SOUND["right"]}]
    assert list(map(type, READERS)) == [ArrayReader, CellReader]
    with Server(model, "--store", tmp_path / "votes.db") as server:
        for others in ({}, {"explain": False}):
            server.http.post("/predict", json={"instances": instances, **others}).raise_for_status()
        stored = server.http.get("/predictions").json()["predictions"]
        for given_id in ([1], {"a": 1.10}):
            assert server.predict(SOUND | {"_id": given_id}).json()["predictions"][0]["_id"] == given_id
    kept = [(each["_id"], each["instance"], each["prediction"]["belief"]) for each in stored]
    assert kept[:2] == kept[2:]
    assert kept[0][:2] == ("run-17", SOUND)
