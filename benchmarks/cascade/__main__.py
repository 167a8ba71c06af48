"""From unlabelled messages to a served cascade, with the commands of docs/fallback.md.

The teacher is a local server that replays the answers which a language model once gave on Banking77's test
messages. The true labels serve only to score the result.
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
import torch
from scipy.stats import binom
from sklearn.linear_model import LogisticRegression
from transformers import AutoModel, AutoTokenizer

import demur
from benchmarks.markdown import print_table
from tests.support.chat_server import ChatServer, says
from tests.support.commands import run_demur
from tests.support.server import Server, wait_for

PAST_ROWS = 2000
ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
HEADER = ["Answered locally", "Calls saved", "Differs from the teacher", "Cascade right", "Teacher right"]


def run(*arguments, folder):
    done = run_demur(*arguments, cwd=folder)
    if done.returncode:
        raise SystemExit(done.stderr)


def with_demur(past, new, teacher, folder, bound, seed):
    """Which new messages are declined, and the label that each ends with."""
    past.select("text").write_csv(folder / "messages.csv")
    config = teacher.write_config(folder / "llm.toml", labels=True, max_calls_per_minute=10**5)
    text = ["--text", "message=text"]
    asking = ["--fallback", config, "--classes", ",".join(past["llm"].unique().sort())]
    run("label", "messages.csv", *asking, *text, "-o", "labelled.csv", folder=folder)
    promise = ["--max-wrong", bound, "--seed", seed]
    run("train", "labelled.csv", "--label", "label", *text, *promise, "-o", "intents.onnx", folder=folder)
    teacher.calls.clear()
    serving = ["--fallback", config, "--store", folder / "intents.db"]
    env = {"DEMUR_STORE_WAIT_SECONDS": "30"}
    with Server(folder / "intents.onnx", *serving, env=env) as server, demur.Client(server.url) as client:
        parts = [client.predict(some).to_polars() for some in new.select("text").iter_slices(20)]
        wait_for(lambda: not server.metric("demur_review_queue_length"))  # the audit's calls count too
    answers = pl.concat(parts, how="diagonal_relaxed")
    return answers["abstain"], answers["fallback"].zip_with(answers["abstain"], answers["label"])


def with_regression(past, new, bound):
    """The same encoder, logistic regression, and the bound's exact threshold on a quarter of the rows."""
    fitting, held = past[len(past) // 4 :], past[: len(past) // 4]
    model = LogisticRegression(C=100, max_iter=1000).fit(fitting["embedding"].to_numpy(), fitting["llm"])
    (said, sureness), (label, top) = (
        (model.predict(cells), model.predict_proba(cells).max(1))
        for cells in (held["embedding"].to_numpy(), new["embedding"].to_numpy())
    )
    allowed = (binom.cdf(np.arange(len(held)), len(held), bound) <= 0.05).sum() - 1
    declined = pl.Series(top <= np.sort(sureness[said != held["llm"].to_numpy()])[::-1][allowed])
    return declined, new["llm"].zip_with(declined, pl.Series(label.tolist()))


def embedded(texts):
    tokenizer, network = AutoTokenizer.from_pretrained(ENCODER), AutoModel.from_pretrained(ENCODER)
    with torch.no_grad():
        for some in texts.to_frame().iter_slices(32):
            tokens = tokenizer(some.to_series().to_list(), padding=True, return_tensors="pt")
            summed = (network(**tokens).last_hidden_state * tokens["attention_mask"][..., None]).sum(1)
            yield torch.nn.functional.normalize(summed).numpy()


def scored(new, declined, final, calls):
    right = [labels.eq_missing(new["label"]).mean() for labels in (final, new["llm"])]
    return [1 - declined.mean(), 1 - calls / len(new), final.ne_missing(new["llm"]).mean(), *right]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds banking77_test.parquet")
    parser.add_argument("--max-wrong", type=float, default=0.02)
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    messages = pl.read_parquet(options.data / "banking77_test.parquet")
    messages = messages.with_columns(pl.col("text").str.strip_chars()).unique("text", maintain_order=True)
    messages = messages.sort(pl.col("text").str.len_chars(), "text")  # less padding
    messages = messages.with_columns(embedding=np.concatenate(list(embedded(messages["text"]))))
    recorded = dict(messages.select("text", "llm").iter_rows())
    for seed in range(options.seeds):
        shuffled = messages.sample(fraction=1, shuffle=True, seed=seed)
        past, new = shuffled[:PAST_ROWS], shuffled[PAST_ROWS:]
        with ChatServer(lambda call: says(recorded[call.row])) as teacher, TemporaryDirectory() as folder:
            ours = with_demur(past, new, teacher, Path(folder), options.max_wrong, seed)
        rival = with_regression(past, new, options.max_wrong)
        figures = {
            "Demur": scored(new, *ours, len(teacher.calls)),
            "Logistic regression": scored(new, *rival, rival[0].sum()),
        }
        lines = ([name, *(f"{share:.1%}" for share in shares)] for name, shares in figures.items())
        print_table([f"Seed {seed}", *HEADER], lines)


if __name__ == "__main__":
    main()
