"""The benchmark's tables and its plot."""

from statistics import median

from benchmarks.markdown import print_table
from benchmarks.serving.contenders import DEMUR, TUTORIAL

CONNECTIONS = (1, 32)
BARE_RUNTIME = "Bare ONNX Runtime (no HTTP)"
EARLIER, ONE_WORKER = "Demur, the earlier checkout", "Demur, 1 worker"
NO_PEERS = (BARE_RUNTIME, EARLIER, ONE_WORKER)


def rates(results, name, connections):
    return [each["rate"] for each in results[name]["rounds"][str(connections)]]


def print_tables(results):
    header = [
        name for count in CONNECTIONS for name in (f"Requests/s at {count}", "p50 ms", "p99 ms", "CPU µs")
    ]
    print_table(
        ["Server", *header, "Peak MB", "Ready, s"], [[name, *_cells(results[name])] for name in results]
    )

    peers = [name for name in results if name not in (DEMUR, *NO_PEERS)]
    best = {count: max(peers, key=lambda name: median(rates(results, name, count))) for count in CONNECTIONS}
    rows = []
    others = [(count, name) for name in (EARLIER, ONE_WORKER, TUTORIAL) for count in CONNECTIONS]
    for count, name in (*best.items(), *(each for each in others if each[1] in results)):
        pairs = zip(rates(results, DEMUR, count), rates(results, name, count), strict=True)
        ratios = [ours / theirs for ours, theirs in pairs]
        rows.append([name, count, f"{median(ratios):.2f} ×", f"{min(ratios):.2f} to {max(ratios):.2f}"])
    print_table(["Demur's rate against", "Connections", "Median of the rounds", "Range"], rows)


def _cells(result):
    for rounds in result["rounds"].values():
        for figure, style in (("rate", ",.0f"), ("p50_ms", ".2f"), ("p99_ms", ".2f"), ("cpu_us", ".0f")):
            yield format(median(each[figure] for each in rounds), style) if figure in rounds[0] else ""
    for figure, style in (("mb", ".0f"), ("ready", ".1f")):
        yield format(result[figure], style) if figure in result else ""


def plot(results, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 3.1 * len(results)), layout="constrained")
    grid = figure.subplots(len(results), 2, sharey="row", squeeze=False)
    for row, (request, own) in zip(grid, results.items(), strict=True):
        names = [name for name in own if name not in NO_PEERS]
        for axes, count in zip(row, CONNECTIONS, strict=True):
            _bars(axes, names, [rates(own, name, count) for name in names])
            axes.set(title=f"{request.capitalize()}, {count} connection{'s' * (count > 1)}")
    figure.supxlabel("Requests a second (bar: median; ticks: rounds)", fontsize="medium")
    figure.savefig(path, dpi=130)


def _bars(axes, names, rounds):
    colours = ["#1f6feb" if name == DEMUR else "#b8c0cc" for name in names]
    axes.barh(names, list(map(median, rounds)), color=colours)
    for row, values in enumerate(rounds):
        axes.plot(values, [row] * len(values), "|", color="#24292f", markersize=6)
        label = f"{median(values):,.0f}"
        axes.annotate(label, (max(values), row), (6, 0), textcoords="offset points", va="center")
    axes.set(xlim=(0, 1.25 * max(map(max, rounds))), ylim=(len(names) - 0.4, -0.6))
    axes.spines[["top", "right"]].set_visible(False)
