"""Small classifiers of texts and images, saved as a hub would hold them."""

import io

import numpy as np
import pandas as pd
import pytest
import torch
import transformers as hf
from PIL import Image
from typer.testing import CliRunner

import demur
from demur.cli import app

WORDS = ["pump", "runs", "fine", "leaks", "oil", "today", "again", "seal"]
OTHERS = ["violin", "sonata", "tulip"]
SMALL = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 16}


def evenly(model, head, logits):
    """An untrained network gives nearly all rows one class."""
    head.bias.data -= logits.mean(0)
    return model.eval()


@pytest.fixture(scope="module")
@torch.no_grad()
def notes(tmp_path_factory):
    """The folder, and texts with its own labels."""
    torch.manual_seed(0)
    random, folder = np.random.default_rng(0), tmp_path_factory.mktemp("notes")
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS, *OTHERS]
    tokenizer = hf.BertTokenizer(vocab={token: index for index, token in enumerate(tokens)})
    config = hf.BertConfig(
        **SMALL,
        vocab_size=len(tokens),
        max_position_embeddings=32,
        initializer_range=0.3,
        id2label={0: "OK", 1: "LEAK"},
    )
    model = hf.BertForSequenceClassification(config).eval()
    texts = [" ".join(random.choice(WORDS, random.integers(8, 20))) for _ in range(300)]
    inputs = tokenizer(texts, padding=True, return_tensors="pt")
    labels = evenly(model, model.classifier, model(**inputs).logits)(**inputs).logits.argmax(1)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder, pd.DataFrame({"id": range(300), "note": texts, "state": np.array(["ok", "leak"])[labels]})


def test_a_text_classifier_keeps_its_labels_and_doubts_other_topics(notes, tmp_path):
    folder, rows = notes
    rows[:200].to_csv(tmp_path / "rows.csv", index=False)
    options = ["--label=state", "--text=note=note", f"--output={tmp_path / 'out.onnx'}"]
    result = CliRunner().invoke(app, ["wrap", str(folder), str(tmp_path / "rows.csv"), *options])
    assert result.exit_code == 0, result.output
    model = demur.load(tmp_path / "out.onnx")
    found = model.predict(rows[200:][["note"]]).predictions
    assert [each.label for each in found] == list(rows["state"][200:])
    assert np.mean([each.abstain for each in found]) < 0.3
    strange, cut = model.predict(
        [{"note": "violin sonata tulip " * 4}, {"note": "pump leaks " * 30}]
    ).predictions
    assert strange.abstain and strange.sources["note"].trust < 0.5 and cut.abstain
    assert len(model.manifest.settings["model_settings"]["weights_sha256"]) == 64
    assert str(folder.parent).encode() not in (tmp_path / "out.onnx").read_bytes()


@torch.no_grad()
def test_an_image_classifier_sees_pictures_as_its_processor_cuts_them(tmp_path):
    torch.manual_seed(0)
    random = np.random.default_rng(0)
    pictures = [
        Image.fromarray(random.integers(256, size=(3, 5, 3), dtype=np.uint8)).resize((120, 60))
        for _ in range(120)
    ]
    processor = hf.ConvNextImageProcessorPil(size={"shortest_edge": 32}, crop_pct=0.8)
    config = hf.ResNetConfig(embedding_size=8, hidden_sizes=[8, 16], depths=[1, 1], layer_type="basic")
    model, inputs = hf.ResNetForImageClassification(config).eval(), processor(pictures, return_tensors="pt")
    labels = evenly(model, model.classifier[1], model(**inputs).logits)(**inputs).logits.argmax(1)
    model.save_pretrained(tmp_path / "own")
    processor.save_pretrained(tmp_path / "own")
    files = [io.BytesIO() for _ in pictures]
    for picture, file in zip(pictures, files, strict=True):
        picture.save(file, "PNG")
    rows = pd.DataFrame({"photo": [each.getvalue() for each in files], "state": np.array(["a", "b"])[labels]})

    options = {"label": "state", "images": {"photo": "photo"}, "output": tmp_path / "out.onnx"}
    wrapped = demur.wrap(tmp_path / "own", rows[:60], **options).model
    found = wrapped.predict(rows[60:][["photo"]]).predictions
    assert np.mean([each.label for each in found] == rows["state"][60:]) > 0.96
    assert wrapped.predict([{"photo": Image.new("RGB", (40, 40))}]).predictions[0].abstain


def test_what_is_missing_is_named(notes, tmp_path):
    folder, rows = notes
    options = {"label": "state", "output": tmp_path / "out.onnx"}
    with pytest.raises(demur.SettingsError, match="name its column, with --text"):
        demur.wrap(folder, rows, **options)
    hf.AutoModel.from_pretrained(folder).save_pretrained(tmp_path / "headless")
    with pytest.raises(demur.SettingsError, match="lacks some of its weights, such as classifier"):
        demur.wrap(tmp_path / "headless", rows, texts={"note": "note"}, **options)
