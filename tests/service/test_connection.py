import json
import socket

from tests.service.votes import read_status, send_instances, vote
from tests.support.server import PATIENCE


def request(count, *headers):
    body = json.dumps({"instances": [vote(count)]})
    return "\r\n".join(
        ["POST /predict HTTP/1.1", "Host: test", f"Content-Length: {len(body)}", *headers, "", body]
    ).encode()


def connect(server):
    return socket.create_connection(("127.0.0.1", server.port), PATIENCE)


def test_pipelined_requests_are_answered_in_order(votes_server):
    with connect(votes_server) as connection, connection.makefile("rb") as stream:
        connection.sendall(request(1) + request(3) + request(7, "Connection: close"))
        answers = stream.read().split(b"HTTP/1.1 200 OK")[1:]
    bodies = [json.loads(answer.partition(b"\r\n\r\n")[2]) for answer in answers]
    assert [body["predictions"][0]["vacuity"] for body in bodies] == [0.5, 0.25, 0.125]


def test_a_probe_may_use_head(votes_server):
    assert votes_server.http.head("/readyz").status_code == 200


def test_an_offer_to_upgrade_is_ignored(votes_server):
    offer = {"Connection": "Upgrade, close", "Upgrade": "h2c"}
    with connect(votes_server) as connection, connection.makefile("rb") as stream:
        connection.sendall(request(1, *map(": ".join, offer.items())))
        assert b'"vacuity":0.5,' in stream.read()


def test_a_connection_is_closed_only_when_idle(faulty_server, faults):
    faults.env["KEEP_ALIVE_SECONDS"] = "1"
    server = faulty_server()
    busy = faults.stall(lambda: send_instances(server, vote(1)))
    with connect(server) as silent:
        assert silent.recv(1) == b""
    faults.release()
    assert read_status(busy) == 200
