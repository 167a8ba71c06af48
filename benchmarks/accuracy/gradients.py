"""Plot the largest partial derivative of each rule against the conflict between two sources."""

import argparse
from pathlib import Path

import torch
from matplotlib.figure import Figure

from demur_model.nn.fusion import Dempster, Rule, Yager
from demur_model.nn.opinion import Opinion


def largest_derivative(rule: Rule, kappa: float) -> float:
    """Of a fused mass by a source's mass, for two sources that are equally sure of different classes."""

    def fuse(masses: torch.Tensor) -> torch.Tensor:
        return torch.cat(rule(Opinion(masses[None, :, :2], masses[None, :, 2:])), 1)

    sure = kappa**0.5
    masses = torch.tensor([[sure, 0, 1 - sure], [0, sure, 1 - sure]], dtype=torch.float64)
    return float(torch.autograd.functional.jacobian(fuse, masses).abs().max())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, default=Path("docs/images/gradients.png"))
    conflicts = torch.linspace(-3, 8.6, 60, dtype=torch.float64).sigmoid()
    figure = Figure(figsize=(6.4, 3.4), dpi=130, layout="constrained")
    axes = figure.subplots()
    axes.plot(conflicts, 1 / (1 - conflicts), ":", color="grey", label="1 / (1 − κ)")
    for rule in (Dempster(), Yager()):
        slopes = [largest_derivative(rule, kappa) for kappa in conflicts.tolist()]
        axes.plot(conflicts, slopes, label=type(rule).__name__)
    axes.set(xscale="logit", yscale="log", xlabel="Conflict κ", ylabel="Largest partial derivative")
    ticks = [0.1, 0.5, 0.9, 0.99, 0.999, 0.9998]
    axes.set_xticks(ticks, map(str, ticks))
    axes.minorticks_off()
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    figure.savefig(parser.parse_args().output)


if __name__ == "__main__":
    main()
