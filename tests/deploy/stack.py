"""The Compose stack's Prometheus and Alertmanager on loopback, with a receiver for their alerts."""

import json
import re
import threading
from contextlib import ExitStack, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, HTTPServer

import httpx
import yaml

from tests.deploy.tools import DEPLOY, read_yaml, running
from tests.support.server import free_port

SPEED_UP = 20
_SECONDS = {"s": 1, "m": 60, "h": 3600}


def hastened(text):
    """The same configuration with every window, delay and interval shorter by one factor."""
    return re.sub(
        r"(?<=[\[ ])(\d+)([smh])(?=\]|$)",
        lambda found: f"{int(found[1]) * _SECONDS[found[2]] * 1000 // SPEED_UP}ms",
        text,
        flags=re.MULTILINE,
    )


@contextmanager
def receiver():
    """Yields a webhook's address, and the list to which it adds each alert."""
    alerts = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            alerts.extend(json.loads(self.rfile.read(int(self.headers["Content-Length"])))["alerts"])
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", alerts
        finally:
            server.shutdown()


class Stack(ExitStack):
    def __init__(self, demur_port, folder):
        super().__init__()
        prometheus, alertmanager = (f"127.0.0.1:{free_port()}" for _ in range(2))
        with ExitStack() as started:
            webhook, self.alerts = started.enter_context(receiver())
            routing = read_yaml(DEPLOY / "alertmanager" / "alertmanager.yml")
            routing["receivers"][0]["webhook_configs"] = [{"url": webhook}]
            scraping = (DEPLOY / "prometheus" / "prometheus.yml").read_text()
            scraping = scraping.replace("demur:8000", f"127.0.0.1:{demur_port}")
            files = {
                "alertmanager.yml": yaml.safe_dump(routing),
                "prometheus.yml": scraping.replace("alertmanager:9093", alertmanager),
                "rules.yml": (DEPLOY / "prometheus" / "rules.yml").read_text(),
            }
            for name, text in files.items():
                (folder / name).write_text(hastened(text))
            commands = (
                "prometheus-alertmanager --config.file=alertmanager.yml --storage.path=silences "
                f"--cluster.listen-address= --web.listen-address={alertmanager}",
                "prometheus --config.file=prometheus.yml --storage.tsdb.path=series "
                f"--rules.alert.resend-delay=3s --web.listen-address={prometheus}",
            )
            for command in commands:
                started.enter_context(running(*command.split(), folder=folder))
            self.api = started.enter_context(
                httpx.Client(base_url=f"http://{prometheus}/api/v1", trust_env=False)
            )
            self.push(started.pop_all())

    def query(self, expression):
        """Each series' labels and value, without those that aren't numbers. Empty while Prometheus starts."""
        with suppress(httpx.TransportError):
            answer = self.api.get("/query", params={"query": expression})
            if answer.status_code != httpx.codes.SERVICE_UNAVAILABLE:
                assert answer.is_success, answer.text
                series = answer.json()["data"]["result"]
                return [
                    (each["metric"], float(each["value"][1])) for each in series if each["value"][1] != "NaN"
                ]
        return []
