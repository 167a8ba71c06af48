"""Peak memory of `demur train` on 2,000 and 20,000 images, from each kind of file."""

import argparse
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from benchmarks.markdown import print_table

COUNTS = (2000, 20_000)
SIDE = 96
SOURCES = {".npz arrays": "images.npz", "Parquet bytes": "images.parquet", "Class folders": "images"}


def write_inputs(data, folder):
    """CIFAR-10's training images, enlarged, and an encoder so small that the images would stand out."""
    import numpy as np
    import polars as pl
    import transformers
    from PIL import Image

    from tests.support.media import encoded

    parts = [dict(np.load(data / f"cifar10_train_{part}.npz")) for part in "ab"]
    labels = np.concatenate([part["label"] for part in parts])
    images = np.stack(
        [Image.fromarray(each).resize((SIDE, SIDE)) for part in parts for each in part["image"]]
    )
    files = [encoded(image, compress_level=0) for image in images]
    for count in COUNTS:
        for row in range(count):
            path = folder / f"{count}/images/{labels[row]}/{row}.png"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(files[row])
        np.savez(folder / f"{count}/images.npz", image=images[:count], label=labels[:count])
        table = pl.DataFrame({"image": files[:count], "label": labels[:count]})
        table.write_parquet(folder / f"{count}/images.parquet", row_group_size=1000, compression="snappy")
    config = transformers.ResNetConfig(embedding_size=4, hidden_sizes=[8, 16], depths=[1, 1], image_size=SIDE)
    transformers.AutoModel.from_config(config).save_pretrained(folder / "encoder")
    (folder / "config.toml").write_text("epochs = 3")


def peak_megabytes(source, folder):
    command = [sys.executable, "-m", "demur", "train", source, "--label", "label", "--image", "photo=image"]
    command += ["--encoder", f"photo={folder / 'encoder'}", "--recipe", "mp-enn"]
    command += ["--config", folder / "config.toml", "-o", folder / "model.onnx"]
    with subprocess.Popen(command, stdout=sys.stderr) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"Training on {source} failed.")
    return usage.ru_maxrss * 1024 / 1e6


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    data = parser.parse_args().data
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        # A child starts with its parent's peak, so the parent never holds the images.
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            pool.submit(write_inputs, data, folder).result()
        rows = {"The pixels, if held at once": [count * SIDE * SIDE * 3 / 1e6 for count in COUNTS]}
        for title, name in SOURCES.items():
            rows[title] = [peak_megabytes(folder / str(count) / name, folder) for count in COUNTS]
    print_table(
        ["Peak memory", *(f"{count:,} images" for count in COUNTS), "Ratio"],
        [
            [title, f"{few:.0f} MB", f"{many:.0f} MB", f"{many / few:.2f}"]
            for title, (few, many) in rows.items()
        ],
    )


if __name__ == "__main__":
    main()
