"""A model whose every answer a test can work out, and ways to send it requests by hand."""

import hashlib
import json
import socket
from http.client import HTTPResponse

import onnx
import pytest

from demur_model import model_file
from demur_model.runtime import Model
from tests.support.server import PATIENCE
from tests.support.voting_model import voting_model


def write_model(path, classes=("a", "b", "c"), views=("left", "right"), guarantees=()):
    content = voting_model(classes, views)
    if guarantees:
        manifest = Model(content, "votes").manifest.model_copy(update={"guarantees": tuple(guarantees)})
        content = model_file.to_bytes(onnx.load_from_string(content), manifest)
    model_file.write(content, path)
    return path


def version_of(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()[:12]


def vote(count, **others):
    """An instance whose vacuity is 1 / (1 + count)."""
    return {"left": [count, 0, 0], **others}


def assert_answers(response, *counts):
    assert response.status_code == 200, response.text
    found = [prediction["vacuity"] for prediction in response.json()["predictions"]]
    assert found == pytest.approx([1 / (1 + count) for count in counts], rel=1e-6)


def open_request(server, *headers, body=b""):
    connection = socket.create_connection(("127.0.0.1", server.port), PATIENCE)
    connection.sendall(
        "\r\n".join(["POST /predict HTTP/1.1", "Host: test", *headers, "", ""]).encode() + body
    )
    return connection


def send_instances(server, *instances):
    body = json.dumps({"instances": instances}).encode()
    return open_request(server, f"Content-Length: {len(body)}", body=body)


def read_status(connection):
    with connection, HTTPResponse(connection) as response:
        response.begin()
        return response.status
