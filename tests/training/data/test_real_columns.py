"""Columns as real tables have them: codes for gaps, heavy tails and dates."""

import numpy as np
import polars as pl
import pytest

import demur
from demur_training.data.columns.learning import learn_columns
from demur_training.fit.dates import add_dates
from demur_training.reporter import Reporter
from tests.support.tables import Read, read

QUICK = {"least_steps": 1, "most_steps": 100, "binned_hidden": 0, "boosting_rounds": 40}


def accuracy(model, table):
    return (model.predict(table).to_polars()["label"] == table["y"]).mean()


@pytest.mark.parametrize(
    ("cells", "sentinel"),
    [
        ([1.5, 2, -999, 3], -999),
        ([-5, 20, -9999.9, 3], -9999.9),
        ([0, 5000, -99, 3], -99),
        ([1, 2, 9999, 9999, 3], 9999),
        ([1, 2, 9999, 3], None),
        ([10, 450, 999, 999, 799], None),
        ([-900, 800, -999, 3], None),
        ([0, 0, 999, 999], None),
    ],
)
def test_a_customary_code_far_from_the_other_values_is_a_gap(column, cells, sentinel):
    found = read(column(*cells))
    assert found.columns["x"].sentinel == sentinel
    assert (f"'x' holds {sentinel}, far from" in found.said) == (sentinel is not None)
    assert found.columns["x"].mean == pytest.approx(np.mean([cell for cell in cells if cell != sentinel]))


def test_only_the_fitting_rows_show_a_sentinel(column):
    dataset = learn_columns(read(column(1, 2, 3, -999)).dataset, np.arange(3))
    assert dataset.views[0].columns[0].sentinel is None


def test_a_sentinel_costs_no_accuracy_and_is_answered_as_a_gap(tmp_path):
    random = np.random.default_rng(0)
    cells = random.normal(size=(900, 4))
    labels = pl.Series("y", np.where(cells[:, :3].sum(1) > 0, "a", "b"))
    holes = random.random(cells.shape) < 0.02
    coded, emptied = (
        pl.from_numpy(np.where(holes, gap, cells)).with_columns(labels) for gap in (-999, np.nan)
    )
    model = demur.train(coded[:500], label="y", output=tmp_path / "m.onnx", quiet=True, config=QUICK).model
    assert accuracy(model, coded[500:]) > 0.92
    assert model.predict(coded[500:]) == model.predict(emptied[500:])


def test_a_heavy_tail_hides_no_threshold(tmp_path):
    random = np.random.default_rng(0)
    size = random.lognormal(0, 3, 900)
    table = pl.DataFrame({"size": size, "noise": random.normal(size=900), "y": np.where(size > 1, "a", "b")})
    model = demur.train(table[:500], label="y", output=tmp_path / "m.onnx", quiet=True, config=QUICK).model
    assert accuracy(model, table[500:]) >= 0.97


def dated(chance, days=90, rows=800, seed=0):
    """`chance` gives each row's probability of the class `a`, from its time."""
    random = np.random.default_rng(seed)
    minutes = random.integers(days * 1440, size=rows).astype("timedelta64[m]")
    at = pl.Series("at", (np.datetime64("2023-01-01") + minutes).astype("datetime64[ms]"))
    labels = np.where(random.random(rows) < chance(at.dt).to_numpy(), "a", "b")
    return pl.DataFrame({"x": random.normal(size=rows), "at": at, "y": labels})


def with_dates(table, fitting=None, **selection):
    dataset, reporter = read(table, **selection).dataset, Reporter()
    with reporter.console.capture() as captured:
        dataset = add_dates(dataset, np.arange(len(table)) if fitting is None else fitting, reporter)
    return Read(dataset, captured.get())


def at_night(at):
    return 0.05 + 0.9 * (at.hour() < 8)


@pytest.mark.parametrize(
    ("chance", "days", "parts"),
    [
        (at_night, 90, ("hour",)),
        (lambda at: 0.1 + 0.8 * ((at.weekday() > 5) | (at.hour() < 8)), 90, ("weekday", "hour")),
        (lambda at: 0.1 + 0.8 * (at.month() > 8), 1100, ("month",)),
        (lambda at: at.ordinal_day() / 300, 300, ()),
        (lambda at: 0.5 + 0 * at.hour(), 1100, ()),
    ],
    ids=["night", "off hours", "season", "drift", "nothing"],
)
def test_a_date_gives_the_parts_that_help(chance, days, parts):
    found = with_dates(dated(chance, days))
    assert (found.columns["at"].date_parts if "at" in found.columns else ()) == parts
    assert (f"gives its {' and '.join(parts)}," if parts else "is left out") in found.said


def test_rows_that_are_not_fitted_have_no_say_on_a_date():
    table = pl.concat([dated(lambda at: 0.5 + 0 * at.hour(), rows=200), dated(at_night)])
    assert "at" in with_dates(table).columns
    assert "at" not in with_dates(table, np.arange(200)).columns


@pytest.mark.parametrize("written", ["%Y-%m-%dT%H:%M:%S", "%d.%m.%Y %H:%M", "%m/%d/%y %I:%M %p"])
def test_a_date_reads_alike_however_it_is_written(written):
    table = dated(at_night, rows=200)
    texts = table.with_columns(pl.col("at").dt.strftime(written))
    named = read(texts, views={"a": ["at"]})
    assert named["at"] == read(table, views={"a": ["at"]})["at"] == named.again(texts)["at"]
    assert with_dates(texts, views_by_prefix=True).views == {"x": ["x"], "at": ["at"]}


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (["03/04/2024", "05/04/2024"], "may come first"),
        (["2024-03-01", "2024-03-02", "soon"], "'soon' is no date"),
    ],
)
def test_dates_that_cannot_be_read_are_left_out_with_the_cause(cells, cause):
    found = read(pl.DataFrame({"at": cells * 2, "x": range(2 * len(cells)), "y": ["a", "b"] * len(cells)}))
    assert cause in found.said
    assert not found.dataset.dates


def test_a_model_answers_by_the_hour(tmp_path):
    model = demur.train(
        dated(at_night), label="y", output=tmp_path / "m.onnx", quiet=True, config=QUICK
    ).model
    rows = [{"x": 0, "at": "2031-07-04T03:10"}, {"x": 0, "at": "2031-07-04 15:10:00"}]
    assert [answer.label for answer in model.predict(pl.DataFrame(rows)).predictions] == ["a", "b"]
