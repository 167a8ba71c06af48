import asyncio
import json
import shutil
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import demur
from tests.support.chat_server import Reply, completion, says
from tests.support.server import Server, wait_for

SURE, UNSURE = {"left": [9, 0, 0]}, {"left": [0.25, 0, 0]}
SAYS_B = {"label": "b", "error": None}
KEY = "sk-0123456789"


def fallbacks(response):
    assert response.status_code == 200, response.text
    return [prediction["fallback"] for prediction in response.json()["predictions"]]


def failed(error):
    return {"label": None, "error": error}


@pytest.fixture(scope="module")
def server(teacher, votes_model, tmp_path_factory):
    settings = {"key_env": "LLM_KEY", "concurrency": 2, "timeout_seconds": 60}
    config = teacher.write_config(tmp_path_factory.mktemp("config") / "llm.toml", **settings)
    env = {"LLM_KEY": KEY, "DEMUR_MAX_QUEUE": "6", "DEMUR_ACCESS_LOG": "true"}
    with Server(votes_model, "--fallback", config, env=env) as server:
        yield server


def test_only_declined_rows_are_passed_on_and_the_models_answer_stays(server, chat):
    before = server.metric("demur_fallback_tokens_total", direction="input")
    response = server.predict(SURE, UNSURE | {"_id": "private"})
    assert fallbacks(response) == [None, SAYS_B]
    assert [(row["label"], row["abstain"]) for row in response.json()["predictions"]] == [
        ("a", False),
        ("a", True),
    ]
    [call] = chat.calls
    cells = {"left_0": 0.25, "left_1": 0, "left_2": 0, "right_0": None, "right_1": None, "right_2": None}
    assert json.loads(call.row) == cells

    flat = {"rows": [cells | {"email": "private"}]}
    assert fallbacks(server.http.post("/predict", json=flat)) == [SAYS_B]
    assert chat.calls[1].row == call.row
    assert fallbacks(server.http.post("/predict", json=flat | {"fallback": False})) == [None]
    assert len(chat.calls) == 2
    assert server.metric("demur_fallback_tokens_total", direction="input") == before + 60
    assert server.http.get("/model").json()["fallback"] == {
        "kind": "openai",
        "model": "teacher",
        "labels": False,
    }


def test_each_row_gets_its_own_answer(server, chat):
    def reply(call):
        number = round(json.loads(call.row)["left_0"] * 100)
        time.sleep(0.01 * (number % 2))
        return says("abc"[number % 3])

    chat.reply = reply
    answers = fallbacks(server.predict(*({"left": [number / 100, 0, 0]} for number in range(12))))
    assert "".join(answer["label"] for answer in answers) == "abc" * 4


def test_both_clients_show_it(server, chat):
    async def ask_twice():
        async with demur.AsyncClient(server.url) as client:
            return await client.predict([SURE, UNSURE]), await client.predict([UNSURE], fallback=False)

    with demur.Client(server.url) as client:
        plain = client.predict([SURE, UNSURE]), client.predict([UNSURE], fallback=False)
    for asked, skipped in (plain, asyncio.run(ask_twice())):
        assert asked.predictions[1].fallback.label == "b"
        assert asked.to_polars()["fallback"].to_list() == [None, "b"]
        assert [line.split()[-1] for line in str(asked).splitlines()[1::2]] == ["fallback", "b"]
        assert skipped.predictions[0].fallback is None and "fallback" not in skipped.to_polars().columns


def test_the_inference_protocol_has_it_as_a_parameter(server, chat):
    request = {"inputs": [{"name": "left", "shape": [2, 3], "datatype": "FP32", "data": [9, 0, 0, 0, 0, 0]}]}
    for parameters, expected in (({}, [None, SAYS_B]), ({"fallback": False}, [None, None])):
        answer = server.http.post("/v2/models/votes/infer", json=request | {"parameters": parameters}).json()
        assert json.loads(answer["parameters"]["fallback"]) == expected


def test_failures_are_counted_and_logged_without_the_key_or_the_reply(server, chat):
    shown = []
    for reply, error in (
        (Reply({"error": f"Bad key {KEY}"}, 401), "unavailable"),
        (completion(KEY), "invalid"),
    ):
        chat.reply = lambda call, reply=reply: reply
        response = server.predict(UNSURE, UNSURE)
        assert fallbacks(response) == [failed(error)] * 2
        assert server.metric("demur_fallback_calls_total", outcome=error) == 2
        assert server.metric("demur_fallback_rows_total", outcome=error) == 2
        shown.append(response.text)
    assert chat.calls[0].headers["authorization"] == f"Bearer {KEY}"
    assert server.log.count("it gave status 401; check the key") == 1
    shown += [server.log, *(server.http.get(path).text for path in ("/metrics", "/model", "/models"))]
    assert KEY not in "".join(shown)


