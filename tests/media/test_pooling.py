"""A text encoder's own pooling, and a prefix."""

import json
import shutil

import numpy as np
import pytest
import torch

from demur_model.errors import SettingsError
from demur_training.data.loading import load_training
from demur_training.data.selection import Selection
from demur_training.fit.encoders.networks import choose_networks
from demur_training.fit.encoders.pretrained import Pretrained
from demur_training.fit.encoders.settings import EncoderSettings
from demur_training.fit.pipeline import prepare
from demur_training.reporter import Reporter

QUIET = Reporter(quiet=True)
NOTES = ["bent", "the part looks very good", "split ไทย", "fine part"]
PROMPT = {"prompts": {"query": "the part is "}, "default_prompt_name": "query"}


@pytest.fixture
def encode(encoder_folders, tmp_path):
    def with_configuration(pooling, prompts=None, **settings):
        folder = shutil.copytree(encoder_folders["bert"], tmp_path / "encoder", dirs_exist_ok=True)
        (folder / "1_Pooling").mkdir(exist_ok=True)
        (folder / "1_Pooling" / "config.json").write_text(json.dumps(pooling))
        (folder / "config_sentence_transformers.json").write_text(json.dumps(prompts or {}))
        data = {"text": NOTES, "grade": ["a", "b"] * 2}
        dataset = load_training(data, Selection("grade", texts={"note": ("text",)}), reporter=QUIET)
        dataset, networks = choose_networks(dataset, {"note": folder}, EncoderSettings(**settings), QUIET)
        return dataset.views[0], prepare(dataset, QUIET, networks)[1].features

    return with_configuration


@pytest.fixture(scope="module")
def expect(encoder_folders):
    """Each text goes through the library alone, with no padding."""
    source = Pretrained.find(str(encoder_folders["bert"]))
    tokenizer = source.tokenizer()

    @torch.no_grad()
    def check(features, pool, prefix=""):
        known = [prefix + note.removesuffix(" ไทย") for note in NOTES]
        states = [source.model(**tokenizer(text, return_tensors="pt"))[0][0] for text in known]
        np.testing.assert_allclose(features.values, torch.stack([pool(each) for each in states]), atol=1e-5)

    return check


@pytest.mark.parametrize(
    ("flag", "name", "pool"),
    [
        ("cls_token", "cls", lambda states: states[0]),
        ("mean_tokens", "mean", lambda states: states.mean(0)),
        ("max_tokens", "max", lambda states: states.amax(0)),
        ("lasttoken", "lasttoken", lambda states: states[-1]),
        ("mean_sqrt_len_tokens", "mean_sqrt_len_tokens", lambda states: states.sum(0) / len(states) ** 0.5),
        (
            "weightedmean_tokens",
            "weightedmean",
            lambda states: (places := torch.arange(1.0, len(states) + 1)) @ states / places.sum(),
        ),
    ],
)
def test_the_encoders_pooling_is_used_in_either_spelling(flag, name, pool, encode, expect):
    flags = {"pooling_mode_mean_tokens": False, f"pooling_mode_{flag}": True, "include_prompt": True}
    for pooling in (flags, {"pooling_mode": name}):
        expect(encode(pooling)[1], pool)


def test_several_poolings_stand_side_by_side(encode, expect):
    expect(
        encode({"pooling_mode": ["cls", "mean"]})[1], lambda states: torch.cat([states[0], states.mean(0)])
    )


def test_a_prefix_reaches_the_encoder_and_is_no_part_of_the_text(encode, expect):
    view, features = encode({}, text_prefix={"note": "very good "})
    expect(features, lambda states: states.mean(0), "very good ")
    assert features.trust[:, 0].tolist() == [1, 1, 0.75, 1]
    row = view.to_row("fine part")
    assert view.from_row(row) == "fine part"
    np.testing.assert_array_equal(
        view.with_noise(row[None], 100, np.random.default_rng(0))[0, :, :3], row[:, :3]
    )
    assert view.to_row(" ") is None
    assert view.model_dump()["prefix"] == "very good "


def test_the_default_prompt_is_the_prefix_unless_one_is_given_and_may_be_left_out_of_the_pooling(
    encode, expect
):
    expect(encode({"include_prompt": False}, PROMPT)[1], lambda states: states[4:].mean(0), "the part is ")
    expect(encode({"include_prompt": False}, PROMPT, text_prefix="")[1], lambda states: states.mean(0))


@pytest.mark.parametrize(
    ("pooling", "prefix", "cause"),
    [
        ({"pooling_mode": "attention"}, None, "pools by 'attention'"),
        ({}, {"remark": "query: "}, "'remark', which isn't a text view"),
        ({}, "very " * 20, "over half of its 32 tokens"),
    ],
)
def test_what_cannot_be_honoured_is_refused(pooling, prefix, cause, encode):
    with pytest.raises(SettingsError, match=cause):
        encode(pooling, text_prefix=prefix)
