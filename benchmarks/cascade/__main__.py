"""From unlabelled messages to a served cascade, with the commands of docs/fallback.md.

The teacher is a local server that replays the answers which a language model once gave on Banking77's test
messages. The true labels serve only to score the result.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

import demur
from benchmarks.markdown import print_table
from tests.support.chat_server import ChatServer, says
from tests.support.commands import run_demur
from tests.support.server import Server

PAST_ROWS = 2000
HEADER = ["Answered locally", "Calls saved", "Differs from the teacher", "Cascade right", "Teacher right"]


def run(*arguments, folder):
    done = run_demur(*arguments, cwd=folder)
    if done.returncode:
        raise SystemExit(done.stderr)


def cascades(messages, teacher, folder, bounds, seed):
    """A row of figures for each bound, on the messages that come after the past ones."""
    messages = messages.sample(fraction=1, shuffle=True, seed=seed)
    past, new = messages[:PAST_ROWS], messages[PAST_ROWS:]
    past.select("text").write_csv(folder / "messages.csv")
    classes = ",".join(messages["llm"].unique().sort())
    config = teacher.write_config(folder / "llm.toml", labels=True, max_calls_per_minute=10**5)
    text = ["--text", "message=text"]
    asking = ["--fallback", config, "--classes", classes]
    run("label", "messages.csv", *asking, *text, "-o", "labelled.csv", folder=folder)
    for bound in bounds:
        promise = ["--max-wrong", bound, "--seed", seed]
        run("train", "labelled.csv", "--label", "label", *text, *promise, "-o", "intents.onnx", folder=folder)
        teacher.calls.clear()
        serving = ["--fallback", config, "--store", folder / f"{bound}.db"]
        with Server(folder / "intents.onnx", *serving) as server, demur.Client(server.url) as client:
            answers = pl.concat(
                [client.predict(some).to_polars() for some in new.select("text").iter_slices(20)],
                how="diagonal_relaxed",
            )
        final = answers["fallback"].zip_with(answers["abstain"], answers["label"])
        yield [
            1 - answers["abstain"].mean(),
            1 - len(teacher.calls) / len(new),
            final.ne_missing(new["llm"]).mean(),
            final.eq_missing(new["label"]).mean(),
            (new["llm"] == new["label"]).mean(),
        ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds banking77_test.parquet")
    parser.add_argument("--bounds", type=float, nargs="+", default=[0.02, 0.05])
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    messages = pl.read_parquet(options.data / "banking77_test.parquet")
    messages = messages.with_columns(pl.col("text").str.strip_chars()).unique("text", maintain_order=True)
    recorded = dict(messages.select("text", "llm").iter_rows())
    figures = []
    with ChatServer(lambda call: says(recorded[call.row])) as teacher:
        for seed in range(options.seeds):
            with tempfile.TemporaryDirectory() as folder:
                figures.append(list(cascades(messages, teacher, Path(folder), options.bounds, seed)))
    print_table(
        ["`--max-wrong`", *HEADER],
        (
            [bound, *(f"{each.mean():.1%} ({each.min():.1%} to {each.max():.1%})" for each in runs)]
            for bound, runs in zip(options.bounds, np.transpose(figures, (1, 2, 0)), strict=True)
        ),
    )


if __name__ == "__main__":
    main()
