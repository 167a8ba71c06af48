"""A real server, on each kind of store."""

import asyncio
import gzip
import json
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest

import demur
from tests.support.server import Server, wait_for
from tests.support.voting_model import voting_model

SURE, UNSURE = {"left": [90, 0.1, 0]}, {"left": [0.2, 0, 0]}
ROW = {"left_0": 90, "left_1": "0,5", "left_2": None}


@pytest.fixture(scope="module")
def server(new_location, tmp_path_factory):
    model = tmp_path_factory.mktemp("model") / "votes.onnx"
    model.write_bytes(voting_model())
    with Server(model, "--store", new_location(), "--workers=2", env={"DEMUR_AUDIT_SHARE": "1"}) as running:
        yield running


def get(server, path, **query):
    return server.http.get(path, params=query).raise_for_status().json()


def post(server, path, **body):
    return server.http.post(path, json=body).raise_for_status().json()


def predict(server, *instances):
    return [each["prediction_id"] for each in server.predict(*instances).json()["predictions"]]


def test_a_prediction_can_be_read_back_as_it_was_given(server):
    before = datetime.now(UTC)
    answer = server.predict(SURE | {"_id": 71}).json()
    [prediction] = answer["predictions"]
    record = get(server, f"/predictions/{prediction['prediction_id']}")
    assert before <= datetime.fromisoformat(record.pop("time")) <= datetime.now(UTC)
    assert record == {
        "prediction_id": prediction["prediction_id"],
        "model": answer["model"],
        "_id": 71,
        "instance": SURE,
        "prediction": prediction,
        "audit": True,
        "truth": None,
        "history": [],
        "candidates": [],
    }
    assert [each["prediction"] for each in get(server, "/predictions", _id=71)["predictions"]] == [prediction]


def test_flat_rows_are_kept_without_the_columns_that_the_model_ignores(server):
    [prediction] = post(server, "/predict", rows=[ROW | {"salary": 1}])["predictions"]
    assert get(server, f"/predictions/{prediction['prediction_id']}")["instance"] == {
        "left": [90, "0,5", None]
    }


def test_tensors_are_kept_as_cells(server):
    tensor = {"name": "left", "datatype": "FP32", "shape": [2, 3], "data": [90, 0.1, 0, 0.2, 0, 0]}
    answer = post(server, "/v2/models/votes/infer", id="by-tensor", inputs=[tensor])
    records = get(server, "/predictions", _id="by-tensor")["predictions"]
    assert ",".join(record["prediction_id"] for record in records) == answer["parameters"]["prediction_ids"]
    assert [list(record["instance"]["left"].values()) for record in records] == [SURE["left"], UNSURE["left"]]
    assert [record["prediction"]["abstain"] for record in records] == [False, True]


def test_a_request_that_is_refused_half_way_stores_nothing(server):
    assert server.predict(*[SURE | {"_id": "refused"}] * 600, {"left": [1]}).status_code == 422
    assert get(server, "/predictions", _id="refused") == {"predictions": [], "next": None}


def test_a_trial_is_kept_but_neither_queued_nor_drawn(server):
    waiting = get(server, "/reviews")
    [prediction] = post(server, "/predict", instances=[UNSURE], trial=True)["predictions"]
    assert not get(server, f"/predictions/{prediction['prediction_id']}")["audit"]
    assert get(server, "/reviews") == waiting


def test_labels_may_be_compressed(server):
    body = json.dumps({"labels": [{"prediction_id": predict(server, SURE)[0], "cant_tell": True}]})
    headers = {"content-type": "application/json", "content-encoding": "gzip"}
    response = server.http.post("/feedback", content=gzip.compress(body.encode()), headers=headers)
    assert response.json()["changed"] == 1


def test_pages_follow_each_other(server):
    ids = predict(server, *[SURE, UNSURE] * 5)
    since, found, query = get(server, f"/predictions/{ids[0]}")["time"], [], {}
    while query.get("after", True):
        page = get(server, "/predictions", since=since, abstain=True, limit=2, **query)
        found.append([record["prediction_id"] for record in page["predictions"]])
        query["after"] = page["next"]
    assert found == [ids[1:4:2], ids[5:8:2], ids[9:]]


def test_a_reader_who_follows_the_cursor_misses_no_row(server):
    seen = predict(server, SURE)

    def follow():
        page = get(server, "/predictions", after=seen[-1], limit=1000)["predictions"]
        seen.extend(record["prediction_id"] for record in page)
        return page

    with ThreadPoolExecutor(8) as pool:
        # A long request takes longer from its first id to its commit.
        writers = [pool.submit(predict, server, *[SURE] * size) for size in ([1] * 9 + [40]) * 15]
        while not all(writer.done() for writer in writers):
            follow()
    while follow():
        pass
    assert seen[1:] == sorted(name for writer in writers for name in writer.result())
    post(server, "/feedback", labels=[{"prediction_id": name, "label": "a"} for name in seen])


