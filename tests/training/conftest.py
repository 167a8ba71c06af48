import pytest

from demur_model.runtime import Model
from demur_training.certify.calibration import calibrate
from demur_training.certify.targets import Targets
from demur_training.reporter import Reporter
from tests.support.voting_model import voting_model


@pytest.fixture
def certify():
    """Calibrates a voting model that fits the rows, or the file's content given as `content`."""

    def run(dataset, content=None, **targets):
        content = content or voting_model(dataset.classes, list(dataset.inputs))
        return calibrate(content, Model(content, "votes"), dataset, Targets.of(**targets), Reporter())

    return run
