"""How often `compare` calls one of two models better.

python -m benchmarks.guarantees.comparison
"""

from dataclasses import dataclass

import numpy as np

from benchmarks.markdown import print_table
from demur_model.runtime import Model
from demur_training.evaluate.compare import compare
from tests.support.voting_model import dataset_of, voting_model

RUNS = 400


@dataclass(frozen=True)
class Scenario:
    """Each model reads its own noisy copy of the class."""

    title: str
    rows: int = 400
    new_signal: float = 2.0
    new_evidence: float = 20.0
    """Less makes the new model abstain more, without changing a label or the order of its beliefs."""
    group_rows: int = 1
    names_groups: bool = True


SCENARIOS = (
    Scenario("Equally good, 400 rows"),
    Scenario("Equally good, 50 rows", rows=50),
    Scenario("Equally good, 3,000 rows", rows=3000),
    Scenario("Equally good, one far more cautious", new_evidence=1.2),
    Scenario("Equally good, 20 groups of 20, with `--group`", group_rows=20),
    Scenario("The same, without `--group`", group_rows=20, names_groups=False),
    Scenario("13% wrong against 7%, 400 rows", new_signal=2.5),
)


def share_called(scenario: Scenario, runs: int) -> float:
    """The share of runs whose verdict is `better` or `worse`."""
    random, model = np.random.default_rng(0), Model(voting_model(), "votes", threads=1)
    groups = np.arange(scenario.rows) // scenario.group_rows

    def reading(labels, signal, evidence):
        shared = random.normal(size=(groups[-1] + 1, 3))[groups]
        noise = 0.8 * shared + 0.6 * random.normal(size=shared.shape)
        odds = np.exp(signal * np.eye(3)[labels] + noise)
        named = groups if scenario.names_groups and scenario.group_rows > 1 else None
        return dataset_of({"left": evidence * odds / odds.sum(1, keepdims=True)}, labels, groups=named)

    called = 0
    for _ in range(runs):
        labels = random.integers(3, size=groups[-1] + 1)[groups]
        old, new = reading(labels, 2.0, 20.0), reading(labels, scenario.new_signal, scenario.new_evidence)
        called += compare(model, old, model, new).verdict != "no_difference"
    return called / runs


if __name__ == "__main__":
    rows = [[scenario.title, f"{share_called(scenario, RUNS):.1%}"] for scenario in SCENARIOS]
    print_table(["Two models", "One is called better"], rows)
