"""How the store's routes and `demur export` fare with 100,000 rows and with a million."""

import argparse
import os
import random
import statistics
import subprocess
import tempfile
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import demur
from benchmarks.markdown import print_table
from benchmarks.store.speed import made_up_model
from demur_service.store.identifiers import DAY, now, to_datetime
from demur_service.store.versions import VersionKey
from tests.store.filling import Filled
from tests.support.commands import DEMUR
from tests.support.postgres import Postgres
from tests.support.server import Server

SIZES, DAYS, ROUNDS = (100_000, 1_000_000), 30, 31


def fill(location, model, instances, rows):
    """A month of traffic. Reviewers have labelled a tenth of the audit rows, and as many abstentions."""
    predictions = model.predict(instances).model_dump()["predictions"]
    key, steps = VersionKey(model.name, model.version), rows // len(instances)
    with Filled(location) as store:
        for step in range(steps):
            store.add(
                [each | {"_id": f"{step}-{row}"} for row, each in enumerate(predictions)],
                audit=0.02,
                key=key,
                model=model.manifest,
                at=now() - DAYS * DAY * (steps - step) // steps,
                instance=lambda row: {"features": instances[row]["features"]},
            )
        for _ in range(rows // 100_000):
            store.label(store.claim(400), "1")


def requests():
    midway = to_datetime(now() - DAYS * DAY // 2).isoformat()

    def page(**query):
        return lambda http: http.get("/predictions", params=query)

    return {
        "A page of 100": page(),
        "From the middle of the month": page(since=midway),
        "Of labelled abstentions": page(labelled=True, abstain=True),
        "By `_id`": lambda http: page(_id=f"{random.randrange(50)}-7")(http),
        "A claim of 20": lambda http: http.post("/reviews/claim"),
        "`/metrics`": lambda http: http.get("/metrics"),
        "`/audit`": lambda http: http.get("/audit"),
    }


def milliseconds(request, server):
    started = time.perf_counter()
    request(server.http).raise_for_status()
    return 1000 * (time.perf_counter() - started)


def after_a_label(server):
    """`/audit` must then read the whole sample."""
    rows = server.http.post("/reviews/claim").json()["reviews"]
    server.http.post(
        "/feedback", json={"labels": [{"prediction_id": row["prediction_id"], "label": "1"} for row in rows]}
    )
    return milliseconds(requests()["`/audit`"], server)


def export(location, output):
    """Peak megabytes, and seconds. A shell between keeps this process's own peak out of the figure."""
    started = time.perf_counter()
    command = ["/usr/bin/time", "--format=%M", *DEMUR, "export", "--store", location, "-o", output]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    return int(done.stderr.split()[-1]) * 1024 / 1e6, time.perf_counter() - started


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", type=Path, help="Where to keep the model between runs.")
    parser.add_argument("--postgresql", action="store_true")
    parser.add_argument("--export", nargs="*", default=["parquet", "csv"], metavar="FORMAT")
    options = parser.parse_args()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        path = options.model or folder / "model.onnx"
        instances, postgres = (
            made_up_model(path),
            options.postgresql and stack.enter_context(Postgres(durable=True)),
        )
        locations = [postgres.new_database() if postgres else str(folder / f"{rows}.db") for rows in SIZES]
        for location, rows in zip(locations, SIZES, strict=True):
            fill(location, demur.load(path), instances, rows)
        os.sync()

        figures = {}
        with ExitStack() as running:
            servers = [running.enter_context(Server(path, "--store", location)) for location in locations]
            timers = {name: partial(milliseconds, request) for name, request in requests().items()}
            for name, timer in (timers | {"`/audit` after new labels": after_a_label}).items():
                rounds = [list(map(timer, servers)) for _ in range(ROUNDS)]
                figures[f"{name}, ms"] = list(map(statistics.median, zip(*rounds, strict=True)))
        for suffix in options.export:
            memory, seconds = zip(
                *(export(each, folder / f"rows.{suffix}") for each in locations), strict=True
            )
            figures |= {f"`export` to .{suffix}, peak MB": memory, f"`export` to .{suffix}, s": seconds}
        if not postgres:
            figures["The file, MB"] = [Path(location).stat().st_size / 1e6 for location in locations]
    print_table(
        ["", *(f"{rows:,} rows" for rows in SIZES), "Ratio"],
        [[name, f"{few:,.1f}", f"{many:,.1f}", f"{many / few:.2f}"] for name, (few, many) in figures.items()],
    )


if __name__ == "__main__":
    main()
