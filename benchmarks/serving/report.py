"""The benchmark's tables and its plot."""

from statistics import median

from benchmarks.serving.contenders import BARE_UVICORN, DEMUR, TUTORIAL

CONNECTIONS = (1, 32)
BARE_RUNTIME = "Bare ONNX Runtime (no HTTP)"
LIMITS = (BARE_RUNTIME, BARE_UVICORN)


def rates(results, name, connections):
    return [each["rate"] for each in results[name]["rounds"][str(connections)]]


def tables(results):
    lines = [
        "| Server | Req/s at 1 | p50 ms | p99 ms | Req/s at 32 | p50 ms | p99 ms | MB | Ready, s |",
        "|---|--:|--:|--:|--:|--:|--:|--:|--:|",
    ]
    for name, result in results.items():
        cells = [name]
        for rounds in result["rounds"].values():
            for figure, style in (("rate", ",.0f"), ("p50_ms", ".2f"), ("p99_ms", ".2f")):
                cells.append(
                    f"{median(each[figure] for each in rounds):{style}}" if figure in rounds[0] else ""
                )
        cells += [
            f"{result[key]:{style}}" if key in result else ""
            for key, style in (("mb", ".0f"), ("ready", ".1f"))
        ]
        lines.append(f"| {' | '.join(cells)} |")

    lines += [
        "",
        "| Demur's rate against | Connections | Median of the rounds | Range |",
        "|---|--:|--:|--:|",
    ]
    peers = [name for name in results if name not in (DEMUR, *LIMITS)]
    best = {count: max(peers, key=lambda name: median(rates(results, name, count))) for count in CONNECTIONS}
    for name, count in (*((name, count) for count, name in best.items()), (TUTORIAL, 32)):
        pairs = zip(rates(results, DEMUR, count), rates(results, name, count), strict=True)
        ratios = [ours / theirs for ours, theirs in pairs]
        lines.append(
            f"| {name} | {count} | {median(ratios):.2f} × | {min(ratios):.2f} to {max(ratios):.2f} |"
        )
    return "\n".join(lines)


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
