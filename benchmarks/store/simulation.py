"""The live check of a 10% bound, on made-up labels whose true error is known."""

import argparse

import numpy as np

from benchmarks.markdown import print_table
from demur_service.store.evidence import AuditTrials, first_alarm, intervals
from demur_service.store.live_check import ALPHA

BOUND = 0.1


def labelled(wrong, has_label=None):
    known = np.ones(len(wrong), np.bool_) if has_label is None else has_label
    return AuditTrials(known, known & ~wrong, known & wrong, ~known, ~known)


def alarm_at(trials, random=None):
    """After how many rows the status is `broken`. With `random`, the queue has shuffled them too."""
    orders = [np.arange(len(trials.labelled))]
    orders += [random.permutation(orders[0])] if random else []
    alarms = [first_alarm(trials.take(order), BOUND, ALPHA / 2) for order in orders]
    return min((alarm.stop for alarm in alarms if alarm), default=np.inf)


def holding_at(trials):
    stops = np.arange(10, len(trials.labelled) + 1, 10)
    holds = intervals(trials, stops, ALPHA / 2)[:, 1] <= BOUND
    return stops[holds.argmax()] if holds.any() else np.inf


def ever(wrong_status):
    return f"{np.isfinite(wrong_status).mean():.1%}"


def spread(delays):
    return "{:.0f} ({:.0f})".format(*np.quantile(delays, [0.5, 0.9], method="higher"))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=2000)
    runs, random = range(parser.parse_args().runs), np.random.default_rng(0)

    def errors(*stretches):
        return np.concatenate([random.random(rows) < error for rows, error in stretches])

    def complaints():
        wrong = errors((10_000, BOUND))
        return labelled(wrong, wrong)

    def hard_rows_skipped():
        wrong = errors((2000, 0.12))
        return labelled(wrong, ~wrong | (random.random(len(wrong)) < 0.3))

    few = runs[::4]
    false = {
        "`broken`: 10,000 labels at 10%": [alarm_at(labelled(errors((10_000, BOUND))), random) for _ in runs],
        "`broken`: the same, but only wrong answers get a label": [
            alarm_at(complaints(), random) for _ in few
        ],
        "`holding`: 2,000 labels at 10.1%": [holding_at(labelled(errors((2000, 0.101)))) for _ in few],
        "`holding`: 12%, and 70% of wrong answers are skipped": [
            holding_at(hard_rows_skipped()) for _ in few
        ],
    }
    print_table(
        ["False status", "Runs", "Ever shown"],
        [[name, f"{len(at):,}", ever(at)] for name, at in false.items()],
    )

    delays = {
        "`broken`: 25%": [alarm_at(labelled(errors((1000, 0.25)))) for _ in runs],
        **{
            f"`broken`: 25%, after 2,000 at {good:.0%}": [
                alarm_at(labelled(errors((2000, good), (1000, 0.25)))) - 2000 for _ in runs
            ]
            for good in (0.06, 0.0)
        },
        "`broken`: 15%": [alarm_at(labelled(errors((4000, 0.15)))) for _ in few],
        **{
            f"`holding`: {good:.0%}": [holding_at(labelled(errors((2000, good)))) for _ in few]
            for good in (0.02, 0.05)
        },
    }
    print_table(
        ["True status", "Labels, median (90th percentile)"],
        [[name, spread(at)] for name, at in delays.items()],
    )


if __name__ == "__main__":
    main()
