"""The seeded simulation: a bound may be false at most one time in twenty. A new kind joins it by itself."""

import numpy as np
import pytest
from scipy.stats import binom

from benchmarks.guarantees.simulation import REQUESTS, WORLDS, Simulation
from demur_model.errors import CertificationError
from demur_model.guarantees import KINDS
from demur_training.certify import choosing
from demur_training.certify.outcomes import Outcomes
from demur_training.certify.sample import Sample
from demur_training.certify.targets import Targets


def most_false(trials):
    return binom.ppf(0.995, trials, 0.05)


@pytest.fixture(scope="module")
def simulation(tmp_path_factory):
    return Simulation(tmp_path_factory.mktemp("simulation"), rows=500)


@pytest.mark.parametrize("name", WORLDS)
def test_every_kind_of_guarantee_holds_on_every_kind_of_row(simulation, name):
    found = [
        trial
        for index, asked in enumerate(REQUESTS.values())
        for trial in simulation.trials(WORLDS[name], asked, [2 * index, 2 * index + 1])
    ]
    assert sum(is_false for is_false, _, _ in found) <= 2
    if excess := [each for _, _, excesses in found for each in excesses]:
        assert np.mean(excess) > -0.01
    if name in ("Independent", "Three near copies of each"):
        assert len(found) >= len(REQUESTS)


def test_the_simulation_finds_false_certificates_where_the_file_hides_its_recurring_rows(simulation):
    hidden = WORLDS["Independent"]._replace(fresh=WORLDS["Five wrong readings recur"].fresh)
    assert all(is_false for is_false, _, _ in simulation.trials(hidden, REQUESTS["max_error"], range(2)))


def sample_of(errors, beliefs, random):
    """The model says "a", and a wrong row is a "b"."""
    belief, never = np.stack([beliefs, 1 - beliefs], 1), np.zeros(len(beliefs), bool)
    outputs = dict.fromkeys(["belief", "probability", "prediction_set", "source_trust"], belief)
    outputs |= {
        "label_index": never * 0,
        "vacuity": never * 0.0,
        "abstain_vacuity": never,
        "abstain_risk": never,
    }
    outcomes = Outcomes.from_outputs(outputs, (random.random(len(errors)) < errors) * 1, [0, 1])
    return Sample(outcomes, ("a", "b"), np.arange(len(errors)), never)


# The error at each of 1,000 beliefs, from the surest down. The bound is 10%.
RISKS = {
    "just over everywhere": np.full(1000, 0.101),
    "flawless, then at the bound": np.r_[np.zeros(200), np.full(25, 0.91), np.full(775, 0.101)],
    "over, under and over": np.r_[np.full(200, 0.13), np.zeros(300), np.full(500, 0.3)],
    "rising": np.linspace(0, 0.4, 1000),
}


@pytest.mark.parametrize("levels", [5, 1000], ids=["tied", "distinct"])
@pytest.mark.parametrize("name", RISKS)
def test_the_sequence_of_tests_keeps_its_level_whatever_the_shape_of_the_risk(name, levels, monkeypatch):
    monkeypatch.setattr(choosing, "_OFFERS", [])
    errors, beliefs = RISKS[name], 0.99 - 0.4 * (np.arange(1000) // (1000 // levels)) / levels
    random, false, certified = np.random.default_rng(0), 0, 0
    for _ in range(300):
        rows = random.integers(1000, size=400)
        evidence = choosing.Evidence([sample_of(errors[rows], beliefs[rows], random)], "row")
        try:
            (threshold,) = choosing.certify(Targets.of(max_error=0.1), evidence).values()
        except CertificationError:
            continue
        false, certified = false + (errors[beliefs >= threshold].mean() > 0.1), certified + 1
    assert false <= most_false(300)
    assert certified > 150 or name != "rising"


def test_every_kind_has_a_keyword():
    assert all(Targets.of(**REQUESTS[kind]).promises[0].kind == kind for kind in KINDS)
