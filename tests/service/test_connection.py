import gzip
import json
import resource
import socket
import subprocess
import time
import zlib
from contextlib import ExitStack, suppress
from email.utils import parsedate_to_datetime
from pathlib import Path

import psutil
import pytest

from tests.service.votes import assert_answers, open_request, read_status, send_instances, vote
from tests.support.programs import require_program
from tests.support.server import PATIENCE, Server, wait_for

MB = 2**20
BODY = json.dumps({"instances": [vote(1)]})


def request(count, *headers):
    body = json.dumps({"instances": [vote(count)]})
    return "\r\n".join(
        ["POST /predict HTTP/1.1", "Host: test", f"Content-Length: {len(body)}", *headers, "", body]
    ).encode()


def connect(server):
    return socket.create_connection(("127.0.0.1", server.port), PATIENCE)


def everything_from(connection):
    with connection, connection.makefile("rb") as stream:
        return stream.read()


def vacuities(answers):
    assert answers.startswith(b"HTTP/1.1 200 OK")
    bodies = [answer.partition(b"\r\n\r\n")[2] for answer in answers.split(b"HTTP/1.1 200 OK")[1:]]
    return [json.loads(body)["predictions"][0]["vacuity"] for body in bodies]


def open_connections(server):
    return sum(bool(each.raddr) for each in psutil.Process(server.process.pid).net_connections())


def ask_and_never_read(server):
    """For an answer that is longer than the system's buffers."""
    connection = send_instances(server, *[{"_id": "x" * MB}] * 12)
    return connection, connection.recv(12, socket.MSG_PEEK | socket.MSG_WAITALL)


def test_pipelined_requests_are_answered_in_order(votes_server):
    (connection := connect(votes_server)).sendall(request(1) + request(3) + request(7, "Connection: close"))
    assert vacuities(everything_from(connection)) == [0.5, 0.25, 0.125]


@pytest.mark.parametrize("client", ["curl", "java"])
def test_an_offer_to_upgrade_is_ignored(votes_server, client):
    url = votes_server.url + "/predict"
    arguments = {
        "curl": ["--silent", "--noproxy", "*", "--http2", "--data", BODY, url, url],
        "java": ["-XX:TieredStopAtLevel=1", Path(__file__).with_name("Predict.java"), url, BODY],
    }
    done = subprocess.run([require_program(client), *arguments[client]], capture_output=True, check=True)
    assert done.stdout.count(b'"vacuity":0.5,"conflict"') == 2
    assert "WARNING" not in votes_server.log


def test_every_answer_has_the_date(votes_server):
    for response in (votes_server.predict(vote(1)), votes_server.http.get("/absent")):
        assert abs(parsedate_to_datetime(response.headers["date"]).timestamp() - time.time()) < PATIENCE


@pytest.mark.parametrize("path", ["/readyz", "/v2/health/live", "/model", "/", "/openapi.json", "/absent"])
def test_head_is_get_without_the_body(votes_server, path):
    whole, head = votes_server.http.get(path), votes_server.http.head(path)
    assert (head.status_code, head.content) == (whole.status_code, b"")
    assert head.headers["content-length"] == str(len(whole.content))


@pytest.mark.parametrize(
    ("coding", "pack"), [("gzip", gzip.compress), ("X-Gzip", gzip.compress), ("deflate", zlib.compress)]
)
def test_a_compressed_body_is_read(votes_server, coding, pack):
    headers = {"Content-Encoding": coding}
    assert_answers(votes_server.http.post("/predict", content=pack(BODY.encode()), headers=headers), 1)


@pytest.mark.parametrize("path", ["/predict", "/v2/models/votes/infer"])
@pytest.mark.parametrize(
    ("coding", "content", "status", "cause"),
    [
        ("br", b"{}", 415, "gzip or deflate"),
        ("gzip", b"{}", 400, "isn't compressed as"),
        ("gzip", gzip.compress(b"{}")[:-4], 400, "cut short"),
        ("gzip", gzip.compress(b" " * MB) * 33, 413, "unpacks to more"),
        ("identity", b"{", 400, "isn't JSON"),
        (None, gzip.compress(b"{}"), 400, "Content-Encoding: gzip"),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else None,
)
def test_a_body_that_cant_be_unpacked_gets_its_cause(votes_server, path, coding, content, status, cause):
    response = votes_server.http.post(path, content=content, headers=coding and {"Content-Encoding": coding})
    assert (response.status_code, cause in response.text) == (status, True), response.text


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        (["Cookie: " + "a" * 15_000], 200),
        (["Cookie: " + "a" * 17_000], 431),
        (["Cookie: " + "a" * 14_000] * 5, 431),
        (["Cookie: a"] * 98, 200),
        (["Cookie: a"] * 99, 431),
        (["no colon"], 400),
    ],
)
def test_headers_are_limited(votes_server, headers, status):
    (connection := connect(votes_server)).sendall(request(1, *headers))
    assert read_status(connection) == status


