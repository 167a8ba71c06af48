"""Banking77 through `demur train`: its time beside the rival's, its own certificate, and int8 weights."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import polars as pl
from onnxruntime.quantization import quantize_dynamic
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

import demur
from benchmarks.markdown import print_table
from demur_model.names import VIEWS_PRESENT

MESSAGES, BATCH = 640, 32


def cpu_seconds(*arguments):
    with subprocess.Popen([sys.executable, "-m", *map(str, arguments)], stdout=sys.stderr) as process:
        _, status, usage = os.wait4(process.pid, 0)
    assert not status
    return usage.ru_utime + usage.ru_stime


def training_times(data, output, *options):
    ours = cpu_seconds("demur", "train", data, "--label=label", "--text=text=text", "-o", output, *options)
    theirs = cpu_seconds("benchmarks.text.rival", data)
    return [f"{theirs:.0f} s", f"{ours:.0f} s", f"{ours / theirs:.1f}"]


def weight_forms(path):
    """Only the encoder's products are quantized: those before its last normalisation."""
    nodes = onnx.load(path).graph.node
    end = max(place for place, node in enumerate(nodes) if node.op_type == "LayerNormalization")
    ours = [node.name for node in nodes[end:]]
    by_batch, by_block = path.with_name("by-batch.onnx"), path.with_name("by-block.onnx")
    quantize_dynamic(path, by_batch, ["MatMul"], per_channel=True, nodes_to_exclude=ours)
    quantizer = MatMulNBitsQuantizer(str(path), 8, is_symmetric=True, accuracy_level=4, nodes_to_exclude=ours)
    quantizer.process()
    quantizer.model.save_model_to_file(str(by_block))
    return {
        "float32": path,
        "int8, a scale for each batch": by_batch,
        "int8, a scale for each block": by_block,
    }


def run(path, tokens, batch):
    """The beliefs, the decisions and the CPU time a message, on one thread."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    inputs = [
        {"text": part, VIEWS_PRESENT: np.ones((batch, 1), bool)}
        for part in np.split(tokens, len(tokens) // batch)
    ]
    start = time.process_time()
    outputs = [session.run(["belief", "abstain"], each) for each in inputs]
    return *map(np.concatenate, zip(*outputs, strict=True)), (time.process_time() - start) / len(tokens)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--keep", type=Path, help="a folder for the models")
    options = parser.parse_args()
    whole, test = options.data / "banking77_train.parquet", options.data / "banking77_test.parquet"
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.keep or Path(scratch)
        few, mixed, path = folder / "few.parquet", folder / "mixed.parquet", folder / "whole.onnx"
        rows = pl.read_parquet(whole).sample(fraction=1, shuffle=True, seed=0)
        rows.write_parquet(mixed)
        rows.filter(pl.int_range(pl.len()).over("label") < 10).write_parquet(few)
        times = [
            ["Ten rows a class", *training_times(few, folder / "few.onnx")],
            ["All rows, `--max-wrong 0.02`", *training_times(mixed, path, "--max-wrong=0.02")],
        ]
        print_table(["CPU time to train", "Rival", "Demur", "Ratio"], times)

        model, test = demur.load(path), pl.read_parquet(test).sample(fraction=1, shuffle=True, seed=0)
        answers = model.predict([{"text": text} for text in test["text"]]).predictions
        right = np.array([each.label for each in answers]) == test["label"].to_numpy()
        answered = ~np.array([each.abstain for each in answers])
        shares = right.mean(), answered.mean(), (answered & ~right).mean()
        print_table(["Right", "Answered", "Answered wrongly"], [[f"{share:.1%}" for share in shares]])

        tokens, rows = (
            np.stack([model.manifest.views[0].to_row(text) for text in test["text"][:MESSAGES]]),
            [],
        )
        for name, file in weight_forms(path).items():
            (alone, declined, seconds), (joined, also, _) = (run(file, tokens, size) for size in (1, BATCH))
            moved = f"{abs(alone - joined).max():.1g}", (declined != also).sum()
            rows.append([name, f"{1000 * seconds:.1f}", f"{1 - declined.mean():.1%}", *moved])
        print_table(
            ["Weights", "ms alone", "Answered", "Most that a batch moves a belief", "Decisions"], rows
        )


if __name__ == "__main__":
    main()
