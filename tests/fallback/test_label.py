import base64
import json
import signal
import subprocess

import polars as pl
import pytest
from PIL import Image

import demur
from demur_service.fallback import batch
from demur_training.data.loading import load_training
from demur_training.data.selection import Selection
from demur_training.reporter import Reporter
from tests.support.chat_server import Reply, completion, says
from tests.support.commands import DEMUR
from tests.support.server import wait_for


@pytest.fixture
def label(chat, tmp_path, monkeypatch):
    monkeypatch.setattr(batch, "_PAUSES", (0, 0))

    def run(data, output="out.csv", settings=(), **options):
        config = chat.write_config(tmp_path / "llm.toml", **dict(settings))
        options = options if "model" in options else {"classes": "a, b"} | options
        return demur.label(data, fallback=config, output=tmp_path / output, **options)

    return run


def messages(count):
    return pl.DataFrame({"text": [f"message {number}" for number in range(count)]})


@pytest.mark.parametrize("suffix", ["csv", "parquet", "jsonl"])
def test_the_file_keeps_its_rows_and_gains_labels_that_train_reads(label, chat, tmp_path, suffix):
    texts = ["a, please", "=b", "a, please", " ", "what?", 'b "now"\nthanks']
    rows = pl.DataFrame({"text": texts, "email": ["private"] * 6, "label": ["truth"] * 6})
    chat.reply = lambda call: says(call.row.lstrip("=")[0])
    written = label(rows, f"out.{suffix}", texts={"message": "text"})
    assert sorted(call.row for call in chat.calls) == sorted(set(texts) - {" "})
    assert written["label"].to_list() == ["a", "b", "a", None, None, "b"]
    assert written["_labelled_by"].to_list() == ["fallback"] * 3 + [None, None, "fallback"]
    assert written.select("text", "email", label="_input_label").equals(rows)
    if suffix == "csv":
        assert "\n'=b," in (tmp_path / "out.csv").read_text()

    selection = Selection(label="label", texts={"message": ("text",)}, drop=("email",))
    dataset = load_training(tmp_path / f"out.{suffix}", selection, reporter=Reporter(quiet=True))
    assert ([view.name for view in dataset.views], dataset.labels.tolist()) == (["message"], [0, 1, 0, 1])


def test_a_table_goes_as_named_cells_without_its_label(label, chat, tmp_path, votes_model):
    names = [f"{view}_{index}" for view in ("left", "right") for index in range(3)]
    (tmp_path / "rows.csv").write_text(";".join([*names, "label", "town"]) + "\n1,5;2;3;;;;a;Ulm\n")
    label(tmp_path / "rows.csv", model=votes_model)
    label(tmp_path / "rows.csv")
    with_model, without = (json.loads(call.row) for call in chat.calls)
    assert with_model == dict(zip(names, [1.5, 2, 3, None, None, None], strict=True))
    assert without.keys() == {*names, "town"}
    assert (tmp_path / "out.csv").read_text().splitlines()[1] == "1,5;2;3;;;;b;Ulm;a;fallback"


def test_images_go_as_they_are_and_their_paths_follow_the_output(label, chat, tmp_path):
    (folder := tmp_path / "in").mkdir()
    Image.new("RGB", (300, 300), "red").save(folder / "red.jpg")
    (folder / "rows.csv").write_text("photo\nred.jpg\nabsent.jpg\n")
    with pytest.raises(demur.DataError, match=r"Row 3.*no such file"):
        label(folder / "rows.csv", images={"image": "photo"})
    assert not chat.calls
    (folder / "rows.csv").write_text("photo\nred.jpg\n")
    assert label(folder / "rows.csv", images={"image": "photo"})["photo"].to_list() == ["in/red.jpg"]
    content = base64.b64encode((folder / "red.jpg").read_bytes()).decode()
    assert chat.calls[0].row[-1]["image_url"]["url"] == f"data:image/jpeg;base64,{content}"


def test_a_second_run_asks_only_where_there_was_no_reply_or_the_question_is_another(label, chat, tmp_path):
    replies = {"message 1": Reply({}, 500), "message 2": completion("Hmm")}
    chat.reply = lambda call: replies.get(call.row, says("a"))
    assert label(messages(4))["label"].to_list() == ["a", None, None, "a"]
    with (tmp_path / "out.csv.journal").open("ab") as journal:
        journal.write(b'["cut sh')

    chat.reset()
    for _ in range(2):
        assert label(messages(5).reverse())["label"].to_list() == ["b", "a", None, "b", "a"]
    assert sorted(call.row for call in chat.calls) == ["message 1", "message 4"]
    assert label(messages(4), settings={"instructions": "Anew."})["label"].to_list() == ["b"] * 4


def test_a_fallback_that_keeps_failing_ends_the_run(label, chat, tmp_path):
    chat.reply = lambda call: Reply({}, 401)
    with pytest.raises(demur.ServiceError, match="status 401; check the key"):
        label(messages(1000), settings={"concurrency": 2})
    assert len(chat.calls) < 200 and not (tmp_path / "out.csv").exists()


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_an_interruption_pays_for_no_row_twice(label, chat, tmp_path, stop):
    messages(40).write_csv(data := tmp_path / "messages.csv")
    chat.reply = lambda call: says("a") if int(call.row.split()[1]) < 10 else chat.hang()
    config = chat.write_config(tmp_path / "llm.toml", concurrency=4, timeout_seconds=60)
    options = ["--fallback", config, "--classes=a,b", "--text=t=text", "-o", tmp_path / "out.csv"]
    with subprocess.Popen([*DEMUR, "label", data, *options], stderr=subprocess.PIPE, text=True) as process:
        wait_for(lambda: len(chat.calls) == 14)
        process.send_signal(stop)
        next(line for line in process.stderr if line.startswith("Stopping"))
        chat.released.set()
        assert process.wait(60) == 130
    assert not (tmp_path / "out.csv").exists()
    assert label(data, texts={"t": "text"})["label"].to_list() == ["a"] * 10 + ["b"] * 30
    assert len(chat.calls) == 40


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"classes": None}, "either --model MODEL or --classes"),
        ({"classes": "a,a"}, "at least two"),
        ({"texts": {"message": "txet"}}, "no column 'txet' for --text"),
        ({"output": "out.xlsx"}, "must end in"),
    ],
)
def test_bad_input_is_refused_before_any_call(label, chat, options, cause):
    with pytest.raises(demur.DemurError, match=cause):
        label(messages(2), **options)
    assert not chat.calls
