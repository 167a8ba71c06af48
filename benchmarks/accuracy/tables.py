"""Print the stored runs as the Markdown tables of README.md."""

import argparse
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np

from benchmarks.accuracy.ablation import VARIANTS
from benchmarks.accuracy.exported import RECIPES
from benchmarks.accuracy.protocol import NARROW, SETS
from benchmarks.accuracy.store import Run, Store
from benchmarks.markdown import print_table
from demur_training.evaluate import metrics

BASELINES = (
    "logistic regression",
    "guarded logistic regression",
    "gradient boosting",
    "softmax network",
    "MC dropout",
    "five-net ensemble",
)
METHODS = (*RECIPES, *BASELINES)

Figure = Callable[[Run], float]


def accuracy(condition: str) -> Figure:
    return lambda run: run.correct(condition).mean()


def answered(condition: str) -> Figure:
    return lambda run: 1 - run.answers[condition].abstain.mean()


def abstained(condition: str) -> Figure:
    return lambda run: run.answers[condition].abstain.mean()


def auroc(condition: str) -> Figure:
    return lambda run: metrics.auroc(run.answers[condition].doubt, run.answers["clean"].doubt)


def error_among_answered(run: Run) -> float:
    error = metrics.error_among_answered(run.correct(), ~run.answers["clean"].abstain)
    return np.nan if error is None else error


def calibration_error(run: Run) -> float:
    return metrics.calibration_error(run.answers["clean"].probability, run.correct())


def aurc(run: Run) -> float:
    return metrics.area_under_risk_coverage(run.answers["clean"].sureness, run.correct())


def trust_of_views(*, broken: bool) -> Figure:
    def figure(run: Run) -> float:
        views = run.answers["broken"].trust[:, :-1]
        healthy, faulty = np.split(views, [views.shape[1] - views.shape[1] // 2], 1)
        return (faulty if broken else healthy).mean()

    return figure


ROBUST_FIGURES = {
    "Rows answered": answered("clean"),
    "Error on all rows": lambda run: 1 - run.correct().mean(),
    "Error among the answered": error_among_answered,
    "Rows that abstain at σ = 10": abstained("noise 10"),
    "Rows answered with views missing": answered("missing"),
    "Rows answered with the same views broken": answered("broken"),
    "Trust in the broken views": trust_of_views(broken=True),
    "Trust in the others": trust_of_views(broken=False),
}
ABLATION_FIGURES = {
    "Clean": accuracy("clean"),
    "Conflictive": accuracy("conflictive"),
    "Missing": accuracy("missing"),
    "Broken": accuracy("broken"),
    "Answered": answered("clean"),
    "Error among them": error_among_answered,
}


def mean(runs: Iterable[Run], figure: Figure) -> str:
    values = [figure(run) for run in runs]
    return f"{100 * np.mean(values):.1f}" if values else "–"


def by_method(store: Store, title: str, cell: Callable[[list[Run], str], str], suffix: str = "") -> None:
    """`cell` gets a method's runs on a set, and the set's name."""
    rows = [
        [f"`{method}`" if method in RECIPES else method, *(cell(runs[name], name + suffix) for name in SETS)]
        for method in METHODS
        for runs in [{name: store.runs(name + suffix, method) for name in SETS}]
        if all(runs.values())
    ]
    print_table([title, *SETS.values()], rows)


def print_comparison(store: Store) -> None:
    def means(*figures: Figure) -> Callable[[list[Run], str], str]:
        return lambda runs, _: " / ".join(mean(runs, figure) for figure in figures)

    def with_deviation(runs: list[Run], _: str) -> str:
        values = [100 * run.correct().mean() for run in runs]
        return f"{np.mean(values):.2f} ± {np.std(values):.1f}"

    def at_equal_shares(runs: list[Run], name: str) -> str:
        errors = [
            metrics.error_at_coverage(run.answers["clean"].sureness, run.correct(), answered("clean")(robust))
            for run, robust in zip(runs, store.runs(name, "robust"), strict=False)
        ]
        return f"{100 * np.mean(errors):.2f} / {100 * np.mean([aurc(run) for run in runs]):.2f}"

    by_method(store, "Splits run", lambda runs, _: str(len(runs)))
    by_method(store, "Clean accuracy", with_deviation)
    by_method(
        store, "Conflictive / missing / broken", means(*map(accuracy, ("conflictive", "missing", "broken")))
    )
    by_method(store, "Error at `robust`'s share / AURC", at_equal_shares)
    by_method(store, "Calibration error / AUROC at σ = 1", means(calibration_error, auroc("noise 1")))
    by_method(store, "AUROC of unseen classes", means(auroc("unseen")), "-unseen")


def print_robust(store: Store) -> None:
    figures = [(title, figure, "") for title, figure in ROBUST_FIGURES.items()]
    figures += [
        ("Rows of unseen classes that abstain", abstained("unseen"), "-unseen"),
        ("Rows of known classes answered meanwhile", answered("clean"), "-unseen"),
    ]
    rows = [
        [title, *(mean(store.runs(name + suffix, "robust"), figure) for name in SETS)]
        for title, figure, suffix in figures
    ]
    print_table(["`robust`", *SETS.values()], rows)


def print_ablation(store: Store) -> None:
    rows = []
    for variant in VARIANTS:
        usual, unseen = (
            [run for name in SETS for run in store.runs(name + end, variant)] for end in ("", "-unseen")
        )
        cells = [mean(usual, figure) for figure in ABLATION_FIGURES.values()]
        narrow = mean(store.runs(NARROW, variant), abstained("noise 10"))
        rows.append([variant, *cells, mean(unseen, abstained("unseen")), narrow])
    print_table(["", *ABLATION_FIGURES, "Abstain, unseen classes", "Abstain, narrow views at σ = 10"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--results", type=Path, default=Path("build/accuracy"))
    store = Store(parser.parse_args().results)
    print_comparison(store)
    print_robust(store)
    print_ablation(store)


if __name__ == "__main__":
    main()