def test_a_hanging_fallback_leaves_room_for_the_rows_that_the_model_answers(server, chat):
    chat.reply = chat.hang
    with ThreadPoolExecutor(3) as pool:
        waiting = [pool.submit(server.predict, UNSURE) for _ in range(3)]
        wait_for(lambda: len(chat.calls) == 2 and server.metric("demur_requests_in_progress") == 3)
        for _ in range(10):
            assert fallbacks(server.predict(SURE, UNSURE)) == [None, failed("over_limit")]
        chat.released.set()
        assert [fallbacks(each.result()) for each in waiting] == [[SAYS_B]] * 3


def test_a_long_request_lets_a_short_one_pass(server, chat):
    chat.reply = lambda call: chat.hang(seconds=0.05)
    with ThreadPoolExecutor(1) as pool:
        long = pool.submit(server.predict, *[UNSURE] * 100)
        wait_for(lambda: chat.calls)
        assert fallbacks(server.predict({"left": [0.5, 0, 0]})) == [SAYS_B]
        assert not long.done()
        chat.released.set()
        assert fallbacks(long.result()) == [SAYS_B] * 100


def test_the_limits_hold_across_workers_and_the_deadline_is_kept(chat, votes_model, tmp_path):
    config = chat.write_config(
        tmp_path / "llm.toml", concurrency=3, max_calls_per_minute=40, timeout_seconds=60
    )
    env = {"DEMUR_FALLBACK": str(config), "DEMUR_DEADLINE_SECONDS": "5", "DEMUR_LOG_FORMAT": "json"}
    with Server(votes_model, "--workers", "2", env=env) as server, ThreadPoolExecutor(12) as pool:

        def ask(rows):
            return fallbacks(server.predict(*[UNSURE] * rows, headers={"connection": "close"}))

        def workers():
            return {json.loads(line)["pid"] for line in server.log.splitlines() if '"/predict"' in line}

        chat.reply = chat.hang
        assert ask(1000) == [failed("timeout")] * 1000
        chat.reset(lambda call: chat.hang(seconds=0.03))
        wait_for(lambda: not chat.at_once)

        answers = [answer for some in pool.map(ask, [4] * 24) for answer in some]
        wait_for(lambda: answers.extend(ask(1)) or len(workers()) == 2)
        assert answers.count(SAYS_B) == len(chat.calls) == 37
        assert answers.count(failed("over_limit")) == len(answers) - 37
        assert chat.most_at_once == 3
        assert server.metric("demur_fallback_calls_total") == 40


def test_a_folder_follows_each_models_file_which_may_name_another_demur(server, chat, votes_model, tmp_path):
    for name in ("plain", "small"):
        shutil.copy(votes_model, tmp_path / f"{name}.onnx")
    with Server(tmp_path) as folder:

        def ask(name):
            response = folder.http.post(f"/models/{name}/predict", json={"instances": [UNSURE]})
            return response.json()["predictions"][0].get("fallback", "none")

        assert ask("small") == "none"
        config = chat.write_config(tmp_path / "small.fallback.toml", max_calls_per_minute=1)
        wait_for(lambda: ask("small") == SAYS_B)
        assert ask("plain") == "none"

        chat.write_config(config, max_calls_per_minute=1, instructions="Anew.")
        wait_for(lambda: folder.log.count("small passes its declined rows") == 2)
        config.write_text("kind = ")
        wait_for(lambda: "The fallback of small stays as it was" in folder.log)
        assert ask("small") == failed("over_limit")

        chat.write_config(config, kind="demur", url=server.url, model="votes")
        wait_for(lambda: ask("small") == failed("declined"))
        assert len(chat.calls) == 1  # the other Demur didn't ask its own fallback

        chat.reply = lambda call: Reply({"predictions": [{"label": "c", "abstain": False}]})
        chat.write_config(config, kind="demur", model=None)
        wait_for(lambda: ask("small") == {"label": "c", "error": None})
        assert (chat.calls[-1].path, chat.calls[-1].body["rows"][0]["left_0"]) == ("/v1/predict", 0.25)

        config.unlink()
        wait_for(lambda: ask("small") == "none")


def test_a_wrong_file_stops_the_start(votes_model, tmp_path):
    with pytest.raises(demur.SettingsError, match=r"absent\.toml can't be read"):
        demur.create_app(votes_model, fallback=tmp_path / "absent.toml")
    with pytest.raises(demur.SettingsError, match=r"NAME\.fallback\.toml"):
        demur.create_app(votes_model.parent, fallback=tmp_path / "absent.toml")
