"""The policies on four tables with a rare class, beside CatBoost under the same rules. It resumes."""

import argparse
import json
import tempfile
from pathlib import Path

import numpy as np
from scipy.stats import binom
from sklearn.model_selection import train_test_split

import demur
from benchmarks.markdown import print_table
from benchmarks.tables.methods import fitted_catboost, split

TABLES, MAX_MISS = ("milling", "thyroid", "loans", "churn"), 0.1
MISS, FALSE_ALARM, REVIEW = 20, 1, 0.25
REVIEW_SHARE, CONFIDENCE, CALIBRATION_SHARE = 0.1, 0.95, 0.25


def score(is_rare, says_rare, abstains):
    misses, false_alarms = is_rare & ~says_rare & ~abstains, ~is_rare & says_rare & ~abstains
    return {
        "missed": misses.sum() / is_rare.sum(),
        "answered": 1 - abstains.mean(),
        "cost": 1000 * (MISS * misses + FALSE_ALARM * false_alarms + REVIEW * abstains).mean(),
    }


def with_demur(train, test, rare, seed, **policy):
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "model.onnx")
        model = demur.train(train, label="label", seed=seed, output=output, quiet=True, **policy).model
    said = model.predict(test).to_pandas()
    return score((test.label == rare).to_numpy(), (said.label == rare).to_numpy(), said.abstain.to_numpy())


def catboost_with_bound(train, test, rare, seed, bound):
    """It abstains where it would clear a row whose chance of being rare is over the same order statistic."""
    fewest = np.ceil(np.log(1 - CONFIDENCE) / np.log(1 - bound))
    share = max(CALIBRATION_SHARE, (fewest + 1) / (train.label == rare).sum())
    fit, held = train_test_split(train, test_size=share, stratify=train.label, random_state=seed)
    probabilities = fitted_catboost(fit, seed)
    scores = np.sort(probabilities(held[held.label == rare])[rare])
    allowed = (binom.cdf(np.arange(len(scores)), len(scores), bound) <= 1 - CONFIDENCE).sum() - 1
    chance = probabilities(test)[rare].to_numpy()
    return score((test.label == rare).to_numpy(), chance > 0.5, (chance >= scores[allowed]) & (chance <= 0.5))


def catboost_with_costs(train, test, rare, seed):
    chance = fitted_catboost(train, seed)(test)[rare].to_numpy()
    expected = np.where(chance > 0.5, FALSE_ALARM * (1 - chance), MISS * chance)
    return score((test.label == rare).to_numpy(), chance > 0.5, expected > REVIEW)


def bound_study(train, test, rare, seed):
    own = with_demur(train, test, rare, seed, max_miss={rare: MAX_MISS})
    theirs = catboost_with_bound(train, test, rare, seed, MAX_MISS)
    return {
        f"{name.capitalize()}, %": [100 * own[name], 100 * theirs[name]] for name in ("missed", "answered")
    }


def policy_study(train, test, rare, seed):
    own = with_demur(train, test, rare, seed, costs={rare: MISS}, review_cost=REVIEW)
    answered = with_demur(train, test, rare, seed, review_share=REVIEW_SHARE)["answered"]
    return {
        "Cost of 1,000 rows": [own["cost"], catboost_with_costs(train, test, rare, seed)["cost"]],
        "`--review-share 0.1` declines, %": [100 * (1 - answered)],
    }


STUDIES = {"bound": bound_study, "policy": policy_study}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder of the tables")
    parser.add_argument("--study", choices=STUDIES, default="bound")
    parser.add_argument("--splits", type=int, default=5)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--results", type=Path, default=Path("build/rare-class"))
    options = parser.parse_args()
    options.results.mkdir(parents=True, exist_ok=True)
    rows = []
    for name in TABLES:
        runs = []
        for seed in range(options.first_seed, options.first_seed + options.splits):
            if not (stored := options.results / f"{name}-{seed}-{options.study}.json").exists():
                train, test = split(options.data / f"{name}.parquet", seed)
                rare = train.label.value_counts().idxmin()
                stored.write_text(json.dumps(STUDIES[options.study](train, test, rare, seed)))
            runs.append(json.loads(stored.read_text()))
        means = (np.mean([run[title] for run in runs], 0) for title in runs[0])
        rows.append([name, *(" / ".join(f"{each:.1f}" for each in pair) for pair in means)])
    print_table(["Demur / CatBoost", *runs[0]], rows)


if __name__ == "__main__":
    main()
