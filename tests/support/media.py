"""Made-up parts with a gauge, a photo, a depth map, a note and a pair of texts; and tiny encoders for them.

`python -m tests.support.media MODEL.onnx` trains a model of all five views.
"""

import base64
import io
import string
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from PIL import Image

GRADES = ("bent", "cracked", "sound")
WORDS = ("bent crooked warped", "cracked split broken", "sound good fine", "the part looks is very")
SELECTION = {
    "views": {"gauge": "gauge_*"},
    "images": {"photo": "photo_file", "depth": "depth_file"},
    "texts": {"note": "remark", "review": "question,answer"},
}


def encoded(picture, format="PNG", **options):
    content = io.BytesIO()
    (Image.fromarray(picture) if isinstance(picture, np.ndarray) else picture).save(
        content, format, **options
    )
    return content.getvalue()


def b64(content):
    return {"b64": base64.b64encode(content).decode()}


def scene(grade, random, height=40, width=48):
    """Waves from 0 to 1 that run across, down or aslant."""
    down, across = np.mgrid[0 : 1 : height * 1j, 0 : 1 : width * 1j]
    waves = np.sin(9 * (across, down, across + down)[grade] + random.uniform(0, 1))
    return (0.5 + 0.35 * waves + random.normal(0, 0.03, waves.shape)).clip(0, 1)


def photo(grade, random, **size):
    return (255 * scene(grade, random, **size)[:, :, None] * random.uniform(0.7, 1, 3)).astype(np.uint8)


def depth_map(grade, random):
    return (500 + 4000 * scene(grade, random)).astype(np.uint16)


def remark(grade, random):
    filler = random.choice(WORDS[-1].split(), random.integers(1, 4))
    return " ".join([*filler, random.choice(WORDS[grade].split())])


def write_parts(folder, rows=90, seed=0):
    """Writes parts.csv and its images, and returns its path. Every seed draws from the same distribution."""
    random = np.random.default_rng(seed)
    (folder / "images").mkdir(parents=True)
    records = []
    for row, grade in enumerate(random.permutation(rows) % len(GRADES)):
        files = {"photo_file": f"images/{row}.jpg", "depth_file": f"images/{row}.png"}
        (folder / files["photo_file"]).write_bytes(encoded(photo(grade, random), "JPEG"))
        (folder / files["depth_file"]).write_bytes(encoded(depth_map(grade, random)))
        gauges = {f"gauge_{index}": round(random.normal(grade, 0.6), 3) for index in range(2)}
        texts = {name: remark(grade, random) for name in ("remark", "question", "answer")}
        records.append({**gauges, **files, **texts, "grade": GRADES[grade]})
    pl.DataFrame(records).write_csv(folder / "parts.csv")
    return folder / "parts.csv"


def part_instances(table):
    return [
        {
            "gauge": [row["gauge_0"], row["gauge_1"]],
            "photo": b64((table.parent / row["photo_file"]).read_bytes()),
            "depth": b64((table.parent / row["depth_file"]).read_bytes()),
            "note": row["remark"],
            "review": [row["question"], row["answer"]],
        }
        for row in pl.read_csv(table).iter_rows(named=True)
    ]


def write_encoders(folder):
    """Untrained networks of three families, saved as a hub would hold them. Returns their folders."""
    import torch
    import transformers as hf

    torch.manual_seed(0)
    hf.utils.logging.disable_progress_bar()
    small = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "initializer_range": 0.2}
    marks = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
    letters = [start + letter for start in ("", "##") for letter in string.ascii_lowercase + "жук猫."]
    vocabulary = {token: index for index, token in enumerate([*marks, *" ".join(WORDS).split(), *letters])}
    stages = {"embedding_size": 8, "hidden_sizes": [8, 16], "depths": [1, 1], "layer_type": "basic"}
    text = {"vocab_size": len(vocabulary), "intermediate_size": 16, "max_position_embeddings": 32}
    configs = {
        "resnet": hf.ResNetConfig(**stages, image_size=32),
        "vit": hf.ViTConfig(**small, intermediate_size=16, image_size=32, patch_size=8),
        "bert": hf.BertConfig(**small, **text),
    }
    for name, config in configs.items():
        hf.AutoModel.from_config(config).save_pretrained(folder / name)
    hf.BertTokenizer(vocab=vocabulary).save_pretrained(folder / "bert")
    return {name: folder / name for name in configs}


def train_parts(table, folders, output, **options):
    import demur

    kinds = {"photo": "resnet", "depth": "vit", "note": "bert", "review": "bert"}
    encoders = {view: folders[kind] for view, kind in kinds.items()}
    return demur.train(table, label="grade", **SELECTION, encoders=encoders, output=output, **options)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        parts, folders = write_parts(Path(scratch)), write_encoders(Path(scratch))
        print(train_parts(parts, folders, sys.argv[1], recipe="etmc"))
