"""A row is never cleared because the evidence against it is too strong."""

import numpy as np
import polars as pl
import pytest

import demur

QUICK = {"epochs": 10, "least_steps": 150, "hidden": 32, "joint_hidden": 48, "binned_hidden": 32}
VIEWS = {"heat": ["air", "oil"], "drive": ["speed", "torque"], "tool": ["wear", "runout"]}
USUAL = {"air": 300, "oil": 310, "speed": 1500, "torque": 40, "wear": 100, "runout": 5}


def mill(rows, seed):
    """About 5% faults, each of which shows in one view only."""
    random = np.random.default_rng(seed)
    spreads = dict(zip(USUAL, (2, 2, 100, 10, 40, 1), strict=True))
    cells = {name: random.normal(USUAL[name], spreads[name], rows) for name in USUAL}
    fault = (cells["torque"] > 59) | (cells["wear"] > 182)
    return pl.DataFrame(cells | {"state": np.where(fault, "fault", "healthy")})


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    def train(name, views):
        output = tmp_path_factory.mktemp("mill") / f"{name}.onnx"
        return demur.train(mill(2000, 0), label="state", views=views, config=QUICK, output=output, quiet=True)

    return {"three": train("three", VIEWS).model, "one": train("one", None).model}


def sweep(model, **columns):
    rows = pl.DataFrame(columns).with_columns(**{k: pl.lit(v) for k, v in USUAL.items() if k not in columns})
    return model.predict(rows).predictions


@pytest.mark.parametrize("views", ["three", "one"])
@pytest.mark.parametrize(("column", "start"), [("torque", 64), ("wear", 200)])
def test_a_fault_is_never_cleared_however_plain_it_gets(models, views, column, start):
    [usual] = sweep(models[views], **{column: [USUAL[column]]})
    assert (usual.label, usual.abstain) == ("healthy", False)
    values = np.r_[np.linspace(start, 4 * start, 150), np.geomspace(4 * start, 3e38, 60)]
    answers = sweep(models[views], **{column: values})
    assert [v for v, a in zip(values, answers, strict=True) if a.label == "healthy" and not a.abstain] == []


def test_nor_is_it_cleared_when_two_views_show_it(models):
    growth = np.geomspace(1, 1e6, 100)
    answers = sweep(models["three"], torque=64 * growth, wear=200 * growth)
    assert all(answer.abstain or answer.label == "fault" for answer in answers)


def test_a_view_that_says_nothing_about_faults_may_still_be_ignored(models):
    [answer] = sweep(models["three"], air=[900])
    assert next(iter(answer.sources.values())).trust < 0.01
    assert (answer.label, answer.abstain) == ("healthy", False)


@pytest.mark.parametrize("views", ["three", "one"])
def test_a_row_is_not_cleared_without_the_column_that_would_show_its_fault(models, views):
    rows = pl.DataFrame([USUAL | {"torque": None}, USUAL | {"air": None}])
    blind, harmless = models[views].predict(rows, explain=True).predictions
    assert (blind.abstain, blind.explanation.causes) == (True, ["missing"])
    packer = models[views].packer
    trust, _, completeness, _ = models[views].run(packer.stack(packer.pack_rows(rows.to_dicts())))[
        "belief_factors"
    ][0]
    assert completeness < 0.1 < trust
    assert (harmless.label, harmless.abstain) == ("healthy", False)


def test_the_sources_all_name_another_class_only_on_the_edge_of_a_fault(models):
    """There, signs that are each too weak for their own source add up."""
    rows = mill(2000, 1)
    answers = models["three"].predict(rows).predictions
    outvoted = [not a.abstain and a.label not in {s.label for s in a.sources.values()} for a in answers]
    assert sum(outvoted) < 5
    assert all(
        abs(row["torque"] - 59) < 2 or abs(row["wear"] - 182) < 8 for row in rows.filter(outvoted).to_dicts()
    )


def test_an_unseen_category_abstains_only_in_the_deciding_column(tmp_path):
    random = np.random.default_rng(0)
    site = random.integers(20, size=600)
    table = pl.DataFrame(
        {"site": [f"s{each}" for each in site], "plan": random.choice(["a", "b", "c"], 600)}
        | {f"x{each}": random.normal(size=600) for each in range(8)}
        | {"state": np.where(site < 4, "fault", "healthy")}
    )
    model = demur.train(table, label="state", config=QUICK, output=tmp_path / "m.onnx", quiet=True).model
    rows = table.head(100)
    assert all(answer.abstain for answer in model.predict(rows.with_columns(site=pl.lit("new"))).predictions)
    assert (
        np.mean(
            [answer.abstain for answer in model.predict(rows.with_columns(plan=pl.lit("new"))).predictions]
        )
        < 0.2
    )
