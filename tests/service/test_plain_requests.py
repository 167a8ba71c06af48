import json

import pytest
from hypothesis import given, settings, strategies as st

from demur_model.runtime import Model
from demur_service.http.plain_requests import PlainReader
from tests.support.voting_model import voting_model

pytest.importorskip("simdjson")

MODEL = Model(voting_model(["a", "b"], ["left", "right"]), "votes")
READER = PlainReader(MODEL)

numbers = st.floats(-1e30, 1e30) | st.integers(-(2**63), 2**63)
plain_views = st.lists(numbers, min_size=2, max_size=2) | st.none()
cells = st.one_of(numbers, st.sampled_from([None, True, "1", [], [1], [1, 2], {}, 3.5e38, 1e200, 2**70]))
any_views = plain_views | cells | st.lists(cells, min_size=1, max_size=3) | st.just("ab")
seeded = settings(derandomize=True, deadline=None, max_examples=300, database=None)


def read(instances):
    found = READER.read(json.dumps({"instances": instances}).encode(), 10)
    return found and ([list(row) for row in found[0]], found[1])


def read_in_general(instances):
    return MODEL.packer.pack(instances), [instance.get("_id") for instance in instances]


@seeded
@given(st.lists(st.dictionaries(st.sampled_from(["left", "right"]), plain_views), min_size=1, max_size=3))
def test_plain_instances_take_the_short_cut(instances):
    instances[0]["_id"] = "first"
    assert read(instances) == read_in_general(instances)


@seeded
@given(st.dictionaries(st.sampled_from(["left", "right", "_id", "typo"]), any_views, max_size=2) | cells)
def test_the_short_cut_accepts_nothing_that_the_general_reader_would_read_otherwise(instance):
    if (found := read([instance])) is not None:
        assert found == read_in_general([instance])