def test_an_answer_is_explained_later_and_its_version_described(server):
    record = get(server, f"/predictions/{predict(server, {'left': None})[0]}", explain=True)
    assert record["prediction"]["explanation"]["causes"] == ["missing"]
    version = get(server, "/versions/{name}/{version}".format(**record["model"]))
    assert (version["classes"], version["views"]) == (["a", "b", "c"], get(server, "/model")["views"])


def test_a_review_from_claim_to_audit(server):
    ids = predict(server, *[SURE] * 30, UNSURE)
    claim = post(server, "/reviews/claim", limit=1000)
    held = {review["prediction_id"]: review for review in claim["reviews"]}
    assert claim["waiting"] == len(held) == get(server, "/reviews")["models"][0]["waiting"]
    assert server.metric("demur_review_queue_length", model="votes") == len(held)
    assert server.metric("demur_review_queue_age_seconds") > 0
    assert held[ids[0]] == {
        "prediction_id": ids[0],
        "_id": None,
        "model": held[ids[0]]["model"],
        "instance": SURE,
    }
    assert post(server, "/reviews/claim")["reviews"] == []

    labels = [{"prediction_id": name, "label": "b" if name in ids[:3] else "a", "by": "lab"} for name in held]
    assert post(server, "/feedback", labels=labels) == {
        "accepted": len(held),
        "changed": len(held),
        "new_classes": [],
    }
    [check] = get(server, "/audit")["guarantees"]
    assert (check["kind"], check["serving"], check["observed"]) == (
        "error",
        True,
        pytest.approx(3 / check["rows"]),
    )
    wait_for(lambda: server.metric("demur_audit_rows") == check["rows"])

    post(
        server,
        "/feedback",
        labels=[{"prediction_id": ids[0], "undo": True, "by": "lab"}],
        lease=claim["lease"],
    )
    assert post(server, "/reviews/renew", lease=claim["lease"])["reviews"] == [held[ids[0]]]
    assert post(server, "/reviews/release", lease=claim["lease"]) == {"released": 1}


def test_both_clients_give_and_fetch_labels(server):
    async def give_later(label, cursor):
        async with demur.AsyncClient(server.url) as client:
            return await client.feedback([label]), await client.labels(after=cursor)

    with demur.Client(server.url) as client:
        first, _ = client.predict([SURE, SURE | {"_id": "late"}]).predictions
        assert client.feedback([{"prediction_id": first.prediction_id, "label": "rust"}]).new_classes == [
            "rust"
        ]
        so_far = client.labels()
        assert so_far.labels[-1].prediction_id == first.prediction_id
        accepted, since = asyncio.run(give_later({"_id": "late", "label": "c"}, so_far.next))
        assert (accepted.changed, [(each.id, each.label) for each in since.labels]) == (1, [("late", "c")])
        assert client.labels(after=since.next) == demur.GivenLabels(labels=[], next=since.next)
        with pytest.raises(demur.InvalidRequestError, match="label 0: no stored prediction has this _id"):
            client.feedback([{"_id": "never sent", "label": "a"}])


@pytest.mark.parametrize(
    ("target", "body", "status", "cause"),
    [
        ("/predictions/nope", None, 404, "no stored prediction"),
        ("/predictions/%00", None, 404, "no stored prediction"),
        ("/versions/votes/%00", None, 404, "no such version"),
        ("/predictions?since=last+tuesday", None, 422, "since: must be a time such as"),
        ("/predictions?limit=0", None, 422, "limit"),
        ("/predictions?after=x", None, 422, "after"),
        ("/predictions?labeled=true", None, 422, "labeled"),
        ("/predictions?model=%00", None, 422, "model"),
        ("/feedback?after=-1", None, 422, "after"),
        ("/feedback", "{", 422, "JSON"),
        ("/feedback", {"labels": [{"label": "a"}]}, 422, "labels.0: needs a prediction_id or an _id"),
        ("/feedback", {"labels": [{"_id": 1, "label": None}]}, 422, "needs a label"),
        ("/feedback", {"labels": [{"_id": 1, "label": ["a"]}]}, 422, "a class's name"),
        ("/feedback", {"labels": [{"_id": 1, "label": "a"}] * 10_001}, 422, "at most 10000"),
        ("/feedback", " " * (8 * 2**20 + 1), 413, "larger than the limit"),
        ("/reviews/claim", {"limit": 1001}, 422, "limit"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_bad_requests_get_their_cause(server, target, body, status, cause):
    content = body if isinstance(body, str | None) else json.dumps(body)
    headers = {"content-type": "application/json"}
    response = server.http.request("POST" if body else "GET", target, content=content, headers=headers)
    assert (response.status_code, cause in response.json()["detail"]) == (status, True), response.text


def test_the_routes_are_in_the_api_docs(server):
    paths = get(server, "/openapi.json")["paths"]
    assert {"/predictions", "/reviews/claim", "/audit"} <= paths.keys()
    assert "$defs" not in json.dumps(paths["/feedback"])
    assert "s3cret" not in server.log
