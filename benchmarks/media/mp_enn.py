"""`mp-enn` on a frozen ResNet-18: accuracy on CIFAR-10, human disagreement, and strange images."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scipy.stats import spearmanr

from benchmarks.media import cifar, ood
from benchmarks.media.baselines import SoftmaxHeads
from benchmarks.media.workbench import Workbench, entropy, print_table

PLOT = Path(__file__).parents[2] / "docs/images/vacuity-by-disagreement.png"
YAGER, DEMPSTER = "`mp-enn`, Yager", "`mp-enn`, Dempster"
PAPER = {YAGER: (0.278, 0.044), DEMPSTER: (0.263, 0.005)}


def by_tenth(vacuity, disagreement):
    """Many images have no dissenting vote; such ties are broken at random."""
    order = np.lexsort((np.random.default_rng(0).random(len(vacuity)), disagreement))
    return [part.mean() for part in np.array_split(vacuity[order], 10)]


def plot(tenths):
    figure = Figure(figsize=(6.4, 3.4), layout="constrained")
    axes = figure.subplots()
    for (name, values), style in zip(tenths.items(), ("o-", "s--"), strict=True):
        axes.plot(range(1, 11), values, style, label=name.removeprefix("`mp-enn`, "))
    axes.set(xticks=range(1, 11), ylim=0, ylabel="Mean vacuity", title="CIFAR-10H")
    axes.set_xlabel("Tenth of the test images, from least to most human disagreement")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    figure.savefig(PLOT, dpi=130)


def main():
    bench = Workbench(__doc__)
    files = {YAGER: cifar.train_mp_enn(bench, "yager"), DEMPSTER: cifar.train_mp_enn(bench, "dempster")}
    training = cifar.labelled(bench.data / "cifar10_train_a.npz", 10_000)
    test = cifar.labelled(bench.data / "cifar10_test.npz", 10_000)
    disagreement = entropy(np.load(bench.data / "cifar10h_votes.npy"))
    yager = files[YAGER]
    heads = SoftmaxHeads(yager.features(yager.rows(photo=training["image"])), training["label"])
    usual = ood.score(files, heads, test["image"])

    rows, tenths = [], {name: by_tenth(usual.doubts[name], disagreement) for name in files}
    for name, file in files.items():
        accuracy = np.mean(file.predicted(usual.outputs[name]) == test["label"])
        rho = spearmanr(usual.doubts[name], disagreement).statistic
        rows.append([name, f"{accuracy:.1%}", rho, PAPER[name][0], tenths[name][-1], PAPER[name][1]])
    accuracy = np.mean(heads.predicted(usual.features) == test["label"])
    rho = spearmanr(usual.doubts["Softmax entropy"], disagreement).statistic
    rows.append(["Softmax entropy", f"{accuracy:.1%}", rho, "", "", ""])
    print_table(["", "Accuracy", "ρ", "Paper", "Vacuity, most contested tenth", "Paper"], rows)
    plot(tenths)

    strange = cifar.strange_images(bench.data, 1000)
    ood.print_aurocs(usual, {name: ood.score(files, heads, images) for name, images in strange.items()})


if __name__ == "__main__":
    main()
