"""What a user would write: a frozen encoder, logistic regression, and exact tests in a fixed sequence.

`python -m benchmarks.text.rival FILE` trains it, for timing.
"""

import sys

import numpy as np
import polars as pl
import torch
from scipy.stats import binom
from sklearn.linear_model import LogisticRegression
from transformers import AutoModel, AutoTokenizer

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
RISK = 0.05


class Embedder:
    def __init__(self, name=ENCODER, prefix=""):
        self.tokenizer, self.model = AutoTokenizer.from_pretrained(name), AutoModel.from_pretrained(name)
        self.prefix, self.known = prefix, {}

    def pooled(self, texts):
        batch = self.tokenizer([self.prefix + text for text in texts], padding=True, return_tensors="pt")
        states = self.model(**batch).last_hidden_state
        return torch.nn.functional.normalize((states * batch["attention_mask"][..., None]).sum(1))

    @torch.no_grad()
    def __call__(self, texts):
        """A text is encoded once in all draws. `known` is keyed by its tokens."""
        keys = list(map(tuple, self.tokenizer([self.prefix + text for text in texts])["input_ids"]))
        new = {key: text for key, text in zip(keys, texts, strict=True) if key not in self.known}
        order = sorted(new, key=len)
        for part in (order[start : start + 32] for start in range(0, len(order), 32)):
            self.known |= zip(part, self.pooled([new[key] for key in part]), strict=True)
        return np.stack([self.known[key] for key in keys])


def fit(embed, rows):
    """Returns a function from texts to their labels and scores."""
    model = LogisticRegression(C=100, max_iter=1000).fit(embed(rows["text"]), rows["label"])

    def answer(texts):
        probability = model.predict_proba(embed(texts))
        return model.classes_[probability.argmax(1)], probability.max(1)

    return answer


def threshold(scores, wrong, bound):
    """Of 50 quantiles, from the strictest that could pass with two errors until one fails."""
    passed = np.inf
    for candidate in np.quantile(scores, np.linspace(0.98, 0, 50)):
        answered = scores >= candidate
        if binom.cdf(2, answered.sum(), bound) <= RISK:
            if binom.cdf(wrong[answered].sum(), answered.sum(), bound) > RISK:
                break
            passed = candidate
    return passed


if __name__ == "__main__":
    fit(Embedder(), pl.read_parquet(sys.argv[1]))
