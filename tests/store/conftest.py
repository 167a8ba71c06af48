from functools import partial

import pytest

from tests.store.filling import Filled
from tests.support.postgres import Postgres

BACKENDS = ["sqlite", "postgresql"]


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as running:
        yield running


@pytest.fixture(scope="module", params=BACKENDS)
def new_location(request, tmp_path_factory):
    """Makes the location of an empty store. Whatever uses it runs on both kinds."""
    if request.param == "sqlite":
        return lambda: str(tmp_path_factory.mktemp("store") / "demur.db")
    return request.getfixturevalue("postgres").new_database


@pytest.fixture
def store(new_location, request):
    with Filled(location := new_location()) as filled:
        if "://" in location:
            request.addfinalizer(partial(request.getfixturevalue("postgres").drop, location))
        yield filled


@pytest.fixture
def sqlite_store(tmp_path):
    with Filled(str(tmp_path / "demur.db")) as filled:
        yield filled
