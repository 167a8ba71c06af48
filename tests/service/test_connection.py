import gzip
import json
import re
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


CHUNKED = (
    f"POST /predict HTTP/1.1\r\nHost: test\r\nTransfer-Encoding: chunked\r\n\r\n"
    f"{len(BODY):x}\r\n{BODY}\r\n0\r\n\r\n"
).encode()


@pytest.mark.parametrize("step", [1, 2, 3, 7, 50, 10**6])
def test_empty_lines_before_a_request_are_ignored_wherever_a_read_ends(votes_server, step):
    sent = b"\r\n".join([b"", request(3), CHUNKED, b"", request(7, "Connection: close")])
    (connection := connect(votes_server)).setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    for first in range(0, len(sent), step):
        connection.sendall(sent[first : first + step])
        time.sleep(0.0005)
    assert vacuities(everything_from(connection)) == [0.25, 0.5, 0.125]


def test_http_1_0_keeps_its_connection_only_if_it_asks_and_is_told_so(votes_server):
    sent = request(1, "Connection: Keep-Alive") + request(3, "Expect: 100-continue") + request(7)
    (connection := connect(votes_server)).sendall(sent.replace(b"HTTP/1.1", b"HTTP/1.0"))
    assert vacuities(answers := everything_from(connection)) == [0.5, 0.25]
    assert re.findall(rb"connection: (.*)\r", answers) == [b"keep-alive", b"close"]

    sent = CHUNKED.replace(b"HTTP/1.1", b"HTTP/1.0\r\nConnection: keep-alive")
    (connection := connect(votes_server)).sendall(sent + request(3))
    assert vacuities(everything_from(connection)) == [0.5]


@pytest.mark.parametrize(
    ("target", "status"),
    [
        (b"http://test/predict", 200),
        (b"HTTPS://test:8000/models/votes/predict?a=/b", 200),
        (b"http://test/v2/models/votes/infer", 400),
        (b"http://test", 405),
        (b"http://user@test/predict", 400),
        (b"predict", 400),
        (b"?a", 400),
        ("/prédict".encode(), 400),
    ],
)
def test_a_target_may_be_an_absolute_url(votes_server, target, status):
    (connection := connect(votes_server)).sendall(request(1).replace(b"/predict", target))
    assert read_status(connection) == status


def test_a_fault_is_refused_after_the_answers_before_it_and_ends_the_connection(votes_server):
    for fault in (b"nonsense\r\n\r\n", CHUNKED.replace(b"\r\n0\r\n", b"\r\nz\r\n")):
        (connection := connect(votes_server)).sendall(request(1) + fault + request(3))
        assert re.findall(rb"HTTP/1.1 (\d+) ", everything_from(connection)) == [b"200", b"400"]


def test_a_refused_body_is_passed_over_unless_its_client_still_waits_to_send_it(votes_server):
    refused = request(1).replace(b"/predict", b"/models/absent/predict").replace(b"{", b" " * MB + b"{", 1)
    refused = re.sub(rb"Length: (\d+)", lambda found: b"Length: %d" % (int(found[1]) + MB), refused)
    (connection := connect(votes_server)).sendall(refused + request(3, "Connection: close"))
    assert re.findall(rb"HTTP/1.1 (\d+) ", everything_from(connection)) == [b"404", b"200"]
    waiting = open_request(votes_server, f"Content-Length: {33 * MB}", "Expect: 100-continue")
    assert everything_from(waiting).startswith(b"HTTP/1.1 413")


def test_a_client_that_sends_and_never_reads_is_held_back(votes_server):
    with connect(votes_server) as connection:
        connection.settimeout(1)
        body = json.dumps({"instances": [{"_id": "x" * 60_000}]})
        one = f"POST /predict HTTP/1.1\r\nHost: test\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode()
        with pytest.raises(TimeoutError):
            for _ in range(100 * MB // len(one)):
                connection.sendall(one)
        assert_answers(votes_server.predict(vote(1)), 1)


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
        ([f"Content-Length: {len(BODY):05000}"], 400),
    ],
)
def test_headers_are_limited(votes_server, headers, status):
    (connection := connect(votes_server)).sendall(request(1, *headers))
    assert read_status(connection) == status


def test_a_client_that_half_closes_gets_its_answers(slow_server, faults):
    server = slow_server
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
