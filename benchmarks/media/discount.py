"""What `mp-enn`'s learned discount makes of a corrupted source, on a shared encoder and on two views."""

import numpy as np
import onnx_ir as ir
import onnxruntime
import polars as pl

from benchmarks.media import cifar, rgbd
from benchmarks.media.workbench import Workbench, print_table, session_from

TEST_IMAGES = 2000
# The first source is never discounted.
SOURCE = 1
CORRUPTED_IN_TRAINING = 0.3


def summary(file, outputs, labels):
    accuracy = np.mean(file.predicted(outputs) == np.asarray(labels))
    return [outputs["source_trust"][:, SOURCE].mean(), f"{accuracy:.1%}"]


def head_scores(file, rows, features):
    """What goes into the heads' softplus, [N, S, K], and a session that takes it as an input."""
    model, features_value = file.graph()
    [scores] = [node.inputs[0] for node in model.graph if node.op_type == "Softplus"]
    name = scores.name
    session_from(model, features_value)
    model.graph.outputs.append(scores)
    reader = onnxruntime.InferenceSession(
        ir.to_proto(model).SerializeToString(), providers=["CPUExecutionProvider"]
    )
    model.graph.outputs.pop()
    one = rows.tensors(np.arange(1))
    found = [reader.run([name], one | {file.features_name: row[None]})[0] for row in features]
    return name, np.concatenate(found), session_from(model, scores)


def shared_encoder(bench):
    file = cifar.train_mp_enn(bench, "yager")
    test = cifar.labelled(bench.data / "cifar10_test.npz", TEST_IMAGES)
    rows = file.rows(photo=test["image"])
    features = file.features(rows)
    noise = np.random.default_rng(0).normal(features.mean(0), features.std(0), features.shape)
    name, scores, session = head_scores(file, rows, np.concatenate([features, noise], dtype=np.float32))
    clean, noisy = np.split(scores, 2)
    yield ["Shared encoder", "None", *summary(file, file.score(photo=test["image"]), test["label"])]
    for title, other in {"Head 2 fed noise": noisy, "Head 2 fed another image": np.roll(clean, 1, 0)}.items():
        mixed = clean.copy()
        mixed[:, SOURCE] = other[:, SOURCE]
        outputs = file.run_tail(rows, features, session, {name: mixed})
        yield ["Shared encoder", title, *summary(file, outputs, test["label"])]


def independent_views(bench):
    training, test = rgbd.split(bench, "train"), rgbd.split(bench, "test")
    swapped = pl.Series(np.random.default_rng(1).random(len(training)) < CORRUPTED_IN_TRAINING)
    corrupted = training.with_columns(
        rgbd.of_another_class(training).zip_with(swapped, training["depth_png"])
    )
    files = {
        "Two views": rgbd.train(bench, "mp-enn"),
        f"Two views, {CORRUPTED_IN_TRAINING:.0%} wrong in training": rgbd.train(
            bench, "mp-enn", table=corrupted, name="nyu-mp-enn-corrupted"
        ),
    }
    for model, file in files.items():
        for title, depth in {
            "None": test["depth_png"],
            "Depth of another class": rgbd.of_another_class(test),
        }.items():
            yield [
                model,
                title,
                *summary(file, file.score(colour=test["rgb_jpeg"], depth=depth), test["label"]),
            ]
        # With sound pixels beside the noise's features, the camera check stays out of it.
        features = file.features(file.rows(colour=test["rgb_jpeg"], depth=rgbd.noise(len(test))))
        outputs = file.run_tail(file.rows(colour=test["rgb_jpeg"], depth=test["depth_png"]), features)
        yield [model, "Depth pure noise", *summary(file, outputs, test["label"])]


def main():
    bench = Workbench(__doc__)
    rows = [*shared_encoder(bench), *independent_views(bench)]
    print_table(["Model", "Corruption", "Mean discount of that source", "Accuracy"], rows)


if __name__ == "__main__":
    main()
