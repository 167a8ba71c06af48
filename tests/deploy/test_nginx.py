import re
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import httpx

from demur_service.settings import Settings
from tests.deploy.tools import DEPLOY, running
from tests.support.programs import require_program
from tests.support.server import Server, free_port, wait_for
from tests.support.voting_model import voting_model

SITE = (DEPLOY / "nginx" / "demur.conf").read_text()
CLIENTS = 4
# One process, whose files all stay in its folder, so that any user can run it.
MAIN = """
daemon off; master_process off; pid nginx.pid; events {}
http {
    access_log off; include demur.conf;
    client_body_temp_path a; proxy_temp_path b; fastcgi_temp_path c; uwsgi_temp_path d; scgi_temp_path e;
}
"""


def is_ready(url):
    with suppress(httpx.TransportError):
        return httpx.get(f"{url}/readyz", trust_env=False).is_success


def keep_asking(url, finished):
    """How often each outcome came: a status, and whether the answer was to this request."""
    outcomes = Counter()
    with httpx.Client(base_url=url, timeout=60, trust_env=False) as client:
        while not finished.wait(0.002):
            number = outcomes.total()
            answer = client.post("/predict", json={"instances": [{"_id": number, "left": [9, 0, 0]}]})
            outcomes[
                answer.status_code, answer.is_success and answer.json()["predictions"][0]["_id"] == number
            ] += 1
    return outcomes


def test_no_request_is_lost_while_each_process_restarts_in_turn(tmp_path):
    require_program("nginx")
    model = tmp_path / "votes.onnx"
    model.write_bytes(voting_model())
    ports = {shipped: free_port() for shipped in ("8000", "8001", "8002")}
    (tmp_path / "demur.conf").write_text(re.sub(r"800[012]", lambda found: str(ports[found[0]]), SITE))
    (tmp_path / "nginx.conf").write_text(MAIN)
    url = f"http://127.0.0.1:{ports.pop('8000')}"
    finished = threading.Event()

    def wait_until_busy(server):
        wait_for(lambda: server.metric("demur_predictions_total") >= 50)

    with ExitStack() as stack:
        servers = [stack.enter_context(Server(model, port=port)) for port in ports.values()]
        options = ("-p", tmp_path, "-c", "nginx.conf", "-e", "stderr")
        stack.enter_context(running("nginx", *options, folder=tmp_path))
        wait_for(lambda: is_ready(url))
        pool = stack.enter_context(ThreadPoolExecutor(CLIENTS))
        stack.callback(finished.set)
        clients = [pool.submit(keep_asking, url, finished) for _ in range(CLIENTS)]
        for server in servers:
            wait_until_busy(server)
            assert server.stop() == 0
            successor = stack.enter_context(Server(model, port=server.port))
        wait_until_busy(successor)
        assert httpx.get(f"{url}/metrics", trust_env=False).status_code == 404
        finished.set()
        assert set(sum((client.result() for client in clients), Counter())) == {(200, True)}


def test_nginx_admits_the_bodies_that_demur_does():
    mebibytes = int(re.search(r"client_max_body_size (\d+)m;", SITE)[1])
    assert mebibytes * 2**20 == Settings.model_fields["max_body_bytes"].default
