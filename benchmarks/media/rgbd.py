"""NYU Depth v2: colour and depth, alone and fused, and with the depth camera missing or broken."""

import numpy as np
import polars as pl

from benchmarks.media.workbench import Workbench, print_table

COLUMNS = {"colour": "rgb_jpeg", "depth": "depth_png"}
CONFIG = {"image_size": 154}
NOISE_FRAMES = 40


def split(bench, name):
    table = pl.read_parquet(bench.data / "nyuv2.parquet").filter(split=name)
    return table.select(*COLUMNS.values(), label="class_name")


def train(bench, recipe, views=tuple(COLUMNS), table=None, name=None):
    images = {view: COLUMNS[view] for view in views}
    table = (split(bench, "train") if table is None else table).select(*images.values(), "label")
    name = name or f"nyu-{recipe}-{'-'.join(views)}"
    return bench.train(name, table, images=images, recipe=recipe, config=CONFIG)


def noise(count):
    frames = np.random.default_rng(0).integers(0, 256, (NOISE_FRAMES, 168, 224), np.uint8)
    return [frames[row % NOISE_FRAMES] for row in range(count)]


def of_another_class(table, seed=0):
    """For each row, the depth map of a random room of another class."""
    labels, random = table["label"].to_numpy(), np.random.default_rng(seed)
    return table["depth_png"].gather([random.choice(np.flatnonzero(labels != label)) for label in labels])


def figures(file, test, **cells):
    outputs = file.score(**cells)
    wrong, answered = file.predicted(outputs) != test["label"].to_numpy(), ~outputs["abstain"]
    sources = [source.name for source in file.whole.manifest.sources]
    trust = f"{outputs['source_trust'][:, sources.index('depth')].mean():.2f}" if "depth" in sources else ""
    return [*(f"{share:.1%}" for share in (1 - wrong.mean(), answered.mean(), wrong[answered].mean())), trust]


def main():
    bench = Workbench(__doc__)
    test = split(bench, "test")
    depths = {
        "Fused": test["depth_png"],
        "Fused, depth missing": [None] * len(test),
        "Fused, depth black": [np.zeros((168, 224), np.uint8)] * len(test),
        "Fused, depth pure noise": noise(len(test)),
        "Fused, depth of another class": of_another_class(test),
    }
    rows = []
    for view, column in COLUMNS.items():
        alone = figures(train(bench, "robust", [view]), test, **{view: test[column]})
        rows.append(["`robust`", f"Trained on {view} alone", *alone])
    for recipe in ("robust", "etmc"):
        fused = train(bench, recipe)
        for title, depth in depths.items():
            rows.append([f"`{recipe}`", title, *figures(fused, test, colour=test["rgb_jpeg"], depth=depth)])
    print_table(["Recipe", "", "Accuracy", "Answered", "Error among the answered", "Depth's trust"], rows)


if __name__ == "__main__":
    main()
