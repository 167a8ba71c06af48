"""`export` and `feedback`, and the commands that read what `export` writes."""

import csv
import json
import re
from datetime import UTC, datetime

import polars as pl
import pytest
from hypothesis import example, given, settings, strategies as st

import demur
from demur_model.views import Column, TableView
from demur_service.store.erasure import expire
from demur_service.store.export.files import write_rows
from demur_service.store.identifiers import DAY, to_moment
from demur_service.store.inputs import OTHER_COLUMNS
from demur_service.store.matching import Feedback
from demur_service.store.versions import VersionKey
from demur_training.data.column_names import tidy
from demur_training.data.exports import OWN_COLUMNS
from demur_training.data.formats import open_table
from demur_training.data.loading import load_labelled
from demur_training.reporter import Reporter
from tests.store.filling import answer, manifest
from tests.support.commands import run_demur
from tests.support.media import part_instances, write_parts
from tests.support.programs import ROOT
from tests.support.pumps import pump_table
from tests.support.server import Server

FIXTURES = ROOT / "tests" / "fixtures" / "format-1"
FORMATS = ["parquet", "csv", "jsonl"]


def read_as(model, data):
    dataset = load_labelled(data, model, reporter=Reporter(quiet=True))
    tensors = dataset.tensors(pl.int_range(len(dataset), eager=True).to_numpy())
    return {name: tensor.tobytes() for name, tensor in tensors.items()}, dataset.labels.tolist()


@pytest.fixture(scope="module")
def pumps(new_location, tmp_path_factory):
    """Rows that a real server answered, and that `demur feedback` labelled."""
    folder, location, rows = tmp_path_factory.mktemp("pumps"), new_location(), pump_table(400, seed=5)
    with (
        Server(FIXTURES / "robust.onnx", "--store", location, env={"DEMUR_AUDIT_SHARE": "1"}) as server,
        demur.Client(server.url) as client,
    ):
        client.predict(rows.with_row_index("_id"))
        rows.with_row_index("run").write_csv(folder / "lab.csv", separator=";")
        done = run_demur(
            "feedback", folder / "lab.csv", "--store", location, "--id", "run", "--label", "state"
        )
        assert done.stdout == "Labels accepted: 400. Predictions changed by them: 400.\n", done.stderr
    return location, rows


@pytest.mark.parametrize("suffix", FORMATS)
def test_an_export_reads_as_the_rows_that_were_sent(pumps, tmp_path, suffix):
    (location, rows), model = pumps, demur.load(FIXTURES / "robust.onnx").manifest
    written = demur.export(location, output=tmp_path / f"rows.{suffix}")
    assert (written.rows, written.labelled, written.random_sample, written.notes) == (400, 400, 400, ())
    assert read_as(model, written.path) == read_as(model, rows)


def test_the_other_commands_take_an_export_as_it_is(pumps, tmp_path):
    location, rows = pumps
    if "://" in location:
        location = location.replace("postgresql://", "postgres://")
    assert (
        "Wrote 400 rows"
        in run_demur("export", "--store", location, "--labelled", "-o", tmp_path / "rows.csv").stdout
    )
    model = FIXTURES / "robust.onnx"
    certified = demur.calibrate(
        model, tmp_path / "rows.csv", max_error=0.2, output=tmp_path / "out.onnx", quiet=True
    )
    assert certified.guarantees[0].rows == len(rows)


@pytest.mark.parametrize("suffix", FORMATS)
def test_images_and_texts_come_back_whole(sqlite_store, tmp_path, suffix):
    table, model = write_parts(tmp_path / "parts", rows=6), demur.load(FIXTURES / "media.onnx").manifest
    instances = part_instances(table)
    ids = sqlite_store.add([answer()] * 6, model=model, instance=instances.__getitem__)
    sqlite_store.label(ids, pl.read_csv(table)["grade"].to_list())
    written = demur.export(sqlite_store.location, output=tmp_path / f"rows.{suffix}")
    assert read_as(model, written.path) == read_as(model, table)


