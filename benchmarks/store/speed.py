"""Requests a second with and without a store, on a model of 20 columns at 32 connections."""

import argparse
import statistics
import tempfile
from contextlib import ExitStack
from pathlib import Path

import httpx
import polars as pl
from sklearn.datasets import make_classification

import demur
from benchmarks.markdown import print_table
from benchmarks.serving import contenders
from tests.support.postgres import Postgres

COLUMNS, CONNECTIONS, BODIES = 20, 32, 2000
NONE = "No store"


def made_up_model(path):
    """And instances for it, by column name and each with an `_id` in no order."""
    cells, labels = make_classification(3000 + BODIES, COLUMNS, n_informative=8, random_state=0)
    rows = pl.DataFrame(cells.round(3), [f"x{index}" for index in range(COLUMNS)])
    if not path.exists():
        demur.train(rows[BODIES:].with_columns(label=labels[BODIES:]), label="label", output=path, quiet=True)
    return [
        {"_id": f"{hash(row):x}", "features": dict(zip(rows.columns, row, strict=True))}
        for row in rows[:BODIES].rows()
    ]


def cpu_seconds(process):
    return sum(sum(each.cpu_times()[:4]) for each in [process, *process.children()]) if process else 0


def measure(server, database, bodies, seconds):
    """Also the CPU microseconds for each request, which other work on the machine disturbs less."""
    before = cpu_seconds(server.process), cpu_seconds(database)
    result = server.load(bodies, CONNECTIONS, seconds)
    for name, process, earlier in zip(
        ("server", "database"), (server.process, database), before, strict=True
    ):
        result[name] = 1e6 * (cpu_seconds(process) - earlier) / (result["rate"] * seconds)
    return result


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", type=Path, help="Where to keep the model between runs.")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--seconds", type=int, default=3)
    parser.add_argument("--postgresql", action="store_true")
    options = parser.parse_args()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        model = (options.model or folder / "model.onnx").resolve()
        instances = made_up_model(model)
        stores = {NONE: "", "SQLite": str(folder / "demur.db")}
        databases = {}
        if options.postgresql:
            postgres = stack.enter_context(Postgres(durable=True))
            stores["PostgreSQL"], databases["PostgreSQL"] = postgres.new_database(), postgres.process
        servers = {name: contenders.demur(model, name) for name in stores}
        for name, server in servers.items():
            server.env["DEMUR_STORE"] = stores[name]
            stack.enter_context(server.running(model, instances[0], folder))
        (bodies := folder / "bodies").write_text("\n".join(map(servers[NONE].body, instances)))
        rounds = [
            {
                name: measure(server, databases.get(name), bodies, options.seconds)
                for name, server in servers.items()
            }
            for _ in range(options.rounds)
        ]
        for name, server in servers.items():
            metrics = httpx.get(f"http://127.0.0.1:{server.port}/metrics", trust_env=False).text
            if name != NONE and 'demur_store_predictions_total{stored="false"} 0.0' not in metrics:
                raise SystemExit(f"{name} didn't store every prediction.")
        abstained = demur.load(model).predict(instances).to_polars()["abstain"].mean()

    def row(name):
        rate, p50, p99, server, database = (
            statistics.median(each[name][key] for each in rounds)
            for key in ("rate", "p50_ms", "p99_ms", "server", "database")
        )
        shares = sorted(each[name]["rate"] / each[NONE]["rate"] for each in rounds)
        share = f"{statistics.median(shares):.0%} ({shares[0]:.0%} to {shares[-1]:.0%})"
        cpu = f"{server:.0f}" + f" + {database:.0f}" * (name in databases)
        return [name, f"{rate:,.0f}", "" if name == NONE else share, f"{p50:.1f}", f"{p99:.1f}", cpu]

    heads = ["Requests a second", "Of the rate without", "Median ms", "99th percentile ms"]
    print_table(["", *heads, "CPU µs a request, server + database"], map(row, stores))
    print(f"The model abstains on {abstained:.0%}.")


if __name__ == "__main__":
    main()
