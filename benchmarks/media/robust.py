"""The default recipe and the default image encoder on CIFAR-10, against strange images."""

import numpy as np
import onnx_ir as ir
from scipy.stats import spearmanr

from benchmarks.media import cifar, ood
from benchmarks.media.baselines import SoftmaxHeads
from benchmarks.media.workbench import Workbench, entropy, print_table, session_from

TRAINING_IMAGES, TEST_IMAGES, STRANGE_IMAGES = 6000, 2000, 400


def without(file, *parts):
    """Moves the limit at which each of these parts starts to doubt out of reach."""
    model, features = file.graph()
    for part in parts:
        start = model.graph.initializers[f"demur.classifier.{part}.start"]
        start.const_value = ir.tensor(np.full_like(start.const_value.numpy(), 1e3), name=start.name)
    return session_from(model, features)


def main():
    bench = Workbench(__doc__)
    training = cifar.labelled(bench.data / "cifar10_train_a.npz", TRAINING_IMAGES)
    test = cifar.labelled(bench.data / "cifar10_test.npz", TEST_IMAGES)
    file = bench.train("cifar-robust", training, images={"photo": "image"})
    heads = SoftmaxHeads(file.features(file.rows(photo=training["image"])), training["label"])

    files = {"`robust`": file}
    variants = {
        "no gate": without(file, "gate"),
        "no gate or familiarity": without(file, "gate", "familiarity"),
    }
    usual = ood.score(files, heads, test["image"], variants)
    outputs = usual.outputs["`robust`"]
    wrong, answered = file.predicted(outputs) != test["label"], ~outputs["abstain"]
    disagreement = entropy(np.load(bench.data / "cifar10h_votes.npy")[:TEST_IMAGES])
    shares = [f"{share:.1%}" for share in (1 - wrong.mean(), answered.mean(), wrong[answered].mean())]
    print_table(
        ["Accuracy", "Answered", "Error among the answered", "ρ with vote entropy"],
        [[*shares, spearmanr(outputs["vacuity"], disagreement).statistic]],
    )

    sets = cifar.strange_images(bench.data, STRANGE_IMAGES)
    strange = {name: ood.score(files, heads, images, variants) for name, images in sets.items()}
    ood.print_aurocs(usual, strange)
    abstained = [f"{scored.outputs['`robust`']['abstain'].mean():.0%}" for scored in strange.values()]
    print_table(["", *strange], [["`robust` abstains on", *abstained]])


if __name__ == "__main__":
    main()
