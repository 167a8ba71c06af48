"""The report's plots, as SVG data addresses.

No name of the user's is drawn here: those go in tables, where the browser has fonts for every script.
"""

import base64
import io
from typing import Any

import numpy as np
from matplotlib import colormaps, rc_context
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from demur_training import wording
from demur_training.certify.outcomes import Outcomes
from demur_training.certify.plan import Plan
from demur_training.evaluate import metrics

RIGHT, WRONG, INK, FAINT = "#1f6fb2", "#c8501e", "#1c2430", "#8a93a0"
MOST_POINTS = 500
PLANNED_ROWS = (100, 200, 500, 1000, 2000, 5000, 10_000)
# A fixed salt and no date make the same figures give the same page.
SVG_SETTINGS: dict[Any, Any] = {"svg.hashsalt": "demur", "svg.fonttype": "path"}


def risk_coverage(outcomes: Outcomes, max_error: float | None) -> str:
    figure, axes = _canvas("Share of rows answered", "Error among the answered")
    curve = metrics.risk_coverage(outcomes.belief, outcomes.correct)
    drawn = np.unique(np.linspace(0, len(curve.risk) - 1, MOST_POINTS).round().astype(np.intp))
    coverage, risk = np.append(0, curve.coverage[drawn]), np.append(curve.risk[0], curve.risk[drawn])
    axes.plot(coverage, risk, color=RIGHT, label="Answering the surest rows first")
    # The first few rows swing between 0 and 100%, and must not set the scale.
    highest = max(float(risk[coverage >= 0.05].max()), max_error or 0, 0.01)
    if max_error is not None:
        axes.axhline(max_error, color=FAINT, linestyle="--", label=f"Certified: {wording.stated(max_error)}")
    if (error := metrics.error_among_answered(outcomes.correct, outcomes.answered)) is not None:
        share = float(outcomes.answered.mean())
        label = f"This model: {wording.percent(share)} answered, {wording.percent(error)} wrong"
        axes.plot(share, error, "o", color=WRONG, markersize=8, label=label, clip_on=False, zorder=3)
        highest = max(highest, error)
    axes.set(xlim=(0, 1), ylim=(-0.02 * highest, 1.1 * highest))
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    return _as_address(figure)


def reliability(outcomes: Outcomes) -> str:
    figure, axes = _canvas("Probability given to the label", "Share that was right")
    diagram = metrics.reliability(outcomes.top_probability, outcomes.correct)
    axes.plot([0, 1], [0, 1], color=FAINT, linestyle="--", label="Perfect calibration")
    area = 8 + 300 * diagram.rows / diagram.rows.max()
    axes.scatter(
        diagram.confidence, diagram.accuracy, area, color=RIGHT, alpha=0.75, linewidths=0, clip_on=False
    )
    axes.plot([], [], "o", color=RIGHT, alpha=0.75, label="Rows of like probability; larger for more rows")
    axes.set(xlim=(0, 1), ylim=(0, 1))
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    return _as_address(figure)


def vacuity(outcomes: Outcomes) -> str:
    figure, axes = _canvas("Vacuity", "Share of each group")
    # The papers' recipes leave so little vacuity that only a log scale shows it.
    logarithmic = np.quantile(outcomes.vacuity, 0.95) < 0.2
    lowest = min(max(float(outcomes.vacuity.min()), 1e-12), 0.01) if logarithmic else 0
    edges = np.geomspace(lowest, 1, 21) if logarithmic else np.linspace(0, 1, 21)
    for rows, colour, name in ((outcomes.correct, RIGHT, "Right"), (~outcomes.correct, WRONG, "Wrong")):
        if count := int(rows.sum()):
            shares = np.histogram(outcomes.vacuity[rows].clip(lowest, 1), edges)[0] / count
            label = f"{name} label ({wording.counted(count, 'row')})"
            fill = to_rgba(colour, 0.15)
            axes.stairs(shares, edges, fill=True, facecolor=fill, edgecolor=colour, linewidth=2, label=label)
    axes.set(xscale="log" if logarithmic else "linear", xlim=(lowest, 1))
    return _as_address(figure)


def plan(planned: Plan) -> str:
    figure, axes = _canvas("Labelled rows to certify on", "Share of rows answered")
    bounds = sorted({line.max_error for line in planned.plans}, reverse=True)
    for bound, shade in zip(bounds, np.linspace(0.1, 0.85, len(bounds)), strict=True):
        rows, shares = zip(
            *((line.rows, line.answered) for line in planned.plans if line.max_error == bound), strict=True
        )
        label = f"At most {wording.stated(bound)} wrong"
        axes.plot(
            rows, shares, "o-", color=colormaps["viridis"](shade), markersize=4, label=label, clip_on=False
        )
    axes.set(xscale="log", ylim=(0, 1))
    axes.set_xticks(PLANNED_ROWS, [f"{rows:,}" for rows in PLANNED_ROWS])
    axes.minorticks_off()
    return _as_address(figure, columns=2)


def _canvas(across: str, up: str) -> tuple[Figure, Axes]:
    """Not through pyplot, which would pick a display and keep the figure."""
    figure = Figure(figsize=(5.6, 3.9), layout="constrained")
    axes = figure.subplots()
    axes.set(xlabel=across, ylabel=up, axisbelow=True)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color="#e6e9ee")
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    return figure, axes


def _as_address(figure: Figure, columns: int = 1) -> str:
    figure.legend(loc="outside upper left", ncols=columns, frameon=False, labelcolor=INK, fontsize=9.5)
    svg = io.BytesIO()
    with rc_context(SVG_SETTINGS):
        figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()
