"""How often `calibrate` gives a false certificate, on made-up rows whose true error is known.

python -m benchmarks.guarantees.simulation [--trials 1000]
"""

import argparse
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from benchmarks.markdown import print_table
from demur_model.errors import CertificationError
from demur_training.certify.calibration import calibrate
from demur_training.certify.targets import Targets
from demur_training.data.dataset import Dataset
from demur_training.reporter import Reporter
from tests.support.voting_model import dataset_of, voting_model

TARGETS = Targets.of(max_error=0.1, confidence=0.95)
CLASSES = ("a", "b")


@dataclass(frozen=True)
class World:
    """The model always says "a". Its belief is one of `levels` values, and its error is linear in that."""

    least_sure_error: float
    surest_error: float
    groups: int = 900
    rows_a_group: int = 1
    """The rows of a group share a belief, and are right or wrong together."""
    levels: int = 10_000
    name_groups: bool = True

    @property
    def beliefs(self) -> np.ndarray:
        return np.linspace(0.6, 0.99, self.levels)

    @property
    def errors(self) -> np.ndarray:
        return np.linspace(self.least_sure_error, self.surest_error, self.levels)

    def draw(self, random: np.random.Generator) -> Dataset:
        level = random.integers(self.levels, size=self.groups)
        wrong = random.random(self.groups) < self.errors[level]
        group = np.repeat(np.arange(self.groups), self.rows_a_group)
        belief = self.beliefs[level][group]
        votes = np.stack([belief / (1 - belief), -random.random(len(belief))], 1)  # no vote, and no copy
        named = self.name_groups and self.rows_a_group > 1
        return dataset_of({"left": votes}, wrong[group], CLASSES, group if named else None)


class Rates(NamedTuple):
    certified: float
    false: float
    """The share of all trials that certify a threshold whose true error is above the bound."""
    answered: float | None
    """The mean true share answered, over the trials that certify."""


FLAT = World(0.105, 0.105)
GROUPED = replace(FLAT, groups=30, rows_a_group=30)
WORLDS = {
    "10.5% at every belief, 900 rows": FLAT,
    "10.5% at every belief, 29 rows": replace(FLAT, groups=29),
    "Falling from 25% to 0, 900 rows": World(0.25, 0),
    "Falling from 21% to 0, five tied beliefs, 900 rows": World(0.21, 0, levels=5),
    "Falling from 25% to 0, 900 groups of 5, `--group`": World(0.25, 0, rows_a_group=5),
    "10.5%, 30 groups of 30, `--group`": GROUPED,
    "10.5%, 30 groups of 30, no `--group`": replace(GROUPED, name_groups=False),
}


def simulate(world: World, trials: int, seed: int = 0) -> Rates:
    content, random, reporter = voting_model(CLASSES), np.random.default_rng(seed), Reporter(quiet=True)
    errors, shares = [], []
    for _ in range(trials):
        try:
            (guarantee,) = calibrate(content, world.draw(random), TARGETS, reporter=reporter).guarantees
        except CertificationError:
            continue
        answered = world.beliefs >= guarantee.threshold
        errors.append(world.errors[answered].mean())
        shares.append(answered.mean())
    false = sum(error > TARGETS.max_error for error in errors)
    return Rates(len(errors) / trials, false / trials, float(np.mean(shares)) if shares else None)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=1000)
    trials = parser.parse_args().trials
    rows = []
    for name, world in WORLDS.items():
        rates = simulate(world, trials)
        answered = "–" if rates.answered is None else f"{rates.answered:.0%}"
        rows.append([name, f"{rates.certified:.1%}", f"{rates.false:.1%}", answered])
    print_table(["True error and calibration data", "Certified", "Falsely", "Answered when certified"], rows)


if __name__ == "__main__":
    main()
