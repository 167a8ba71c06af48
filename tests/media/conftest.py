import pytest

from tests.support import media


@pytest.fixture(scope="session")
def encoder_folders(tmp_path_factory):
    return media.write_encoders(tmp_path_factory.mktemp("encoders"))


@pytest.fixture(scope="session")
def parts(tmp_path_factory):
    return media.write_parts(tmp_path_factory.mktemp("parts"))


@pytest.fixture(scope="session")
def new_parts(tmp_path_factory):
    return media.write_parts(tmp_path_factory.mktemp("new-parts"), rows=45, seed=1)
