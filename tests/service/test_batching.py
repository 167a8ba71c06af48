from tests.service.faults import POISON
from tests.service.votes import assert_answers, read_status, send_instances, vote
from tests.support.server import PATIENCE, wait_for


def wait_until_in_progress(server, count):
    wait_for(lambda: server.metric("demur_requests_in_progress") == count)


def test_no_request_gets_or_spoils_the_answer_of_another(votes_server, pool):
    def ask(number):
        counts = range(1000 * number, 1000 * number + (1, 3, 300)[number % 3])
        if number % 5 == 0:
            assert votes_server.predict(*map(vote, counts), {"left": [1]}).status_code == 422
        else:
            assert_answers(votes_server.predict(*map(vote, counts)), *counts)

    list(pool.map(ask, range(200)))


def test_a_slow_model_blocks_nothing_and_what_waits_becomes_one_batch(slow_server, faults, pool):
    server = slow_server
    first = faults.stall(lambda: pool.submit(server.predict, vote(100)))
    waiting = [pool.submit(server.predict, vote(count)) for count in range(1, 6)]
    tensor = {"name": "left", "datatype": "FP32", "shape": [1, 3], "data": [6, 0, 0]}
    inferred = pool.submit(server.http.post, "/v2/models/votes/infer", json={"inputs": [tensor]})
    wait_until_in_progress(server, 7)
    assert [server.http.get(path).status_code for path in ("/healthz", "/readyz", "/model")] == [200] * 3
    faults.release()
    for count, request in zip((100, 1, 2, 3, 4, 5), (first, *waiting), strict=True):
        assert_answers(request.result(), count)
    assert inferred.result().status_code == 200
    assert sorted(faults.batches()[-1]) == [1, 2, 3, 4, 5, 6]


def test_a_short_request_overtakes_a_long_one(slow_server, faults, pool):
    server = slow_server
    long = faults.stall(lambda: pool.submit(server.predict, *[vote(1)] * 2000))
    short = pool.submit(server.predict, vote(7))
    wait_until_in_progress(server, 2)
    faults.release()
    assert_answers(short.result(), 7)
    assert_answers(long.result(), *[1] * 2000)
    assert [cell for batch in faults.batches() for cell in batch if cell].index(7) <= 2 * 256


def test_a_row_that_fails_the_runtime_fails_only_its_own_request(slow_server, faults, pool):
    server = slow_server
    faults.stall(lambda: pool.submit(server.predict, vote(1)))
    requests = {count: pool.submit(server.predict, vote(count)) for count in (2, 3, POISON, 4, 5)}
    wait_until_in_progress(server, 6)
    faults.release()
    failed = requests.pop(POISON).result()
    for count, request in requests.items():
        assert_answers(request.result(), count)
    assert failed.status_code == 500
    assert f"request_id={failed.headers['x-request-id']} route=/predict status=500" in server.log
    assert str(POISON) not in failed.text + server.log
    assert server.http.get("/healthz").status_code == 200


def test_a_fatal_device_error_fails_the_health_checks(slow_server, faults):
    server = slow_server
    faults.lose_device()
    assert server.predict(vote(1)).status_code == 500
    checks = {"/healthz": 503, "/readyz": 503, "/v2/health/live": 400, "/v2/models/votes/ready": 400}
    assert {path: server.http.get(path).status_code for path in checks} == checks
    assert "unspecified launch failure" in server.log
    faults.find_device()
    wait_for(lambda: server.http.get("/readyz").status_code == 200)  # with no request to show it


def test_it_exits_once_the_device_has_stayed_lost_even_if_a_model_is_idle(faulty_server, faults, model_path):
    model_path.with_name("idle.onnx").write_bytes(model_path.read_bytes())
    server = faulty_server(model_path.parent, default="votes", broken_seconds=0.5)
    faults.lose_device()
    assert server.predict(vote(1)).status_code == 500
    assert server.process.wait(PATIENCE) == 1
    assert "Exiting, to be started afresh" in server.log


def test_work_for_a_client_that_has_gone_is_dropped(slow_server, faults):
    server = slow_server
    staying = faults.stall(lambda: send_instances(server, vote(1)))
    with send_instances(server, vote(2)), send_instances(server, *[vote(2)] * 1000):
        wait_until_in_progress(server, 3)
    wait_until_in_progress(server, 1)
    faults.release()
    assert read_status(staying) == 200
    assert_answers(server.predict(vote(3)), 3)
    assert faults.batches()[-2:] == [[1], [3]]
    assert server.metric("demur_requests_total", status="499") == 2


def test_a_request_past_its_deadline_gets_a_504_and_is_not_run(faulty_server, faults):
    server = faulty_server(deadline_seconds=1)
    running = faults.stall(lambda: send_instances(server, vote(1)))
    waiting = server.predict(vote(2))
    assert (read_status(running), waiting.status_code) == (504, 504)
    assert "deadline of 1 s" in waiting.json()["detail"]
    faults.release()
    wait_for(lambda: server.predict(vote(3)).status_code == 200)
    assert not any(2 in batch for batch in faults.batches())
