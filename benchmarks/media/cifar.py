"""The CIFAR-10 images that the benchmarks train and score on."""

import numpy as np

RESNET = "microsoft/resnet-18"
SHARED_SETS = {"CIFAR-100": "cifar100", "DTD": "dtd", "MNIST": "mnist", "Fashion": "fashion_mnist"}


def labelled(path, count):
    with np.load(path) as arrays:
        return {"image": arrays["image"][:count], "label": arrays["label"][:count]}


def strange_images(folder, count):
    """A seeded sample of each shared set, and ODIN's two kinds of noise."""
    found = {}
    for title, name in SHARED_SETS.items():
        with np.load(folder / f"ood_{name}.npz") as arrays:
            found[title] = np.random.default_rng(0).permutation(arrays["image"])[:count]
    shape = (count, 32, 32, 3)
    found["Gaussian"] = (255 * np.random.default_rng(1).normal(0.5, 1, shape).clip(0, 1)).astype(np.uint8)
    found["Uniform"] = np.random.default_rng(2).integers(0, 256, shape, np.uint8)
    return found


def train_mp_enn(bench, fusion):
    return bench.train(
        f"cifar-mp-enn-{fusion}",
        labelled(bench.data / "cifar10_train_a.npz", 10_000),
        images={"photo": "image"},
        encoders={"photo": RESNET},
        recipe="mp-enn",
        fusion=fusion,
    )
