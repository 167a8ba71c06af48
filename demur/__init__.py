"""Demur: a classifier that knows when not to answer.

Only the names here are public. Each is imported on first use, so that a client doesn't load a runtime.
"""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from demur.assessing import calibrate as calibrate, compare as compare, evaluate as evaluate, plan as plan
    from demur.estimator import Classifier as Classifier
    from demur.labelling import label as label
    from demur.loading import load as load
    from demur.serving import create_app as create_app
    from demur.storing import export as export, feedback as feedback, forget as forget
    from demur.training import train as train
    from demur.wrapping import wrap as wrap
    from demur_model.errors import (
        CertificationError as CertificationError,
        ConversionError as ConversionError,
        DataError as DataError,
        DemurError as DemurError,
        DeviceError as DeviceError,
        FeedbackError as FeedbackError,
        InstanceError as InstanceError,
        MissingExtraError as MissingExtraError,
        ModelFileError as ModelFileError,
        SettingsError as SettingsError,
        StoreError as StoreError,
        TrainingError as TrainingError,
    )
    from demur_model.labels import Accepted as Accepted, GivenLabel as GivenLabel, GivenLabels as GivenLabels
    from demur_model.listing import CandidateReport as CandidateReport, ListedModel as ListedModel
    from demur_model.manifest import Guarantee as Guarantee, Manifest as Manifest
    from demur_model.prediction import (
        Prediction as Prediction,
        Predictions as Predictions,
        SourceOpinion as SourceOpinion,
    )
    from demur_model.runtime import Model as Model
    from demur_service.client import AsyncClient as AsyncClient, Client as Client
    from demur_service.client.errors import (
        AuthenticationError as AuthenticationError,
        InvalidRequestError as InvalidRequestError,
        OverloadedError as OverloadedError,
        ServiceError as ServiceError,
        ServiceTimeoutError as ServiceTimeoutError,
        ServiceUnreachableError as ServiceUnreachableError,
    )
    from demur_service.store.export import Export as Export
    from demur_training.certify.plan import Plan as Plan
    from demur_training.certify.result import Calibration as Calibration
    from demur_training.evaluate.comparison import Comparison as Comparison
    from demur_training.evaluate.evaluation import Evaluation as Evaluation
    from demur_training.summary import Training as Training

_NAMES = {
    "demur.assessing": ["calibrate", "compare", "evaluate", "plan"],
    "demur.estimator": ["Classifier"],
    "demur.labelling": ["label"],
    "demur.loading": ["load"],
    "demur.serving": ["create_app"],
    "demur.storing": ["export", "feedback", "forget"],
    "demur.training": ["train"],
    "demur.wrapping": ["wrap"],
    "demur_model.errors": [
        "CertificationError",
        "ConversionError",
        "DataError",
        "DemurError",
        "DeviceError",
        "FeedbackError",
        "InstanceError",
        "MissingExtraError",
        "ModelFileError",
        "SettingsError",
        "StoreError",
        "TrainingError",
    ],
    "demur_model.labels": ["Accepted", "GivenLabel", "GivenLabels"],
    "demur_model.listing": ["CandidateReport", "ListedModel"],
    "demur_model.manifest": ["Guarantee", "Manifest"],
    "demur_model.prediction": ["Prediction", "Predictions", "SourceOpinion"],
    "demur_model.runtime": ["Model"],
    "demur_service.client": ["AsyncClient", "Client"],
    "demur_service.client.errors": [
        "AuthenticationError",
        "InvalidRequestError",
        "OverloadedError",
        "ServiceError",
        "ServiceTimeoutError",
        "ServiceUnreachableError",
    ],
    "demur_service.store.export": ["Export"],
    "demur_training.certify.plan": ["Plan"],
    "demur_training.certify.result": ["Calibration"],
    "demur_training.evaluate.comparison": ["Comparison"],
    "demur_training.evaluate.evaluation": ["Evaluation"],
    "demur_training.summary": ["Training"],
}
_HOME = {name: module for module, names in _NAMES.items() for name in names}

if not TYPE_CHECKING:
    # `from demur import *` must work without scikit-learn, from which Classifier inherits.
    __all__ = sorted(name for name in _HOME if name != "Classifier" or find_spec("sklearn"))

    def __getattr__(name: str) -> Any:
        if name not in _HOME:
            raise AttributeError(f"module 'demur' has no attribute {name!r}")
        if name == "Classifier":
            import_module("demur.extras").require("wrap", "demur.Classifier", "sklearn")
        return getattr(import_module(_HOME[name]), name)

    def __dir__() -> list[str]:
        return __all__
