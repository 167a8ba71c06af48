"""The default recipe and the default image encoder on CIFAR-10, against strange images."""

import numpy as np
from scipy.stats import spearmanr

from benchmarks.media import cifar, ood
from benchmarks.media.baselines import SoftmaxHeads
from benchmarks.media.workbench import Workbench, entropy, print_table

TRAINING_IMAGES, TEST_IMAGES, STRANGE_IMAGES = 6000, 2000, 400


def main():
    bench = Workbench(__doc__)
    training = cifar.labelled(bench.data / "cifar10_train_a.npz", TRAINING_IMAGES)
    test = cifar.labelled(bench.data / "cifar10_test.npz", TEST_IMAGES)
    file = bench.train("cifar-robust", training, images={"photo": "image"})
    heads = SoftmaxHeads(file.features(file.rows(photo=training["image"])), training["label"])

    outputs = file.score(photo=test["image"])
    wrong, answered = file.predicted(outputs) != test["label"], ~outputs["abstain"]
    disagreement = entropy(np.load(bench.data / "cifar10h_votes.npy")[:TEST_IMAGES])
    shares = [f"{share:.1%}" for share in (1 - wrong.mean(), answered.mean(), wrong[answered].mean())]
    print_table(
        ["Accuracy", "Answered", "Error among the answered", "ρ with vote entropy"],
        [[*shares, spearmanr(outputs["vacuity"], disagreement).statistic]],
    )

    files, strange = {"`robust`": file}, cifar.strange_images(bench.data, STRANGE_IMAGES)
    doubts = {name: ood.doubts(files, heads, images) for name, images in strange.items()}
    ood.print_aurocs(ood.doubts(files, heads, test["image"]), doubts)
    abstained = [f"{file.score(photo=images)['abstain'].mean():.0%}" for images in strange.values()]
    print_table(["", *strange], [["`robust` abstains on", *abstained]])


if __name__ == "__main__":
    main()