def test_only_rows_that_nobody_picked_are_marked_as_the_random_sample(sqlite_store, tmp_path):
    declined = sqlite_store.add([answer(abstain=True)] * 30, audit=0)
    audits = sqlite_store.add([answer()] * 1000)
    sqlite_store.label(declined + audits[19::20], "b")
    assert "50 labelled audit rows aren't in the random sample" in str(
        demur.export(sqlite_store.location, output=tmp_path / "a.csv")
    )

    sqlite_store.label(sqlite_store.claim(400), "a")
    rows = pl.read_parquet(
        demur.export(sqlite_store.location, labelled=True, output=tmp_path / "b.parquet").path
    )
    sample = rows.filter("_random_sample")
    assert (len(rows), sample["_abstain"].any()) == (480, False)
    assert 0.02 < (sample["state"] == "b").mean() < 0.08 < (rows.filter("_audit")["state"] == "b").mean()


def sample_of(store, output, **wanted):
    return pl.read_parquet(demur.export(store.location, output=output, **wanted).path).filter(
        "_random_sample"
    )


def test_the_rows_of_the_sample_that_lack_a_label_come_too_whatever_the_filter(sqlite_store, tmp_path):
    sqlite_store.add([answer(abstain=True)] * 10, audit=0)
    ids = sqlite_store.add([answer()] * 2500)
    unsure, skipped = ids[-30:], ids[:-30:100]
    sqlite_store.label(sorted(set(ids) - {*unsure, *skipped}), "a")
    sqlite_store.say(*(Feedback(name, None, "cant_tell") for name in unsure))
    written = demur.export(sqlite_store.location, labelled=True, output=tmp_path / "rows.parquet")
    rows = pl.read_parquet(written.path)
    assert (rows["_prediction_id"].to_list(), rows["_random_sample"].all()) == (ids, True)
    assert rows.filter(pl.col("state").is_null())["_prediction_id"].to_list() == skipped + unsure
    assert (written.random_sample, "also has 55 rows without a label" in str(written)) == (2445, True)


def test_a_period_is_a_random_sample_only_by_its_own_labels(sqlite_store, tmp_path):
    output, monday = tmp_path / "rows.parquet", datetime(2025, 3, 3, tzinfo=UTC)
    first, easy_half, last = (
        sqlite_store.add([answer()] * rows, at=to_moment(monday) + day * DAY)
        for day, rows in enumerate([2000, 200, 1000])
    )
    sqlite_store.label(first + easy_half[::2] + last, "a")
    assert len(sample_of(sqlite_store, output, labelled=True)) == 3200
    assert sample_of(sqlite_store, output, labelled=True, since="2025-03-04", until="2025-03-05").is_empty()

    expire(sqlite_store, to_moment(monday) + 2 * DAY)
    assert sample_of(sqlite_store, output)["_prediction_id"].to_list() == last


def test_versions_with_other_columns_share_a_file(sqlite_store, tmp_path):
    columns = [
        Column(name="left_0", kind="category", categories=["-5 to 0"]),
        Column(name="on", kind="boolean"),
    ]
    newer = manifest(views=[TableView(name="left", columns=columns)], group="machine")
    sqlite_store.add([answer()])
    cells = [{"left": ["-5 to 0", "yes"], OTHER_COLUMNS: {"machine": 7}}, {"left": ["=1+1", None]}]
    ids = sqlite_store.add(
        [answer(given="@id")] * 2, key=VersionKey("pump", "v2"), model=newer, instance=cells.__getitem__
    )
    written = demur.export(sqlite_store.location, output=tmp_path / "rows.csv")
    with written.path.open() as file:
        header, *rows = csv.reader(file)
    assert header[:7] == ["left_0", "on", "left_1", "left_2", "machine", "state", "_prediction_id"]
    assert all(name.startswith("_") for name in header[6:])
    assert [row[:4] for row in rows] == [
        ["0.0", "", "0.0", "0.5"],
        ["'-5 to 0", "true", "", ""],
        ["'=1+1", "", "", ""],
    ]
    assert [row[4] for row in rows[1:]] == ["7", ids[1]]
    assert rows[1][7] == "'@id"
    assert "sent without 'machine', so each counts as a group of its own" in str(written)


AWKWARD = st.text("'=+-@\t\r\n\"\\,; \0\x1c\xa0\u2028é1q", max_size=5)


