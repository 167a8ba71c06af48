import asyncio
import json
import select
import time
from collections import Counter

import psutil
import pytest
from hypothesis import given, settings, strategies as st

from demur_service.http import json_limits
from demur_service.refusals import Invalid, TooLarge
from tests.service.votes import assert_answers, open_request, read_status, send_instances, vote
from tests.support.server import Server, wait_for

MB = 2**20


@pytest.fixture(scope="module")
def limited_server(kept_folder):
    env = {"DEMUR_MAX_BODY_BYTES": str(MB), "DEMUR_MAX_INSTANCES": "5", "DEMUR_MAX_DEPTH": "5"}
    with Server(kept_folder / "votes.onnx", env=env) as server:
        yield server


def test_a_declared_size_past_the_limit_is_refused_before_the_body(votes_server):
    assert read_status(open_request(votes_server, f"Content-Length: {33 * MB}")) == 413


def test_a_chunked_body_past_the_limit_is_refused_and_not_kept(limited_server):
    server = limited_server
    before = server.peak_memory
    unfinished = open_request(server, "Transfer-Encoding: chunked", body=b"fffffff\r\n" + b" " * (MB + 1))
    assert read_status(unfinished) == 413
    assert server.http.post("/predict", content=(b" " * MB for _ in range(100))).status_code == 413
    assert server.peak_memory - before < 20 * MB
    pieces = [b'{"instances": [{"le', b'ft": [3, 0, 0]}]}']
    assert_answers(server.http.post("/predict", content=iter(pieces)), 3)


def test_small_values_that_would_swell_in_memory_are_refused_unparsed(model_path):
    swelling = b"[]," * (3 * MB) + b"[]"  # about 200 MB as Python lists
    tensor = b'{"inputs": [{"name": "left", "datatype": "FP32", "shape": %b, "data": [%b]}]}'
    cases = [
        ("/predict", b'{"instances": [%b]}' % swelling, 413, "limit of 4096 instances"),
        ("/predict", b'{"instances": [{"left": [%b]}]}' % swelling, 413, "instance 0: holds far more"),
        ("/predict", b'{"instances": [{"_id": [%b]}]}' % swelling, 413, "instance 0: holds far more"),
        ("/predict", b"[" * (9 * MB), 422, "limit of 32 levels"),
        ("/v2/models/votes/infer", tensor % (b"[1, 3]", swelling), 400, "must be 3 values"),
        ("/v2/models/votes/infer", tensor % (b"[%b]" % swelling, b""), 400, "shape must be"),
        ("/v2/models/votes/infer", b'{"inputs": [%b]}' % swelling, 413, "far more fields"),
    ]
    with Server(model_path) as server:
        before = server.peak_memory
        for path, body, status, cause in cases * 3:
            response = server.http.post(path, content=body)
            assert (response.status_code, cause in response.text) == (status, True), response.text
        assert server.peak_memory - before < 70 * MB


def test_instances_and_nesting_are_limited_exactly(limited_server):
    server = limited_server
    assert [server.predict(*[vote(1)] * count).status_code for count in (5, 6)] == [200, 413]
    assert [server.predict({"_id": given}).status_code for given in ([[1]], [[[1]]])] == [200, 422]
    tensor = {"name": "left", "datatype": "FP32", "shape": [6, 3], "data": [0] * 18}
    assert server.http.post("/v2/models/votes/infer", json={"inputs": [tensor]}).status_code == 413


def depth_of(value):
    return 1 + max(map(depth_of, value), default=0) if isinstance(value, list) else 0


@settings(derandomize=True, deadline=None, max_examples=150, database=None)
@given(st.lists(st.recursive(st.text('"\\[]{},a'), st.lists, max_leaves=8), min_size=2), st.integers(1, 9))
def test_the_outline_ignores_strings_wherever_a_chunk_ends(value, chunk):
    def check(depth, members):
        asyncio.run(json_limits.check_outline(json.dumps(value).encode(), depth, 1, members, "too many"))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(json_limits, "_CHUNK_BYTES", chunk)
        check(depth_of(value), len(value))
        with pytest.raises(Invalid):
            check(depth_of(value) - 1, len(value))
        with pytest.raises(TooLarge):
            check(depth_of(value), len(value) - 1)


def test_at_ten_times_its_capacity_it_refuses_keeps_its_memory_and_recovers(faulty_server, faults, pool):
    server = faulty_server(max_queue=8)
    admitted = [faults.stall(lambda: send_instances(server, vote(1)))]
    admitted += [send_instances(server, vote(1)) for _ in range(7)]
    wait_for(lambda: server.metric("demur_requests_in_progress") == 8)
    body, memory = json.dumps({"instances": [vote(1, _id="x" * 60_000)]}), []
    for _ in range(6):
        refusals = pool.map(lambda _: server.http.post("/predict", content=body), range(80))
        assert Counter((each.status_code, each.headers["retry-after"]) for each in refusals) == {
            (503, "1"): 80
        }
        memory.append(psutil.Process(server.process.pid).memory_info().rss)
    assert memory[-1] - memory[0] < 12 * MB  # the bodies came to 24 MB
    assert server.http.post("/v2/models/votes/infer", json={}).status_code == 503
    assert server.http.get("/healthz").status_code == 200
    faults.release()
    assert list(map(read_status, admitted)) == [200] * 8
    assert_answers(server.predict(vote(2)), 2)


def test_a_queue_that_would_miss_the_deadline_takes_no_more(faulty_server, faults):
    server = faulty_server(deadline_seconds=20)
    slow = faults.stall(lambda: send_instances(server, vote(1)))
    time.sleep(0.6)  # the model's pace from here on; a busy machine only makes it slower
    faults.release()
    assert read_status(slow) == 200
    queued = [faults.stall(lambda: send_instances(server, vote(1)))]
    queued += [send_instances(server, *[{}] * 256) for _ in range(40)]
    wait_for(lambda: server.metric("demur_requests_total", status="503"))
    faults.release()
    assert set(map(read_status, queued)) == {200, 503}


def test_stalled_uploads_hold_up_only_other_large_ones(model_path):
    env = {"DEMUR_MAX_QUEUE": "1", "DEMUR_MAX_QUEUE_BYTES": str(MB)}
    large = json.dumps({"instances": [vote(1)]}) + " " * (2 * MB)
    with Server(model_path, env=env) as server:
        uploads = [open_request(server, "Content-Length: 100", body=b"{") for _ in range(3)]
        # If the two overlap, the upload can be the one that is refused.
        while server.http.post("/predict", content=large).status_code != 503:
            uploads.append(open_request(server, f"Content-Length: {9 * MB}", body=b" " * (2 * MB)))
            assert len(uploads) < 50
        assert_answers(server.predict(vote(1)), 1)
        for upload in uploads:
            upload.close()
        wait_for(lambda: server.http.post("/predict", content=large).status_code == 200)


def test_an_upload_that_stalls_gives_back_the_room_that_it_declared(votes_server):
    stalled = [open_request(votes_server, f"Content-Length: {32 * MB}", body=b"{") for _ in range(4)]
    wait_for(lambda: read_status(send_instances(votes_server, *[vote(1)] * 4000)) == 200)
    assert not select.select(stalled, [], [], 0)[0], "only their deadline freed the room"
    for upload in stalled:
        upload.close()


def test_short_requests_for_long_answers_count_against_memory(faulty_server, faults):
    server = faulty_server(max_queue_bytes=MB)
    first = faults.stall(lambda: send_instances(server, *[{}] * 1000))
    assert server.predict(*[{}] * 1000).status_code == 503
    faults.release()
    assert read_status(first) == 200
