"""A stand-in for a server of chat completions, on loopback, and the file that points Demur to it."""

import json
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple


class Call(NamedTuple):
    path: str
    headers: dict
    body: dict
    time: float

    @property
    def row(self):
        return self.body["messages"][-1]["content"]


class Reply(NamedTuple):
    """`body` is JSON, bytes, or an iterator of pieces. With no `status`, the connection is just closed."""

    body: object
    status: int | None = 200
    headers: tuple = ()


def completion(content, finish_reason="stop", **message):
    choice = {"message": {"role": "assistant", "content": content, **message}, "finish_reason": finish_reason}
    return Reply({"choices": [choice], "usage": {"prompt_tokens": 30, "completion_tokens": 4}})


def says(label):
    return completion(json.dumps({"label": label}))


class ChatServer(ThreadingHTTPServer):
    """`reply` turns a `Call` into a `Reply`. It may `hang` first."""

    request_queue_size = 256

    def __init__(self, reply=lambda call: says("b")):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.lock, self.released = threading.Lock(), threading.Event()
        self.at_once = 0
        self.reset(reply)
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def reset(self, reply=lambda call: says("b")):
        self.released.set()
        self.reply, self.released, self.calls, self.most_at_once = reply, threading.Event(), [], 0

    def hang(self, call=None, seconds=60):
        self.released.wait(seconds)
        return says("b")

    def write_config(self, path, **settings):
        settings = {"kind": "openai", "url": self.url, "model": "teacher"} | settings
        path.write_text("".join(f"{name} = {_toml(value)}\n" for name, value in settings.items() if value))
        return path

    def __exit__(self, *error):
        self.released.set()
        self.shutdown()
        super().__exit__(*error)


def _toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(name)} = {_toml(each)}" for name, each in value.items()) + "}"
    return json.dumps(value)


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server, body = self.server, json.loads(self.rfile.read(int(self.headers["content-length"])))
        call = Call(
            self.path, {name.lower(): it for name, it in self.headers.items()}, body, time.monotonic()
        )
        with server.lock:
            server.calls.append(call)
            server.at_once += 1
            server.most_at_once = max(server.most_at_once, server.at_once)
        body, status, headers = server.reply(call)
        with server.lock:
            server.at_once -= 1
        if status is not None:
            body = json.dumps(body).encode() if isinstance(body, dict | list) else body
            with suppress(OSError):
                self.send_response(status)
                for header in headers:
                    self.send_header(*header)
                self.end_headers()
                self.wfile.writelines([body] if isinstance(body, bytes) else body)

    def log_message(self, *message):
        pass
