"""The benchmark's tables and its plot."""

from statistics import median

from benchmarks.markdown import print_table
from benchmarks.serving.contenders import BARE_UVICORN, DEMUR, TUTORIAL

CONNECTIONS = (1, 32)
BARE_RUNTIME = "Bare ONNX Runtime (no HTTP)"
LIMITS = (BARE_RUNTIME, BARE_UVICORN)


def rates(results, name, connections):
    return [each["rate"] for each in results[name]["rounds"][str(connections)]]


def print_tables(results):
    header = [name for count in CONNECTIONS for name in (f"Requests/s at {count}", "p50 ms", "p99 ms")]
    print_table(
        ["Server", *header, "Peak MB", "Ready, s"], [[name, *_cells(results[name])] for name in results]
    )

    peers = [name for name in results if name not in (DEMUR, *LIMITS)]
    best = {count: max(peers, key=lambda name: median(rates(results, name, count))) for count in CONNECTIONS}
    rows = []
    for count, name in (*best.items(), (32, TUTORIAL)):
        pairs = zip(rates(results, DEMUR, count), rates(results, name, count), strict=True)
        ratios = [ours / theirs for ours, theirs in pairs]
        rows.append([name, count, f"{median(ratios):.2f} ×", f"{min(ratios):.2f} to {max(ratios):.2f}"])
    print_table(["Demur's rate against", "Connections", "Median of the rounds", "Range"], rows)


def _cells(result):
    for rounds in result["rounds"].values():
        for figure, style in (("rate", ",.0f"), ("p50_ms", ".2f"), ("p99_ms", ".2f")):
            yield format(median(each[figure] for each in rounds), style) if figure in rounds[0] else ""
    for figure, style in (("mb", ".0f"), ("ready", ".1f")):
        yield format(result[figure], style) if figure in result else ""


def plot(results, path):
    from matplotlib.figure import Figure

    names = [name for name in results if name not in LIMITS]
    figure = Figure(figsize=(9, 3.4), layout="constrained")
    for axes, count in zip(figure.subplots(1, 2, sharey=True), CONNECTIONS, strict=True):
        rounds = [rates(results, name, count) for name in names]
        axes.barh(
            names,
            list(map(median, rounds)),
            color=["#1f6feb" if name == DEMUR else "#b8c0cc" for name in names],
        )
        for row, values in enumerate(rounds):
            axes.plot(values, [row] * len(values), "|", color="#24292f", markersize=6)
            axes.annotate(
                f"{median(values):,.0f}", (max(values), row), (6, 0), textcoords="offset points", va="center"
            )
        axes.set(
            title=f"{count} connection{'s' * (count > 1)}", xlabel="Requests/s (bar: median; ticks: rounds)"
        )
        axes.set(xlim=(0, 1.2 * max(map(max, rounds))), ylim=(len(names) - 0.4, -0.6))
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=130)
