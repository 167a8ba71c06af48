"""`demur label`, and then a served cascade, against a real server of chat completions."""

import argparse
import tempfile
from collections import Counter
from pathlib import Path

import polars as pl

import demur
from benchmarks.markdown import print_table
from tests.service.votes import write_model
from tests.support.server import Server

CLASSES = ("card_arrival", "exchange_rate", "terminate_account")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds banking77_test.parquet")
    parser.add_argument("fallback", type=Path, help="the TOML file that names the server")
    parser.add_argument("--rows", type=int, default=30)
    options = parser.parse_args()
    messages = pl.read_parquet(options.data / "banking77_test.parquet", columns=["text", "label"])
    messages = messages.filter(pl.col("label").is_in(CLASSES)).sample(options.rows, seed=0)
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder) / "labelled.csv"
        rows = demur.label(messages, fallback=options.fallback, classes=CLASSES, output=output)
        # This model declines a row of small votes, which the server then gets as named cells.
        model = write_model(Path(folder) / "votes.onnx", CLASSES, ["left"])
        with Server(model, "--fallback", options.fallback) as server, demur.Client(server.url) as client:
            answers = [client.predict([{"left": [size / 10, 0, 0]}]).predictions[0] for size in range(5)]
            tokens = int(server.metric("demur_fallback_tokens_total"))
    served = dict(Counter(each.fallback.error or "a class" for each in answers))
    right = (rows["label"] == rows["_input_label"]).sum()
    print_table(
        ["Messages", "Given a class", "The true one", "Declined rows, served", "Their tokens"],
        [[len(rows), rows["label"].count(), right, served, tokens]],
    )


if __name__ == "__main__":
    main()
