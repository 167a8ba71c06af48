"""The seeded simulation: at most 5% of calibrations may certify a bound that is not true."""

from dataclasses import replace

import pytest

from benchmarks.guarantees.simulation import FLAT, GROUPED, World, simulate


def test_a_risk_just_over_the_bound_is_rarely_certified():
    # Without the correction for the number of thresholds, about a tenth of these pass.
    assert simulate(replace(FLAT, groups=600), trials=200).false <= 0.05


@pytest.mark.parametrize("levels", [5, 10_000], ids=["tied", "distinct"])
def test_a_falling_risk_is_certified_where_it_is_low_enough(levels):
    rates = simulate(World(0.21, 0, levels=levels), trials=40)
    assert rates.false <= 0.05
    assert rates.certified >= 0.9
    assert rates.answered >= 0.5


def test_groups_keep_false_certificates_within_the_confidence():
    assert simulate(replace(GROUPED, groups=60, rows_a_group=10), trials=150).false <= 0.05


def test_runs_do_too():
    assert simulate(replace(GROUPED, groups=60, rows_a_group=10, name_groups=False), trials=20).false <= 0.05
