"""The caution at which a given share of rows abstains. No label is read."""

import numpy as np

from demur_training.certify.outcomes import Outcomes

# Beyond this, float32's rounding of a probability near 1 would show in the belief.
_MOST_CAUTION = 5000.0


def caution_for(outcomes: Outcomes, share: float) -> float:
    """`outcomes` are those with no caution. A row is answered while mᶜ·(1 − vacuity)·(1 + m) ≥ 1."""
    top, answered = outcomes.top_probability[outcomes.answered], outcomes.answered
    limits = np.log((1 - outcomes.vacuity[answered]) * (1 + top)) / np.maximum(-np.log(top), 1e-12)
    # Tied rows go together, so take the gap between two limits that comes nearest.
    steps, counts = np.unique(np.maximum(limits, 0).astype(np.float32), return_counts=True)
    declined = len(outcomes) - len(top) + np.r_[0, counts.cumsum()]
    cautions = np.r_[0, (steps[:-1] + steps[1:]) / 2, 2 * steps[-1:]]
    return min(float(cautions[np.abs(declined - share * len(outcomes)).argmin()]), _MOST_CAUTION)


def is_about(reached: float, share: float, rows: int) -> bool:
    return abs(reached - share) <= 0.2 * min(share, 1 - share) + 1 / rows
