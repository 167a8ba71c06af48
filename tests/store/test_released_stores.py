"""A store of every released schema still opens, gives its old answers, and takes new rows."""

import gzip
import json
import sqlite3
from contextlib import closing

import psycopg
import pytest

from demur_service.store.schema import SCHEMA_VERSION
from tests.fixtures.make_store import FIXTURES, MODEL, answers
from tests.model.test_released_files import assert_holds
from tests.support.server import Server


def restore(schema, location):
    """Returns what the store answered when it was dumped."""
    kind = "postgresql" if "://" in location else "sqlite"
    dump, then = (
        gzip.decompress((FIXTURES / f"store-{schema}" / f"{kind}.{suffix}.gz").read_bytes()).decode()
        for suffix in ("sql", "json")
    )
    if kind == "sqlite":
        with closing(sqlite3.connect(location)) as connection:
            connection.executescript(dump)
    else:
        with psycopg.connect(location) as connection:
            connection.execute(dump)
    return json.loads(then)


@pytest.mark.parametrize("schema", range(1, SCHEMA_VERSION + 1))
def test_an_old_store_carries_on(schema, new_location, tmp_path):
    then = restore(schema, location := new_location())
    if schema == 1:  # its exports left the unlabelled rows out of the sample
        for row in then["export"]:
            del row["_random_sample"]
    with Server(MODEL, "--name=pump", "--store", location, env={"DEMUR_RETAIN_DAYS": "100000"}) as server:
        assert_holds(answers(server.http, location, tmp_path), then)
        assert server.http.get("/predictions?explain=true").is_success

        server.predict({})
        claimed = server.http.post("/reviews/claim").json()["reviews"]
        assert len(claimed) == then["/reviews"]["models"][0]["waiting"] + 1
        labels = [{"prediction_id": row["prediction_id"], "label": "ok"} for row in claimed]
        server.http.post("/feedback", json={"labels": labels})
        since = server.http.get("/feedback", params={"after": then["/feedback"]["next"]}).json()["labels"]
        assert len(since) == len(claimed)
