"""The names in a model file that writers and readers agree on."""

OPSET = 18
IR_VERSION = 10
DOMAIN = "ai.demur"
INTERNAL_PREFIX = "demur."
MANIFEST_KEY = "demur.manifest"

JOINT = "joint"
VIEWS_PRESENT = "views_present"
SCORES = "scores"
"""The view that holds another model's scores."""

FACTORS = ("trust", "familiarity", "completeness", "caution")
"""The columns of the output `belief_factors`."""

LATER_OUTPUTS = ("abstain_miss", "abstain_cost", "belief_factors")
"""An older file may lack these."""

OUTPUTS = (
    "belief",
    "plausibility",
    "probability",
    "prediction_set",
    "label_index",
    "vacuity",
    "conflict",
    "abstain",
    "abstain_vacuity",
    "abstain_risk",
    "abstain_miss",
    "abstain_cost",
    "source_belief",
    "source_vacuity",
    "source_trust",
    "belief_factors",
)