@given(
    st.lists(
        AWKWARD.filter(lambda name: "\0" not in name).map(tidy).filter(bool),
        min_size=1,
        max_size=3,
        unique=True,
    ),
    st.lists(AWKWARD, min_size=3, max_size=12),
)
@example(["+12V"], ["'=q", "=q", "a\0b", "'-5", "-5", " =q"])
@settings(max_examples=200)
def test_any_names_and_texts_come_back_from_csv(tmp_path_factory, names, texts):
    path, types = (
        tmp_path_factory.getbasetemp() / "awkward.csv",
        dict.fromkeys([*names, *OWN_COLUMNS], "text"),
    )
    rows = [dict.fromkeys(types, text) | {"_random_sample": True} for text in texts]
    write_rows([rows], types, path)
    table = open_table(path, names, "utf-8")
    assert table.columns == tuple(types)
    sent = [text.replace("\0", "\ufffd").strip() for text in texts]
    for cells in table.whole([*names, "_id"]).frame:
        assert [cell.strip() for cell in cells] == sent
    with path.open(newline="", encoding="utf-8") as file:
        risky = [cell for row in csv.reader(file) for cell in row if cell.lstrip().startswith(tuple("=+-@"))]
    assert all(re.fullmatch(r"[+-][\d,]+", cell.strip()) for cell in risky)


def test_choosing_rows(sqlite_store, tmp_path):
    location, output, monday = (
        sqlite_store.location,
        tmp_path / "rows.jsonl",
        to_moment(datetime(2025, 3, 3, tzinfo=UTC)),
    )
    days = ((0, "all"), (1, "all"), (1, "none"), (2, "all"))
    ids = [sqlite_store.add([answer()], at=monday + day * DAY, kept=kept)[0] for day, kept in days]
    sqlite_store.add([answer()], key=VersionKey("fan", "v1"))
    written = demur.export(
        location, model="pump", since="2025-03-04", until="2025-03-05T01:00+01:00", output=output
    )
    assert json.loads(output.read_text())["_prediction_id"] == ids[1]
    assert "Left out 1 rows whose inputs weren't stored" in str(written)
    for options, cause in [
        ({}, "'fan', 'pump'; choose one with --model"),
        ({"model": "pmup"}, "no model 'pmup'"),
        ({"model": "pump", "since": "03/04/2025"}, "--since must be a time such as"),
        ({"model": "pump", "output": tmp_path / "rows.xlsx"}, "must end in .parquet"),
    ]:
        with pytest.raises(demur.SettingsError, match=cause):
            demur.export(location, **{"output": output} | options)
    assert json.loads(output.read_text())["_prediction_id"] == ids[1]


def test_a_file_of_labels_is_checked_whole_before_any_is_kept(sqlite_store, tmp_path, capsys):
    ids = sqlite_store.add(
        [answer(given=number) for number in range(1500)], model=manifest(classes=("a", "NA"))
    )
    lines = [
        "case,truth",
        *(f"{number},a" for number in range(3, 1500)),
        f"{ids[0]},NA",
        "1,n/a",
        "2,Rust",
        "gone,a",
    ]
    (labels := tmp_path / "labels.csv").write_text("\n".join(lines))
    options = {"store": sqlite_store.location, "id": "case", "label": "truth"}
    with pytest.raises(demur.FeedbackError, match=r"labels.csv, row 1502: no stored .* --skip-unknown"):
        demur.feedback(labels, **options)
    assert sqlite_store.ids(labelled=True) == []

    assert [demur.feedback(labels, skip_unknown=True, **options).changed for _ in range(2)] == [1499, 0]
    assert [each["truth"] and each["truth"]["label"] for each in sqlite_store.records(ids[:3])] == [
        "NA",
        None,
        "Rust",
    ]
    notes = capsys.readouterr().err
    assert all(
        words in notes for words in ("1 row with no label", "1 row with an unknown id", "no class 'Rust'")
    )


def test_forget_takes_several_ids_after_one_flag(sqlite_store):
    ids = sqlite_store.add([answer(given=number) for number in range(4)])
    done = run_demur("forget", "--store", sqlite_store.location, "--id", ids[0], "1", "--id", "2")
    assert (done.stdout, sqlite_store.ids()) == ("Erased 3 predictions.\n", ids[3:])
