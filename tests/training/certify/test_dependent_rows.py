"""Copies, near copies and runs count for what they are worth, and independent rows for all they are."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks.guarantees import simulation
from demur_model.errors import CertificationError
from demur_training.certify.held_out_rows import set_aside
from demur_training.certify.sample import ways_to_count
from demur_training.certify.targets import Targets
from demur_training.data.dependence import with_dependence
from demur_training.reporter import Reporter
from tests.support.voting_model import dataset_of, honest_votes, joined
from tests.training.evaluate.rows import evaluated

ROWS = honest_votes(900, seed=0)


def random():
    return np.random.default_rng(0)


def table_of(cells, labels=None):
    noisy = cells[:, 0] + random().normal(size=len(cells)) > 0
    return with_dependence(dataset_of({"left": cells}, noisy if labels is None else labels))


def of_rows(rows):
    return table_of(rows.cells, rows.is_fault)


def recurring(count, label, votes=(90.5, 0.25, 0.125)):
    return dataset_of({"left": [votes] * count}, [label] * count)


def mixed(*parts):
    rows = joined(*parts)
    return rows.take(random().permutation(len(rows)))


INDEPENDENT = {
    "one column": random().normal(size=(1000, 1)),
    "two": random().normal(size=(1000, 2)),
    "three": random().normal(size=(1000, 3)),
    "wide": random().normal(size=(500, 300)),
    "heavy tails": random().standard_cauchy(size=(1000, 5)),
    "categories and a number": np.c_[random().integers(6, size=(1000, 3)), random().normal(size=1000)],
    "a rare flag": np.c_[random().normal(size=(1000, 4)), np.random.default_rng(1).random(1000) < 0.03],
    "several blocks": random().normal(size=(5000, 6)),
}


@pytest.mark.parametrize("order", ["as drawn", "by label", "by the deciding column"])
@pytest.mark.parametrize("name", INDEPENDENT)
def test_independent_rows_all_count_however_they_are_sorted(name, order):
    cells = INDEPENDENT[name]
    labels = cells[:, 0] - np.median(cells[:, 0]) + np.random.default_rng(2).normal(size=len(cells)) > 0
    rows = np.argsort({"as drawn": 0 * labels, "by label": labels}.get(order, cells[:, 0]), kind="stable")
    found = table_of(cells[rows], labels[rows])
    assert len(ways_to_count(found)[0]) >= 0.97 * len(cells)
    assert found.order.run_length == 1


def test_tight_classes_of_a_few_rows_are_no_copies():
    labels = np.arange(300) % 30
    cells = 5 * random().normal(size=(30, 40))[labels] + random().normal(size=(300, 40))
    assert len(ways_to_count(table_of(cells, labels))) == 1


@pytest.mark.parametrize(
    ("rows", "columns", "times", "noise"),
    [(400, 20, 3, 0.2), (400, 3, 3, 0.002), (30, 12, 30, 0.1), (1500, 8, 3, 0.01)],
)
def test_near_copies_count_once_and_stay_out_of_the_fit(rows, columns, times, noise):
    source = random().permutation(rows * times) % rows
    cells = random().normal(size=(rows, columns))[source] + np.random.default_rng(1).normal(
        0, noise, (len(source), columns)
    )
    found = table_of(cells, source % 2)
    once, every = ways_to_count(found)
    assert (len(once), len(every)) == (pytest.approx(rows, rel=0.03), rows * times)
    aside = set_aside(found, Targets.of(max_error=0.1), 0, Reporter(quiet=True))
    assert np.isin(source[aside.unseen], source[aside.fitting]).mean() < 0.03


@pytest.mark.parametrize(
    ("rows", "columns", "times", "noise"),
    [(200, 2, 3, 0.01), (300, 3, 2, 0.03), (150, 4, 3, 0.1), (100, 3, 10, 0.03), (30, 6, 30, 0.1)],
)
def test_near_copies_in_few_columns_count_about_once_though_they_leave_no_gap(rows, columns, times, noise):
    source, own = random().permutation(rows * times) % rows, np.random.default_rng(1)
    cells = random().normal(size=(rows, columns))
    labels = cells[:, 0] + own.normal(size=rows) > 0
    found = table_of(cells[source] + own.normal(0, noise, (len(source), columns)), labels[source])
    assert len(ways_to_count(found)[0]) == pytest.approx(rows, rel=0.2)


@pytest.mark.parametrize(("runs", "length"), [(30, 30), (300, 4), (100, 10)])
@pytest.mark.parametrize("clock", [False, True])
def test_runs_are_measured_and_split_whole(runs, length, clock):
    rows = simulation.in_runs(runs, random(), length)
    found = of_rows(rows._replace(cells=np.c_[rows.cells, np.arange(runs * length) * clock]))
    assert 0.6 * length < found.order.run_length < 2 * length
    aside = set_aside(found, Targets.of(max_error=0.1), 0, Reporter(quiet=True))
    assert np.isin(aside.held // length, aside.fitting // length).mean() < 0.1


def in_turns(machines, length):
    """From each machine's rows together to A B C A B C."""
    return np.arange(machines * length).reshape(machines, length).T.ravel()


