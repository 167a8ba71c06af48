import subprocess
import sys
from importlib.resources import files

import numpy as np
import pytest

import demur

PUBLIC = """
    Accepted AsyncClient AuthenticationError Calibration CandidateReport CertificationError Classifier Client
    Comparison ConversionError DataError DemurError DeviceError Evaluation Export FeedbackError GivenLabel
    GivenLabels Guarantee InstanceError InvalidRequestError ListedModel Manifest MissingExtraError Model
    ModelFileError OverloadedError Plan Prediction Predictions ServiceError ServiceTimeoutError
    ServiceUnreachableError SettingsError SourceOpinion StoreError Training TrainingError calibrate compare
    create_app evaluate export feedback forget label load plan train wrap
"""


def test_the_public_names():
    assert demur.__all__ == PUBLIC.split()
    assert [getattr(demur, name).__name__ for name in demur.__all__] == demur.__all__
    assert files("demur").joinpath("py.typed").is_file()


def test_no_public_name_imports_torch():
    script = "import sys; from demur import *; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_labels_given_as_scikit_learn_takes_them_get_the_right_call(tmp_path):
    with pytest.raises(demur.SettingsError, match=r'train\(\{"features": X, "y": y\}'):
        demur.train(np.zeros((4, 2)), label=np.arange(4), output=tmp_path / "model.onnx")
