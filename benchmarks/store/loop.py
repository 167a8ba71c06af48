"""New scenes appear: the alert fires, the queue's labels retrain the model, and it is certified anew.

A real server, store, Prometheus and Alertmanager. The data set's own labels stand in for the reviewers.
"""

import argparse
import tempfile
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import polars as pl

import demur
from benchmarks.markdown import print_table
from demur_training.evaluate.metrics import error_at_coverage
from tests.deploy.stack import Stack
from tests.support.server import Server, wait_for

BOUND, AUDIT_SHARE, CLAIM = 0.1, 0.5, 10
KNOWN_CLASSES = 9
PAST_ROWS, WEEK_ROWS = 1300, 900
BUDGETS = (100, 300)
SHARE_COMPARED = 0.6


def read_scenes(data, seed):
    arrays = dict(np.load(data / "scene15.npz"))
    labels = np.unique(arrays.pop("label"), return_inverse=True)[1]
    cells = {
        f"{view}_{index}": column for view, matrix in arrays.items() for index, column in enumerate(matrix.T)
    }
    return (
        pl.DataFrame(cells | {"scene": labels})
        .sample(fraction=1, shuffle=True, seed=seed)
        .with_row_index("_id")
    )


class Loop:
    def __init__(self, scenes, folder, seed):
        self.folder, self.seed, self.truth = folder, seed, scenes["scene"].to_list()
        self.model, self.store, self.past = (
            folder / "scenes.onnx",
            folder / "scenes.db",
            folder / "past.parquet",
        )
        scenes[:PAST_ROWS].filter(pl.col("scene") < KNOWN_CLASSES).drop("_id").write_parquet(self.past)
        later = scenes[PAST_ROWS:]
        self.weeks = later[:WEEK_ROWS], later[WEEK_ROWS : 2 * WEEK_ROWS], later[2 * WEEK_ROWS :]
        self.train([self.past], self.model, max_error=BOUND)

    def train(self, data, output, **options):
        return demur.train(
            data, label="scene", views_by_prefix=True, seed=self.seed, output=output, quiet=True, **options
        )

    def on_last_week(self, model):
        """With every row's label, which the loop itself never sees."""
        answers = demur.load(model).predict(self.weeks[2]).to_polars()
        right = (answers["label"] == self.weeks[2]["scene"].cast(pl.String)).fill_null(False).to_numpy()
        answered = ~answers["abstain"].to_numpy()
        at_share = error_at_coverage(answers["belief"].to_numpy(), right, SHARE_COMPARED)
        return {
            "answered": answered.mean(),
            "wrong": 1 - right[answered].mean(),
            "all": 1 - right.mean(),
            "share": at_share,
        }

    def review(self, server):
        """Label one claim, and say how many rows it had."""
        rows = server.http.post("/reviews/claim", json={"limit": CLAIM}).json()["reviews"]
        labels = [{"prediction_id": row["prediction_id"], "label": self.truth[row["_id"]]} for row in rows]
        return server.http.post("/feedback", json={"labels": labels}).json()["accepted"]

    def run(self, server, stack):
        def send(week):
            with demur.Client(server.url) as client:
                client.predict(self.weeks[week].drop("scene"))

        def check():
            return server.http.get("/audit").json()["guarantees"][0]

        def retrain(rows):
            return self.train([self.past, rows], self.folder / "retrained.onnx").path

        def reviewed():
            return demur.export(self.store, labelled=True, output=self.folder / "reviewed.parquet").path

        figures, labels, alarm = {"before": self.on_last_week(self.model)}, 0, None
        send(0)
        while (labels < BUDGETS[-1] or not alarm) and (claimed := self.review(server)):
            labels += claimed
            alarm = alarm or (labels if check()["status"] == "broken" else None)
            if labels in BUDGETS:
                at_random = self.weeks[0].drop("_id").sample(labels, seed=self.seed)
                for source, rows in (("queue", reviewed()), ("random", at_random)):
                    figures[source, labels] = self.on_last_week(retrain(rows))
        retrained = retrain(reviewed())
        if alarm:
            wait_for(
                lambda: any(alert["labels"]["alertname"] == "DemurGuaranteeBroken" for alert in stack.alerts)
            )

        since = datetime.now(UTC)
        send(1)
        while self.review(server):
            pass
        fresh = demur.export(self.store, labelled=True, since=since, output=self.folder / "fresh.parquet")
        old = check()["version"]
        demur.calibrate(retrained, fresh.path, max_error=BOUND, output=self.model, quiet=True)
        wait_for(lambda: check()["version"] != old)

        send(2)
        while check()["status"] == "undecided" and self.review(server):
            pass
        return figures | {
            "alarm": alarm,
            "labels": labels,
            "calibration": fresh.random_sample,
            "after": self.on_last_week(self.model),
            "check": check(),
        }


def measure(data, seed):
    with tempfile.TemporaryDirectory() as name:
        loop = Loop(read_scenes(data, seed), folder := Path(name), seed)
        env = {"DEMUR_AUDIT_SHARE": str(AUDIT_SHARE)}
        with (
            Server(loop.model, "--store", loop.store, env=env) as server,
            Stack(server.port, folder) as stack,
        ):
            return loop.run(server, stack)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    runs = [measure(options.data, seed) for seed in range(options.seeds)]

    def answers(figures):
        return f"{figures['wrong']:.1%} of {figures['answered']:.0%}"

    print_table(
        [
            "Seed",
            "Wrong before",
            "Labels to the alarm",
            "To retrain",
            "To certify",
            "Wrong after",
            "Live status",
        ],
        [
            [
                seed,
                answers(run["before"]),
                run["alarm"] or "none",
                run["labels"],
                run["calibration"],
                answers(run["after"]),
                "`{status}` at {rows} rows".format(**run["check"]),
            ]
            for seed, run in enumerate(runs)
        ],
    )

    def mean(key, figure):
        values = [run[key][figure] for run in runs]
        return f"{np.mean(values):.1%} ({min(values):.1%} to {max(values):.1%})"

    sources = {"queue": "from the queue", "random": "at random"}
    rows = {"None": "before"} | {
        f"{n} {words}": (source, n) for n in BUDGETS for source, words in sources.items()
    }
    print_table(
        ["Labels added", f"Error on the surest {SHARE_COMPARED:.0%}", "Error on all rows"],
        [[name, mean(key, "share"), mean(key, "all")] for name, key in rows.items()],
    )


if __name__ == "__main__":
    main()
