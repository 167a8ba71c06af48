"""Models of messages. Their encoder is a bag of random word vectors, so texts that share words lie near."""

import logging

import numpy as np
import onnxruntime
import pytest
import torch
from tokenizers import Tokenizer, models, pre_tokenizers

import demur
from demur_model.nn.text_kernel import curvature, linear_features, unit
from demur_training.fit.recipes.robust import text_kernel

TOPICS = [f"topic{letter}" for letter in "abcdefgh"]
COURTESIES = "Hi Hello there Dear team Thanks Many thanks Regards Sincerely Anna John David Miller , . !"
WORDS = [f"w{number}" for number in range(200)]
LENGTH = 24


class BagOfWords(torch.nn.Module):
    def __init__(self, words):
        super().__init__()
        self.vectors = torch.nn.Buffer(torch.randn(words, 96, generator=torch.Generator().manual_seed(0)))

    def forward(self, tokens):
        assert not logging.root.manager.disable, "training has changed its caller's logging"
        return (self.vectors[tokens[:, 0]] * tokens[:, 1, :, None]).sum(1)


def messages(labels, seed=0):
    """Each has three of its topic's six words, and two of those that all topics use."""
    random = np.random.default_rng(seed)
    numbers = [[*6 * label + random.permutation(6)[:3], *random.integers(100, 110, 2)] for label in labels]
    return [" ".join(WORDS[number] for number in each) for each in numbers]


def train(output, labels, config=None, **columns):
    vocabulary = {word: index for index, word in enumerate(["[UNK]", *WORDS, *TOPICS, *COURTESIES.split()])}
    tokenizer = Tokenizer(models.WordLevel(vocabulary, "[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    return demur.train(
        {"text": messages(labels), "y": [TOPICS[label] for label in labels], **columns},
        label="y",
        texts={"note": "text"},
        encoders={"note": (BagOfWords(len(vocabulary)), tokenizer)},
        config={"text_length": LENGTH, **(config or {})},
        output=output,
    ).model


def answers(model, texts, **options):
    return model.predict([{"note": text} for text in texts], **options).predictions


@pytest.fixture(scope="module")
def router(tmp_path_factory):
    """The last topic has one row. With no caution, only strangeness declines a text."""
    labels = [*np.arange(280) % 7, 7]
    return train(tmp_path_factory.mktemp("router") / "m.onnx", labels, {"caution": 0, "text_centres": 150})


@pytest.mark.parametrize("form", ["{}", "Hello there. {} Many thanks, Anna"])
def test_usual_messages_are_answered_rightly(router, form):
    labels = np.arange(140) % 7
    found = answers(router, map(form.format, messages(labels, seed=1)))
    assert np.mean([each.label == TOPICS[label] for each, label in zip(found, labels, strict=True)]) > 0.97
    assert np.mean([each.abstain for each in found]) < 0.1


def test_messages_of_no_class_are_declined_as_strange(router):
    found = answers(
        router, [" ".join(WORDS[start : start + 5]) for start in range(120, 195, 5)], explain=True
    )
    declined = [each.reasons == ["vacuity"] and each.explanation.causes[0] == "strange" for each in found]
    assert np.mean(declined) > 0.85


def test_a_class_of_one_row_is_known_by_its_name_and_not_taken_for_another(router):
    found = answers(router, [TOPICS[7], *messages([7] * 30, seed=1)])
    assert found[0].label == TOPICS[7]
    assert all(each.abstain or each.label == TOPICS[7] for each in found)


def test_no_centre_is_a_training_text_even_if_that_is_repeated_or_alone():
    distinct = unit(torch.randn(31, 64, generator=torch.Generator().manual_seed(0)))
    labels = torch.tensor([0] * 30 + [1]).repeat(3)
    centres = text_kernel._pooled(distinct.repeat(3, 1), torch.eye(2)[labels], most=100)
    assert len(centres) == 15
    assert (centres @ distinct.T).max() < 0.85


@pytest.mark.parametrize(("width", "centres", "tolerance"), [(3, 300, 0.01), (3, 100, 0.05), (100, 10, 0.3)])
def test_fewer_centres_than_points_give_nearly_the_exact_regression(width, centres, tolerance):
    """Ten centres in a hundred dimensions would by themselves miss most of it."""
    points, new = unit(torch.randn(600, width, generator=torch.Generator().manual_seed(0))).split(300)
    targets, kept = (points[:, :3] > 0).float(), points[:centres]
    among, to_new = (((each @ points.T - 1) * 2).exp() for each in (points, new))
    exact = to_new @ torch.linalg.solve(among + torch.eye(300), targets)
    [coefficients] = text_kernel._regress(points, targets, kept, [1.0])
    features = torch.cat([curvature(new @ kept.T), linear_features(new)], 1)
    assert (features @ coefficients - exact).abs().max() < tolerance


def test_a_cut_text_is_declined_inside_the_file_whatever_the_other_views_say(tmp_path):
    labels = np.arange(120) % 2
    model = train(tmp_path / "m.onnx", labels, gauge=np.random.default_rng(0).normal(9 * labels))
    [short] = messages([0], seed=1)
    rows = [{"note": text, "gauge": [0]} for text in (short, f"{short} " * 5, None)]
    whole, cut, absent = model.predict(rows, explain=True).predictions
    assert [whole.abstain, cut.abstain, cut.label, cut.reasons] == [False, True, whole.label, ["vacuity"]]
    assert f"cut at the {LENGTH} tokens" in cut.explanation.text
    assert "cut" not in absent.explanation.text

    [view] = (view for view in model.manifest.views if view.name == "note")
    inputs = {
        "note": np.stack([view.to_row(row["note"]) for row in rows[:2]]),
        "gauge": np.zeros((2, 1), np.float32),
        "views_present": np.ones((2, 2), np.bool_),
    }
    session = onnxruntime.InferenceSession(tmp_path / "m.onnx", providers=["CPUExecutionProvider"])
    assert session.run(["abstain"], inputs)[0].tolist() == [False, True]
