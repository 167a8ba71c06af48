"""Flip some labels, and see who finds them: `--suspects`, or cleanlab on a rival's probabilities."""

import argparse
import re
import tempfile
from contextlib import redirect_stderr
from io import StringIO
from pathlib import Path

import numpy as np
import pandas as pd
from catboost import CatBoostClassifier
from cleanlab.count import num_label_issues
from cleanlab.rank import get_label_quality_scores
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score
from sklearn.model_selection import StratifiedKFold, cross_val_predict

import demur
from benchmarks.markdown import print_table

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
FOLDS = StratifiedKFold(5, shuffle=True, random_state=0)


def by_catboost(rows: pd.DataFrame, labels: np.ndarray) -> np.ndarray:
    words = list(rows.select_dtypes(exclude=["number", "bool"]))
    rows = rows.astype(dict.fromkeys(words, object)).fillna(dict.fromkeys(words, "missing"))
    model = CatBoostClassifier(300, one_hot_max_size=16, thread_count=1, verbose=0, allow_writing_files=False)
    return cross_val_predict(
        model, rows, labels, cv=FOLDS, method="predict_proba", params={"cat_features": words}
    )


def by_embeddings(rows: pd.DataFrame, labels: np.ndarray) -> np.ndarray:
    import torch
    from transformers import AutoModel, AutoTokenizer

    tokenize, network, parts = AutoTokenizer.from_pretrained(ENCODER), AutoModel.from_pretrained(ENCODER), []
    for start in range(0, len(rows), 16):
        tokens = tokenize(rows["text"].iloc[start : start + 16].tolist(), padding=True, return_tensors="pt")
        with torch.no_grad():
            parts.append((network(**tokens).last_hidden_state * tokens["attention_mask"][..., None]).sum(1))
    features = torch.nn.functional.normalize(torch.cat(parts)).numpy()
    model = LogisticRegression(C=10, max_iter=1000)
    return cross_val_predict(model, features, labels, cv=FOLDS, method="predict_proba")


def measure(path: Path, count: int, share: float, seed: int) -> list[str]:
    table, random = pd.read_parquet(path), np.random.default_rng(seed)
    if is_text := "text" in table:  # whole intents, so that each keeps its rows
        intents = random.permutation(table["label"].unique().tolist())[: count // 130]
        table = table.loc[table["label"].isin(intents), ["text", "label"]]
    table = table.sample(min(count, len(table)), random_state=seed, ignore_index=True)
    labels, classes = pd.factorize(table.pop("label"))
    flipped = random.permutation(len(table)) < share * len(table)
    labels = (labels + flipped * random.integers(1, len(classes), len(table))) % len(classes)

    options = {"texts": {"text": "text"}, "encoders": {"text": ENCODER}} if is_text else {}
    with tempfile.TemporaryDirectory() as folder, redirect_stderr(StringIO()) as said:
        output, listed = Path(folder, "model.onnx"), Path(folder, "suspects.parquet")
        demur.train(table.assign(label=labels), label="label", output=output, suspects=listed, **options)
        ours = (
            pd.read_parquet(listed).set_index("_row")["_score"].reindex(table.index, fill_value=0).to_numpy()
        )
    estimate = re.findall(r"about\s+([\d.]+%)", said.getvalue())[-1] + " (warns)" * (
        "About" in said.getvalue()
    )
    rival = (by_embeddings if is_text else by_catboost)(table, labels)
    row = [path.stem, f"{estimate} / {num_label_issues(labels, rival) / len(labels):.0%}"]
    if share:
        both = ours, 1 - get_label_quality_scores(labels, rival)
        row.append(" / ".join(f"{flipped[np.argsort(-each)[: flipped.sum()]].mean():.1%}" for each in both))
        row.append(" / ".join(f"{average_precision_score(flipped, each):.3f}" for each in both))
    return row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", type=Path, nargs="+", help="Parquet, with `label`, and `text` for a text")
    parser.add_argument("--rows", type=int, default=2000)
    parser.add_argument("--flipped", type=float, default=0.1)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    rows = (measure(path, options.rows, options.flipped, options.seed) for path in options.files)
    print_table(
        ["Demur / cleanlab", "Share called wrong", "Flipped among the first", "Average precision"], rows
    )


if __name__ == "__main__":
    main()
