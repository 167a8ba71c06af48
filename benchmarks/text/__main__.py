"""Banking77: Demur's model beside the rival's, under the rival's test, over several draws of the rows."""

import argparse
from functools import partial
from pathlib import Path
from random import Random

import numpy as np
import polars as pl
import torch
from sklearn.metrics import roc_auc_score

from benchmarks.markdown import print_table
from benchmarks.text import rival
from demur_model.nn.decision import decide
from demur_model.nn.features import Features
from demur_model.nn.text_kernel import unit
from demur_training.data.loading import load_training
from demur_training.data.selection import Selection
from demur_training.fit import pipeline
from demur_training.fit.encoders.networks import choose_networks
from demur_training.fit.recipes import choose_recipe
from demur_training.reporter import Reporter

QUIET = Reporter(quiet=True)
CALIBRATION_ROWS, ODD_CLASSES, BOUNDS = 2000, 15, (0.03, 0.05)
# Not the phrases that training adds.
GREETINGS = ("Hi,", "Hello,", "Good morning,", "Dear support team,", "Hey there!")
SIGNATURES = (
    "Thanks, Sam",
    "Best regards, Maria Lopez",
    "Kind regards,\nJ. Smith",
    "Thank you! Priya",
    "Cheers, Tom",
)


class Remembering(torch.nn.Module):
    """Demur's network, which shares the rival's embeddings where both read the same tokens."""

    def __init__(self, network, known):
        super().__init__()
        self.network, self.known = network, known

    def forward(self, tokens):
        keys = [tuple(ids[(mask > 0) & (ids != self.network.unknown)].tolist()) for ids, mask, _ in tokens]
        if new := [place for place, key in enumerate(keys) if key not in self.known]:
            self.known |= zip([keys[place] for place in new], unit(self.network(tokens[new])), strict=True)
        return torch.stack([self.known[key] for key in keys])


def fit_demur(embed, rows):
    """The score is the largest belief at caution 0, which is what a certificate thresholds."""
    recipe = choose_recipe({"caution": 0, "text_prefix": embed.prefix})
    dataset = load_training(rows, Selection("label", texts={"text": ["text"]}), reporter=QUIET)
    choice = {"text": (embed.model, embed.tokenizer)}
    dataset, networks = choose_networks(dataset, choice, recipe.settings, QUIET)
    trained = pipeline.fit(dataset, recipe, {"text": Remembering(networks["text"], embed.known)}, QUIET)

    @torch.no_grad()
    def answer(texts):
        tokens = torch.tensor(np.stack([dataset.views[0].to_row(text) for text in texts]))
        order = tokens[:, 1].sum(1).argsort()
        parts = map(trained.encoders.each[0], tokens[order].split(32))
        features = Features(*map(torch.cat, zip(*parts, strict=True))).take(order.argsort())
        outputs = decide(trained.fitted.classifier, features)
        return np.array(dataset.classes)[outputs["label_index"]], outputs["belief"].amax(1).numpy()

    return answer


def usual_figures(answer, calibration, test, far):
    random, truth = Random(0), test["label"].to_numpy()
    labels, scores = answer(calibration["text"])
    limits = [rival.threshold(scores, labels != calibration["label"].to_numpy(), bound) for bound in BOUNDS]
    labels, scores = answer(test["text"])
    figures = {"Right": np.mean(labels == truth)}
    for bound, limit in zip(BOUNDS, limits, strict=True):
        answered = scores >= limit
        figures[f"Declined at a bound of {bound:.0%}"] = 1 - answered.mean()
        figures[f"… wrong among the rest ({bound:.0%})"] = (labels != truth)[answered].sum() / max(
            1, answered.sum()
        )
    if far is None:
        return figures
    changed = {
        "an emoji": [f"{text} {random.choice('🙂😡👍🙏')}" for text in test["text"]],
        "a greeting and a signature": [
            f"{random.choice(GREETINGS)} {text} {random.choice(SIGNATURES)}" for text in test["text"]
        ],
    }
    for name, texts in changed.items():
        labels, scores = answer(texts)
        figures[f"Right with {name}"] = np.mean(labels == truth)
        figures[f"Declined at 5% with {name}"] = np.mean(scores < limits[-1])
    return figures | {"Unrelated sentences answered at 5%": np.mean(answer(far)[1] >= limits[-1])}


def odd_class_figures(fit, rows, calibration, test, odd):
    """The `odd` classes have no rows, and then one or two each."""
    is_odd, in_test = pl.col("label").is_in(odd), test["label"].is_in(odd).to_numpy()
    unseen = roc_auc_score(in_test, -fit(rows.filter(~is_odd))(test["text"])[1])
    few = pl.int_range(pl.len()).over("label") <= pl.col("label").is_in(odd[::2]).cast(int)
    answer, usual = fit(rows.filter(~is_odd | few)), calibration.filter(~is_odd)
    labels, scores = answer(usual["text"])
    limit = rival.threshold(scores, labels != usual["label"].to_numpy(), BOUNDS[-1])
    labels, scores = answer(test.filter(is_odd)["text"])
    right = labels == test.filter(is_odd)["label"].to_numpy()
    return {
        "AUROC for unseen classes": unseen,
        "Classes of one or two rows: right": right.mean(),
        "… answered rightly at 5%": np.mean(right & (scores >= limit)),
        "… answered wrongly at 5%": np.mean(~right & (scores >= limit)),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--rows", type=int, nargs="+", default=[10, 200], help="the most of a class")
    parser.add_argument("--draws", type=int, nargs="+", default=[12, 2], help="for each of --rows")
    parser.add_argument("--encoder", default=rival.ENCODER)
    parser.add_argument("--prefix", default="")
    parser.add_argument("--choosing", action="store_true", help="score on a part of the training file")
    options = parser.parse_args()
    pool, test = (pl.read_parquet(options.data / f"banking77_{part}.parquet") for part in ("train", "test"))
    far = pl.read_parquet(options.data / "snli_train.parquet")["hypothesis"][:500]
    if options.choosing:
        is_scored = pl.int_range(pl.len()) % 4 == 0
        pool, test, far = pool.filter(~is_scored), pool.filter(is_scored), None
    embed = rival.Embedder(options.encoder, options.prefix)
    for most, draws in zip(options.rows, options.draws, strict=True):
        found = {"Rival": [], "Demur": []}
        for draw in range(draws):
            shuffled = pool.sample(fraction=1, shuffle=True, seed=draw)
            calibration = shuffled[:CALIBRATION_ROWS]
            rows = shuffled[CALIBRATION_ROWS:].filter(pl.int_range(pl.len()).over("label") < most)
            odd = Random(draw).sample(sorted(set(pool["label"])), ODD_CLASSES)
            for name, fit in (
                ("Rival", partial(rival.fit, embed)),
                ("Demur", partial(fit_demur, embed)),
            ):
                figures = usual_figures(fit(rows), calibration, test, far)
                if not options.choosing:
                    figures |= odd_class_figures(fit, rows, calibration, test, odd)
                found[name].append(figures)
        means = [pl.DataFrame(each).mean().row(0, named=True) for each in found.values()]
        print_table(
            [f"{len(rows):,} rows, {draws} draws", *found],
            [[name, *(f"{each[name]:.1%}" for each in means)] for name in means[0]],
        )


if __name__ == "__main__":
    main()
