import numpy as np
import pytest
from hypothesis import given, strategies as st
from scipy.stats import betabinom, binom

from benchmarks.store.simulation import alarm_at, labelled
from demur_service.store.evidence import first_alarm, intervals


def errors(random, *stretches):
    return labelled(np.concatenate([random.random(rows) < error for rows, error in stretches]))


def test_false_alarms_are_rare_over_a_long_run():
    random = np.random.default_rng(0)
    assert np.isfinite([alarm_at(errors(random, (10_000, 0.1))) for _ in range(300)]).mean() <= 0.05


@pytest.mark.parametrize(("good", "within"), [(0, 100), (2000, 250)])
def test_a_breach_is_found_soon(good, within):
    random = np.random.default_rng(0)
    delays = [alarm_at(errors(random, (good, 0.03), (600, 0.25))) - good for _ in range(100)]
    assert 0 < np.median(delays) <= within


def test_the_interval_holds_at_every_look_at_once():
    random, stops = np.random.default_rng(0), np.arange(1, 300, 3)
    found = np.array([intervals(errors(random, (300, 0.15)), stops, 0.1) for _ in range(200)])
    assert 0 < ((found[..., 0] > 0.15) | (found[..., 1] < 0.15)).any(1).mean() <= 0.1


def test_the_interval_ends_where_the_mixture_is_twenty_times_likelier():
    [ends] = intervals(labelled(np.arange(200) < 30), np.array([200]), 0.05)
    assert betabinom.pmf(30, 200, 0.5, 2) / binom.pmf(30, 200, ends) == pytest.approx([20, 20], rel=1e-5)


@given(st.integers(0, 10**6), st.floats(0, 0.6), st.floats(0, 1), st.floats(0, 1))
def test_withholding_labels_never_hastens_an_alarm_or_narrows_the_interval(seed, error, of_wrong, of_right):
    random = np.random.default_rng(seed)
    wrong = random.random(300) < error
    whole, part = labelled(wrong), labelled(wrong, random.random(300) < np.where(wrong, of_wrong, of_right))
    if alarm := first_alarm(part, 0.1, 0.05):
        assert first_alarm(whole, 0.1, 0.05).stop <= alarm.stop
    stops = np.array([10, 100, 300])
    inner, outer = intervals(whole, stops, 0.05), intervals(part, stops, 0.05)
    assert (outer[:, 0] <= inner[:, 0]).all()
    assert (outer[:, 1] >= inner[:, 1]).all()