def test_a_client_that_half_closes_gets_its_answers(faulty_server, faults):
    server = faulty_server()
    connection = connect(server)
    faults.stall(lambda: connection.sendall(request(1) + request(3)))
    connection.shutdown(socket.SHUT_WR)
    connection.recv(1, socket.MSG_PEEK)
    faults.release()
    assert vacuities(everything_from(connection)) == [0.5, 0.25]

    (cut_short := connect(server)).sendall(request(1)[:-1])
    cut_short.shutdown(socket.SHUT_WR)
    assert everything_from(cut_short) == b""


def test_a_connection_is_closed_only_when_idle(faulty_server, faults):
    faults.env["IDLE_SECONDS"] = "1"
    server = faulty_server()
    busy = faults.stall(lambda: send_instances(server, vote(1)))
    assert everything_from(connect(server)) == b""
    faults.release()
    assert read_status(busy) == 200


def test_more_connections_than_descriptors_keep_out_no_request_and_no_new_key(model_path, tmp_path):
    (keys := tmp_path / "keys").write_text("old")
    limit = ["-c", 'ulimit -n 256; exec "$@"', "-"]
    with (
        Server(model_path, env={"DEMUR_API_KEYS_FILE": str(keys)}, launcher=["sh", *limit]) as server,
        ExitStack() as held,
    ):
        assert resource.prlimit(server.process.pid, resource.RLIMIT_NOFILE) == (256, 256)
        for number in range(300):
            stalled = held.enter_context(connect(server))
            stalled.sendall(request(1, "Authorization: Bearer old")[: [0, 20, -1][number % 3]])
        assert server.http.get("/healthz").status_code == 200
        keys.write_text("new key")
        wait_for(lambda: server.predict(vote(1), headers={"Authorization": "Bearer old"}).status_code == 401)
        assert_answers(server.predict(vote(1), headers={"Authorization": "Bearer new key"}), 1)
        assert "room for only 128 connections" in server.log


def test_when_every_connection_awaits_an_answer_only_health_checks_get_in(faulty_server, faults):
    server = faulty_server(max_connections=3)
    busy = [faults.stall(lambda: send_instances(server, vote(1)))]
    busy += [send_instances(server, vote(1)) for _ in range(2)]
    wait_for(lambda: server.metric("demur_requests_in_progress") == 3)
    assert server.http.get("/readyz").status_code == 200
    assert read_status(send_instances(server, vote(1))) == 503
    faults.release()
    assert list(map(read_status, busy)) == [200] * 3
    assert_answers(server.predict(vote(1)), 1)


def test_unread_answers_count_against_memory_and_dont_hold_up_the_end(model_path):
    env = {"DEMUR_MAX_QUEUE_BYTES": str(16 * MB), "DEMUR_DEADLINE_SECONDS": "1000"}
    with Server(model_path, env=env) as server, ExitStack() as held:

        def start_of_answer():
            with suppress(ConnectionError):
                connection, start = ask_and_never_read(server)
                held.enter_context(connection)
                return start

        wait_for(lambda: start_of_answer() == b"HTTP/1.1 503")
        assert_answers(server.predict(vote(1)), 1)
        wait_for(lambda: server.predict(*[vote(1)] * 1000).status_code == 200)
        wait_for(lambda: start_of_answer() == b"HTTP/1.1 200")
        assert server.stop() == 0


def test_the_deadline_ends_a_stalled_upload_and_an_unread_answer(model_path):
    with Server(model_path, env={"DEMUR_DEADLINE_SECONDS": "2"}) as server:
        upload = open_request(server, "Content-Length: 100", body=b"{")
        with ask_and_never_read(server)[0]:
            assert everything_from(upload).startswith(b"HTTP/1.1 408")
            wait_for(lambda: not open_connections(server), seconds=60)
        assert server.metric("demur_requests_total", status="408") == 1
