from fractions import Fraction
from functools import reduce
from itertools import combinations
from math import prod

import pybelief
import pyds
import pytest
import torch
from hypothesis import given, strategies as st
from hypothesis.extra.numpy import arrays
from torch.testing import assert_close

from demur_model.nn.fusion import Dempster, Yager
from demur_model.nn.opinion import Opinion, conflict

both_rules = pytest.mark.parametrize("rule", [Dempster(), Yager()], ids=["dempster", "yager"])
shapes = st.tuples(st.integers(1, 6), st.integers(2, 5))


def evidences(largest, dtype="float64"):
    """[sources, classes]"""
    amounts = st.floats(0, largest, width=32, allow_subnormal=False)
    return arrays(dtype, shapes, elements=amounts).map(torch.from_numpy)


def opinions_of(evidence):
    return Opinion.from_evidence(evidence[None], evidence.shape[1])


def masses(opinion):
    return torch.cat(opinion, -1)[0]


def focal_sets(row):
    classes = [str(index) for index in range(len(row) - 1)]
    return dict(
        zip([*(frozenset([name]) for name in classes), frozenset(classes)], row.tolist(), strict=True)
    )


def pybelief_mass(row):
    return pybelief.MassFunction(
        [str(index) for index in range(len(row) - 1)], named_focal_elements=focal_sets(row)
    )


@both_rules
@given(evidences(2.0**60, "float32"))
def test_masses_are_never_negative_and_sum_to_one(rule, evidence):
    fused = masses(rule(opinions_of(evidence)))
    assert (fused >= 0).all()
    assert fused.sum().item() == pytest.approx(1, abs=1e-5)


@both_rules
@given(evidences(1000), st.integers(0, 6))
def test_a_vacuous_opinion_changes_nothing(rule, evidence, place):
    padded = torch.cat([evidence[:place], torch.zeros_like(evidence[:1]), evidence[place:]])
    assert_close(rule(opinions_of(padded)), rule(opinions_of(evidence)))


@given(evidences(1e6), st.randoms())
def test_dempster_is_order_free(evidence, random):
    order = random.sample(range(len(evidence)), len(evidence))
    assert_close(Dempster()(opinions_of(evidence[order])), Dempster()(opinions_of(evidence)))


def test_yager_lets_the_last_sources_outvote_the_first():
    belief = torch.tensor([[[0.9, 0.0]] * 4 + [[0.0, 0.9]] * 2])
    fused = Yager()(Opinion(belief, torch.full((1, 6, 1), 0.1)))
    assert fused.belief[0, 1].item() == pytest.approx(0.81, abs=0.005)


@given(evidences(100))
def test_dempster_agrees_with_py_dempster_shafer(evidence):
    rows = masses(opinions_of(evidence))
    expected = reduce(lambda a, b: a & b, (pyds.MassFunction(focal_sets(row)) for row in rows))
    fused = Dempster()(opinions_of(evidence))
    for index, belief in enumerate(fused.belief[0].tolist()):
        assert belief == pytest.approx(expected.bel({str(index)}), abs=1e-9)
        assert belief + fused.vacuity.item() == pytest.approx(expected.pl({str(index)}), abs=1e-9)


@given(evidences(100), st.floats(0, 1))
def test_yager_and_discounting_agree_with_pybelief(evidence, trust):
    sources = [pybelief_mass(row).discount(1 - trust) for row in masses(opinions_of(evidence))]
    expected = reduce(pybelief.MassFunction.combine_yager, sources)
    fused = Yager()(opinions_of(evidence).discount(torch.tensor(trust, dtype=torch.float64)))
    for index, belief in enumerate(fused.belief[0].tolist()):
        assert belief == pytest.approx(expected.belief({str(index)}), abs=1e-9)


@given(evidences(2.0**40, "float32"))
def test_dempster_in_float32_agrees_with_exact_arithmetic(evidence):
    classes = evidence.shape[1]
    fused = [prod(1 + Fraction(amount) / classes for amount in column) - 1 for column in evidence.T.tolist()]
    expected = [float(amount / (sum(fused) + 1)) for amount in (*fused, 1)]
    assert masses(Dempster()(opinions_of(evidence))).tolist() == pytest.approx(expected, abs=2e-5)


def test_dempster_stays_right_under_near_total_conflict():
    fused = Dempster()(opinions_of(torch.tensor([[1e9, 0, 0], [0, 1e9, 0]])))
    assert fused.belief[0].tolist() == pytest.approx([0.5, 0.5, 0], abs=1e-6)


def test_full_trust_keeps_a_tiny_vacuity():
    opinion = opinions_of(torch.tensor([[1e12, 0]]))
    assert opinion.discount(torch.ones(1)).vacuity.item() == opinion.vacuity.item() > 0


@given(evidences(1000).filter(lambda evidence: len(evidence) > 1))
def test_yager_derivatives_stay_within_one(evidence):
    jacobian = torch.autograd.functional.jacobian(
        lambda pair: masses(Yager()(Opinion(pair[None, :, :-1], pair[None, :, -1:]))),
        masses(opinions_of(evidence[:2])),
    )
    assert jacobian.abs().max() <= 1 + 1e-12


@pytest.mark.parametrize("kappa", [0.25, 0.9, 0.99, 0.9998])
def test_dempster_derivatives_grow_as_one_over_one_minus_conflict(kappa):
    sure = kappa**0.5

    def belief_in_second_class(vacuity):
        """The first source moves mass between its class and "any class"."""
        belief = torch.stack(
            [torch.tensor([1.0, 0]) * (1 - vacuity), torch.tensor([0, sure], dtype=torch.float64)]
        )
        return Dempster()(
            Opinion(belief[None], torch.stack([vacuity, vacuity.detach()])[None, :, None])
        ).belief[0, 1]

    slope = torch.autograd.functional.jacobian(
        belief_in_second_class, torch.tensor(1 - sure, dtype=torch.float64)
    )
    assert slope.item() == pytest.approx(sure / (1 + sure) / (1 - kappa))


@given(evidences(100), st.randoms())
def test_conflict_is_the_mean_over_pairs_of_trusted_sources(evidence, random):
    trust = torch.tensor([random.choice([0, 1, random.random()]) for _ in evidence], dtype=torch.float64)
    discounted = opinions_of(evidence).discount(trust[:, None])
    kappa = sum(a.conflict(b) for a, b in combinations(map(pybelief_mass, masses(discounted)), 2))
    pairs = sum(a * b for a, b in combinations(trust.tolist(), 2))
    found = conflict(discounted.belief, trust[None], 1 - torch.eye(len(trust)).double())
    assert found.item() == pytest.approx(kappa / max(1, pairs), abs=1e-9)
