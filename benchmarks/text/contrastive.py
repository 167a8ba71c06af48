"""Whether contrastive tuning of the encoder pays at ten rows a class, on a quarter of the training file."""

import argparse
import time
from pathlib import Path

import numpy as np
import polars as pl
import torch

from benchmarks.markdown import print_table
from benchmarks.text import rival
from benchmarks.text.__main__ import fit_demur
from demur_model.nn.text_kernel import unit

STEPS, CLASSES_A_STEP, ROWS_A_CLASS, TEMPERATURE = 40, 16, 4, 0.1


def tune(embed, rows):
    """Khosla et al.'s supervised contrastive loss: a text should be nearest to those of its class."""
    random, by_class = np.random.default_rng(0), [part["text"] for part in rows.partition_by("label")]
    optimiser = torch.optim.AdamW(embed.model.requires_grad_().train().parameters(), 5e-5)
    labels = torch.arange(CLASSES_A_STEP).repeat_interleave(ROWS_A_CLASS)
    itself = torch.eye(len(labels), dtype=torch.bool)
    for _ in range(STEPS):
        chosen = random.choice(len(by_class), CLASSES_A_STEP, replace=False)
        texts = [str(text) for at in chosen for text in random.choice(by_class[at], ROWS_A_CLASS, False)]
        tokens = embed.tokenizer(texts, padding=True, truncation=True, max_length=32, return_tensors="pt")
        points = unit((embed.model(**tokens).last_hidden_state * tokens["attention_mask"][..., None]).sum(1))
        logits = (points @ points.T / TEMPERATURE).masked_fill(itself, -1e9)
        optimiser.zero_grad()
        (-logits.log_softmax(1)[(labels[:, None] == labels) & ~itself].mean()).backward()
        optimiser.step()
    embed.model.eval()
    embed.known.clear()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    pool = pl.read_parquet(parser.parse_args().data / "banking77_train.parquet")
    is_scored, embed, lines = pl.int_range(pl.len()) % 4 == 0, rival.Embedder(), []
    scored, rows = pool.filter(is_scored), pool.filter(~is_scored).sample(fraction=1, shuffle=True, seed=0)
    rows = rows.filter(pl.int_range(pl.len()).over("label") < 10)
    torch.manual_seed(0)
    for name in ("Frozen", "Tuned"):
        started = time.process_time()
        if name == "Tuned":
            tune(embed, rows)
        answer = fit_demur(embed, rows)
        seconds, (labels, scores) = time.process_time() - started, answer(scored["text"])
        wrong = (labels != scored["label"].to_numpy())[np.argsort(-scores)]
        answered = np.flatnonzero(wrong.cumsum() <= 0.05 * np.arange(1, len(wrong) + 1)).max() + 1
        lines.append([name, f"{1 - wrong.mean():.1%}", f"{1 - answered / len(wrong):.1%}", f"{seconds:.0f}"])
    print_table(["Encoder", "Right", "Declined for 5% wrong", "CPU seconds to train"], lines)


if __name__ == "__main__":
    main()
