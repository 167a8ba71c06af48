import logging
import socket
import threading
import warnings
from contextlib import contextmanager

import httpx
import pytest
import uvicorn
from fastapi import FastAPI, Response
from opentelemetry.instrumentation.asgi import OpenTelemetryMiddleware
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import demur
from tests.service.votes import assert_answers, vote, write_model
from tests.support.server import PATIENCE, wait_for

BODY = {"instances": [vote(3)]}


@contextmanager
def stock_uvicorn(app):
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, ws="none"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            with httpx.Client(base_url=url, timeout=PATIENCE, trust_env=False) as http:
                yield http
        finally:
            server.should_exit = True
            thread.join()


def mounted(app):
    team = FastAPI()
    team.mount("/ml/demur", app)
    return team


def test_its_own_middleware_covers_predictions_and_settings_apply(model_path):
    app = demur.create_app(model_path, max_instances=1)

    @app.middleware("http")
    async def members_only(request, call_next):
        return await call_next(request) if "x-member" in request.headers else Response(status_code=403)

    with stock_uvicorn(app) as http:
        assert http.post("/predict", json=BODY).status_code == 403
        http.headers["x-member"] = "yes"
        assert_answers(http.post("/predict", json=BODY), 3)
        assert http.post("/predict", json={"instances": [{}, {}]}).status_code == 413


def test_it_leaves_logging_alone_and_a_files_name_starts_no_line(tmp_path, caplog):
    def state():
        own = logging.getLogger("demur")
        return logging.root.level, logging.root.handlers[:], own.level, own.handlers[:], warnings.showwarning

    caplog.set_level(logging.INFO)
    before = state()
    demur.create_app(write_model(tmp_path / "a\nERROR b.onnx"), store=tmp_path / "c\r.db")
    assert state() == before
    assert "Loaded a\\nERROR b " in caplog.text
    assert all(message.isprintable() for message in caplog.messages)


def test_a_wrong_setting_is_named(model_path):
    with pytest.raises(demur.SettingsError, match="max_que is no setting"):
        demur.create_app(model_path, max_que=1)


def test_mounted_under_a_prefix_it_predicts_stores_counts_and_reloads(model_path, tmp_path):
    with stock_uvicorn(mounted(demur.create_app(model_path, store=tmp_path / "store.db"))) as http:
        for path in ("predict", "models/votes/predict"):
            [prediction] = http.post(f"/ml/demur/{path}", json=BODY).json()["predictions"]
            assert http.get(f"/ml/demur/predictions/{prediction['prediction_id']}").status_code == 200
        assert "error" in http.post("/ml/demur/v2/models/votes/infer", json={}).json()
        assert "error" in http.get("/ml/demur/v2/models/typo").json()
        assert http.get("/ml/demur/openapi.json").json()["servers"] == [{"url": "/ml/demur"}]
        assert 'route="/predict",status="200"} 2.0' in http.get("/ml/demur/metrics").text
        write_model(model_path, ["x", "y", "z"])
        wait_for(lambda: http.get("/ml/demur/model").json()["classes"] == ["x", "y", "z"])


def test_opentelemetry_spans_cover_predictions(model_path):
    spans, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(spans))
    app = demur.create_app(model_path)
    app.add_middleware(OpenTelemetryMiddleware, tracer_provider=provider)
    with stock_uvicorn(app) as http:
        assert_answers(
            http.post("/predict", json=BODY, headers={"traceparent": f"00-{7:032x}-{1:016x}-01"}), 3
        )
    found = {span.name: span for span in spans.get_finished_spans()}
    whole, sent = found["POST /predict"], found["POST /predict http send"]
    assert (whole.context.trace_id, whole.attributes["http.status_code"]) == (7, 200)
    assert whole.start_time < sent.start_time < whole.end_time
