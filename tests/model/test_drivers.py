"""Drivers, on functions whose true effects are known, and on released files."""

import json

import numpy as np
import pytest

import demur
from demur_model.explanations.drivers import FOR_ENCODERS, FOR_TABLES, find_drivers
from demur_model.instances import to_tensors
from demur_model.views import Column, TableView
from tests.support.programs import ROOT
from tests.support.pumps import pump_instances, pump_table

FIXTURES = ROOT / "tests" / "fixtures"


@pytest.fixture(scope="module")
def media():
    return demur.load(FIXTURES / "format-1" / "media.onnx")


def drivers_of(model, view, value, function):
    """By name, and how many rows `function` was given."""
    rows = []

    def probability(inputs):
        rows.extend(inputs[view.name])
        return np.array([function(row) for row in inputs[view.name]], np.float32)

    manifest = model.manifest.model_copy(update={"views": (view,)})
    found = find_drivers(manifest, probability, to_tensors([view], [{view.name: value}]))
    return {driver["column"] or driver["value"]: driver["effect"] for driver in found}, len(rows)


def numbers(count, typical=(0,)):
    return TableView(name="v", columns=[Column(name=f"x{place}", typical=typical) for place in range(count)])


def test_an_additive_model_gives_each_column_its_term_less_the_usual_one(media):
    view = numbers(4, typical=(0, 1, 5))
    found, _ = drivers_of(media, view, [3, 6, 2, 9], lambda x: 0.5 + x @ [0.01, -0.05, 0.03, 0])
    assert list(found.items()) == [("x1", -0.2), ("x0", 0.01)]


def test_two_causes_that_each_suffice_share_the_effect(media):
    found, _ = drivers_of(media, numbers(3), [1, 1, 1], lambda x: max(x[0], x[2]))
    assert found == {"x0": 0.5, "x2": 0.5}


@pytest.mark.parametrize("width", [255, 256, 3000])
def test_the_few_columns_that_count_are_found_among_many_within_the_budget(media, width):
    found, runs = drivers_of(
        media, numbers(width), [1] * width, lambda x: x[[7, 130, 254]] @ [0.2, -0.1, 0.4]
    )
    assert list(found.items()) == [("x254", 0.4), ("x7", 0.2), ("x130", -0.1)]
    assert runs <= FOR_TABLES.runs


@pytest.mark.parametrize("name", ["note", "review"])
def test_a_text_is_explained_by_its_words(media, name):
    view = next(view for view in media.manifest.views if view.name == name)
    bent, fine = map(view.tokenizer.token_to_id, ("bent", "fine"))
    text = "the Bent part looks fine. very bent" if name == "note" else ["the bent part", "looks fine."]
    found, runs = drivers_of(
        media, view, text, lambda row: 0.3 + 0.5 * (bent in row[0]) - 0.2 * (fine in row[0])
    )
    assert list(found.items()) == [("bent", 0.5), ("fine", -0.2)]
    assert runs <= FOR_ENCODERS.runs


def test_a_gap_a_category_and_a_date_are_shown_as_the_model_read_them():
    day = Column(name="day", kind="date", date_parts=["weekday", "hour"])
    line = Column(name="line", kind="category", categories=["A", "B"])
    cells = [(day, "2024-05-13 14:30"), (line, "B"), (line, None)]
    assert [c.shown(np.float32(c.to_cell(value))) for c, value in cells] == ["Monday 14:00", "B", None]


def test_a_row_gets_the_same_drivers_in_any_batch_and_none_from_a_missing_view(pump_model):
    model, rows = demur.load(pump_model), pump_instances(pump_table(3, seed=1))
    rows[2]["audio"] = None
    *_, among, empty = model.predict([*rows, {}], explain=True).predictions
    alone = model.predict(rows[2:], explain=True)
    assert alone.predictions[0].explanation.drivers == among.explanation.drivers
    assert {driver.view for driver in among.explanation.drivers} == {"vibration", "process"}
    assert empty.explanation.drivers == []
    assert alone.to_pandas()["drivers"][0].startswith(f"{among.explanation.drivers[0].column} = ")


@pytest.mark.parametrize("path", ["format-1/media", "format-2/wrapped", "format-2/blend", "format-2/signal"])
def test_every_kind_of_released_model_is_explained(path):
    model = demur.load(FIXTURES / f"{path}.onnx")
    instance = json.loads((FIXTURES / f"{path}.json").read_text())["instances"][0]
    [answer] = model.predict([instance], explain=True).predictions
    assert {driver.view for driver in answer.explanation.drivers} <= {
        view.name for view in model.manifest.views if view.kind in ("table", "text")
    }
    assert answer.explanation.drivers or path.endswith("signal")