@pytest.mark.parametrize(("machines", "length"), [(30, 30), (300, 4), (4, 10), (20, 10)])
def test_runs_are_found_and_split_whole_where_machines_take_turns(machines, length):
    runs = machines if length != 10 else 120  # or else each machine goes through several states
    order = in_turns(machines, runs * length // machines)
    found = of_rows(simulation.in_runs(runs, random(), length).take(order))
    assert 0.6 * length < found.order.run_length < 2 * length
    aside = set_aside(found, Targets.of(max_error=0.1), 0, Reporter(quiet=True))
    assert np.isin(order[aside.held] // length, order[aside.fitting] // length).mean() < 0.1


def test_runs_are_found_where_a_column_names_machines_that_report_at_random():
    rows, machine = simulation.in_runs(120, random(), 10), np.arange(1200) // 60
    order = np.argsort(np.sort(random().random((20, 60))).ravel())
    assert table_of(np.c_[rows.cells, machine][order], rows.is_fault[order]).order.run_length > 6


def test_times_that_interleave_the_machines_hide_no_run_of_the_file():
    rows = simulation.in_runs(30, random(), 30)
    times = np.tile(np.arange(30), 30) * 30 + random().integers(30, size=900)
    found = with_dependence(replace(dataset_of({"left": rows.cells}, rows.is_fault), times=times))
    assert found.order.run_length > 18


@pytest.mark.parametrize("order", ["as drawn", "classes in turns", "by a column"])
def test_independent_rows_of_telling_categories_are_no_machines(order):
    labels, category = np.arange(900) % 3, random().integers(12, size=900)
    cells = 2 * random().normal(size=(12, 4))[category] + np.random.default_rng(1).normal(size=(900, 4))
    cells = np.c_[category, cells + labels[:, None]]
    rows = {"as drawn": random().permutation(900), "by a column": cells[:, 1].argsort()}.get(order, ...)
    assert table_of(cells[rows], labels[rows]).order.run_length == 1


def test_interleaved_runs_are_refused(certify):
    in_runs = honest_votes(30, seed=0).take(np.tile(np.arange(30), 30))
    votes = in_runs.inputs["left"][np.arange(900)] * random().lognormal(0, 0.5, (900, 3))
    with pytest.raises(CertificationError, match="come in runs"):
        certify(dataset_of({"left": votes}, in_runs.labels), max_error=0.2)


def test_thirty_runs_are_refused_with_the_cause_and_named_groups_are_not_doubted(certify, capsys):
    in_runs = ROWS.take(np.lexsort((ROWS.labels, np.arange(900) // 100)))
    with pytest.raises(CertificationError, match=r"come in runs.*--group.*shuffle"):
        certify(in_runs, max_error=0.1)
    capsys.readouterr()
    certify(replace(in_runs, groups=np.arange(900) // 3), max_error=0.2)
    assert not capsys.readouterr().err


@pytest.mark.parametrize(
    "key",
    [ROWS.labels, ROWS.inputs["left"].max(1) / (1 + ROWS.inputs["left"].sum(1))],
    ids=["label", "belief"],
)
def test_a_sorted_file_certifies_as_a_shuffled_one(certify, capsys, key):
    shuffled, in_order = (
        certify(rows, max_error=0.1).guarantees[0] for rows in (ROWS, ROWS.take(np.argsort(key)))
    )
    assert in_order.threshold == pytest.approx(shuffled.threshold)
    assert not capsys.readouterr().err


def test_wrong_rows_that_recur_count_every_time(certify):
    assert certify(mixed(ROWS, recurring(1, 1)), max_error=0.1).guarantees
    with pytest.raises(CertificationError, match="Some rows recur and are wrong"):
        certify(mixed(ROWS, recurring(200, 1)), max_error=0.1)


@pytest.mark.parametrize("votes", [(90.5, 0.25, 0.125), (90, 2, 1)], ids=["measured", "whole numbers"])
def test_a_right_row_that_recurs_proves_nothing(certify, capsys, votes):
    alone, flooded = (certify(mixed(ROWS, recurring(count, 0, votes)), max_error=0.1) for count in (1, 500))
    assert flooded.guarantees[0].threshold == pytest.approx(alone.guarantees[0].threshold)
    assert "both on 901 rows that differ and on 1,400 rows" in capsys.readouterr().err


def test_a_row_that_recurs_reaches_the_calibration_even_if_it_is_fitted():
    rows = simulation.recurring(2000, random())
    aside = set_aside(of_rows(rows), Targets.of(max_error=0.1), 0, Reporter(quiet=True))
    assert (rows.chance[aside.drawn] == 1).mean() == pytest.approx(0.2, abs=0.04)
    assert not set(map(bytes, rows.cells[aside.unseen])) & set(map(bytes, rows.cells[aside.fitting]))


def test_evaluate_counts_both_ways(certify):
    content, fresh = certify(ROWS, max_error=0.1).content, honest_votes(900, seed=1)
    assert evaluated(fresh, content).guarantees[0].status == "met"

    retried = evaluated(mixed(fresh, recurring(500, 1)), content)
    (check,) = retried.guarantees
    assert check.status == "undecided"
    assert retried.verdict in ("too_few_rows", "do_not_sign_off")
    assert check.observed == pytest.approx(retried.error_among_answered)
    assert "a few rows recur" in check.finding

    drifted = replace(
        fresh, labels=np.where(random().random(900) < 0.2, (fresh.labels + 1) % 3, fresh.labels)
    )
    assert evaluated(mixed(drifted, recurring(5000, 0)), content).guarantees[0].status == "broken"
    assert evaluated(mixed(honest_votes(20, seed=1), recurring(500, 0)), content).verdict == "too_few_rows"
