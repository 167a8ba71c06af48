"""`mp-enn` trained on SNLI, against the disagreement of ChaosNLI's hundred votes a pair."""

import numpy as np
import polars as pl
from scipy.stats import spearmanr

from benchmarks.media.baselines import SoftmaxHeads
from benchmarks.media.workbench import Workbench, entropy, print_table
from demur_training.fit.encoders.text_networks import DEFAULT_TEXT_ENCODER

ENCODERS = ("cross-encoder/nli-MiniLM2-L6-H768", DEFAULT_TEXT_ENCODER)
TRAINING_PAIRS, TEST_PAIRS = 4000, 1000


def pairs(table):
    return [table["premise"], table["hypothesis"]]


def main():
    bench = Workbench(__doc__)
    training = pl.read_parquet(bench.data / "snli_train.parquet").sample(TRAINING_PAIRS, seed=0)
    test = pl.read_parquet(bench.data / "snli_test.parquet").sample(TEST_PAIRS, seed=0)
    chaos = pl.read_parquet(bench.data / "chaosnli.parquet")
    disagreement = entropy(chaos.select("^votes_.*$").to_numpy())
    rows = []
    for encoder in ENCODERS:
        file = bench.train(
            f"snli-{encoder.rpartition('/')[2]}",
            training.select("premise", "hypothesis", "label"),
            texts={"pair": "premise,hypothesis"},
            encoders={"pair": encoder},
            recipe="mp-enn",
        )
        heads = SoftmaxHeads(file.features(file.rows(pair=pairs(training))), training["label"].to_numpy())
        accuracy = np.mean(file.predicted(file.score(pair=pairs(test))) == test["label"].to_numpy())
        vacuity = file.score(pair=pairs(chaos))["vacuity"]
        softmax = heads.doubts(file.features(file.rows(pair=pairs(chaos))))["Softmax entropy"]
        rhos = [spearmanr(doubt, disagreement).statistic for doubt in (vacuity, softmax)]
        rows.append([f"`{encoder}`, frozen", f"{accuracy:.1%}", *rhos])
    rows.append(["Paper: RoBERTa, fine-tuned", "", 0.346, 0.390])
    print_table(["Encoder", "SNLI accuracy", "ρ, vacuity", "ρ, softmax entropy"], rows)


if __name__ == "__main__":
    main()
