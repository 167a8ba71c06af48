"""The names in a model file that writers and readers agree on."""

OPSET = 18
IR_VERSION = 10
DOMAIN = "ai.demur"
INTERNAL_PREFIX = "demur."
MANIFEST_KEY = "demur.manifest"

JOINT = "joint"
VIEWS_PRESENT = "views_present"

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
    "source_belief",
    "source_vacuity",
    "source_trust",
)

# Initializers that calibration sets. Their values in an uncalibrated model follow each name.
RISK_THRESHOLD = "demur.risk_threshold"  # float32 [1], 0: abstain when the largest belief is under it
REQUIRED_VIEWS = "demur.required_views"  # bool [V], false: abstain when one of these is missing
SET_THRESHOLD = "demur.set_threshold"  # float32 [1], 0: the set holds each class at least this probable
