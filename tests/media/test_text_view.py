import re

import numpy as np
import pytest
import torch
from tokenizers import Tokenizer

from demur_model.errors import InstanceError, ModelFileError
from demur_model.views import TextView, tokenizer_metadata, with_tokenizers
from demur_model.views.text import LONGEST_INPUT
from demur_training.data.media.rows import TextRows
from demur_training.fit.encoders import text_networks
from demur_training.fit.encoders.pretrained import Pretrained
from demur_training.fit.encoders.settings import EncoderSettings
from demur_training.reporter import Reporter


@pytest.fixture(scope="module")
def bert(encoder_folders):
    return Pretrained.find(str(encoder_folders["bert"]))


def view_and_network(bert, *columns, length=12):
    return text_networks.pretrained_network(
        TextView(name="note", columns=columns, length=1), bert, EncoderSettings(text_length=length)
    )


@pytest.fixture(scope="module")
def note(bert):
    return view_and_network(bert, "remark")[0]


@pytest.fixture(scope="module")
def pair(bert):
    return view_and_network(bert, "question", "answer")[0]


def test_a_row_is_what_the_encoders_own_tokenizer_makes(bert, note, pair):
    long = "very " * 40
    for view, texts in [
        (note, ["the жук is 猫"]),
        (note, [long]),
        (pair, ["bent", "fine"]),
        (pair, [long, "ok"]),
    ]:
        expected = bert.tokenizer()(*texts, truncation=True, padding="max_length", max_length=12)
        row = view.to_row(texts if view is pair else texts[0])
        assert row.tolist() == [expected[key] for key in ("input_ids", "attention_mask", "token_type_ids")]


def test_the_stored_tokenizer_needs_no_further_set_up(pair):
    tokens = Tokenizer.from_str(tokenizer_metadata([pair])[pair.tokenizer_key]).encode("bent part", "fine")
    assert pair.to_row(["bent part", "fine"]).tolist() == [tokens.ids, tokens.attention_mask, tokens.type_ids]


def test_the_length_never_passes_what_the_encoder_can_take(bert):
    assert view_and_network(bert, "remark", length=128)[0].length == 32


def test_a_huge_text_is_read_only_at_its_start(note):
    np.testing.assert_array_equal(note.to_row("bent " * 3_000_000), note.to_row("bent " * 20))


def test_blank_is_missing_but_half_a_pair_is_not(note, pair):
    assert note.to_row(" \n") is note.to_row(float("nan")) is pair.to_row(["", None]) is None
    np.testing.assert_array_equal(pair.to_row(["bent", None]), pair.to_row(["bent", ""]))


def test_a_text_that_spells_a_mark_stays_text(note):
    assert note.to_row("bent [SEP] fine")[0].tolist().count(note.tokenizer.token_to_id("[SEP]")) == 1


def test_accents_and_line_ends_have_one_spelling():
    unready = TextView(name="note", columns=("remark",), length=1)
    view, _ = text_networks.own_network(unready, torch.nn.Identity(), None, EncoderSettings(text_length=16))
    row = view.to_row(" cafe\u0301\r\n猫")
    np.testing.assert_array_equal(row, view.to_row("caf\xe9\n猫"))
    assert row[1].sum() == len("caf\xe9\n猫".encode())


def test_a_bad_value_names_its_cause(note, pair):
    for view, value, cause in [
        (note, 5, "must be a string"),
        (note, ["a", "b"], "must be a string"),
        (note, "a\ud800", "Unicode"),
        (pair, "ab", r"two strings in an array \(question, answer\)"),
        (pair, ["a"], "two strings"),
        (pair, ["a", 5], "two strings"),
    ]:
        with pytest.raises(InstanceError, match=cause):
            view.to_row(value)


def test_a_ready_made_tensor_is_checked(note):
    tensor = np.stack([note.to_row("bent"), note.blank(1)[0]])
    assert note.check_tensor(tensor).tolist() == [True, False]
    for line, cause in [(1, "0 or 1"), (0, "token ids")]:
        tensor[0, line, 0] = note.vocabulary_size
        with pytest.raises(InstanceError, match=cause):
            note.check_tensor(tensor)


@pytest.mark.parametrize("metadata", [{}, {"demur.tokenizer.note": "{"}])
def test_a_file_without_a_sound_tokenizer_is_damaged(note, metadata):
    from_manifest = TextView.model_validate_json(note.model_dump_json())
    with pytest.raises(ModelFileError, match=r"parts\.onnx is damaged: the tokenizer of 'note'"):
        with_tokenizers([from_manifest], metadata, "parts.onnx")


def test_unknown_characters_change_nothing_until_they_are_many(bert):
    view, network = view_and_network(bert, "remark")
    texts = ("bent part", "bent 👍 part", "bent part😡", "bent ไทย", "ไทย", "\u200b")
    features, trust = text_networks.build_encoder(view, network)(
        torch.tensor(np.stack([*map(view.to_row, texts)]))
    )
    assert trust[:, 0].tolist() == pytest.approx([1, 1, 1, 0.75, 0, 0])
    torch.testing.assert_close(features[1:3], features[:1].expand(2, -1))


def fitted(texts, capsys, view=None, **settings):
    """A view that is fitted to these texts, and what was said. By default each byte is a token."""
    plain = TextView(name="note", columns=("remark",), length=LONGEST_INPUT)
    rows, settings = TextRows(plain, [texts]), EncoderSettings(**settings)
    view = view or text_networks.own_network(rows.view, torch.nn.Identity(), None, settings)[0]
    return text_networks.fit_to_texts(view, rows, settings, Reporter()), capsys.readouterr().err


@pytest.mark.parametrize(
    ("lengths", "setting", "length", "declines", "said"),
    [
        ([20] * 200, None, 128, True, ""),
        ([150] * 200, None, 256, True, ""),
        (
            [20] * 199 + [900],
            None,
            128,
            True,
            "1 of the 200 texts of 'note' are cut at 128 tokens, .* declines",
        ),
        (
            [20, 900] * 100,
            None,
            512,
            False,
            "100 of the 200 .* cut at 512 tokens, .* beginnings .* text_length",
        ),
        ([20] * 200, 16, 16, False, "200 of the 200 .* cut at 16 tokens"),
    ],
)
def test_the_length_fits_the_training_texts(capsys, lengths, setting, length, declines, said):
    view, warning = fitted(["a" * each for each in lengths], capsys, text_length=setting)
    assert (view.length, view.to_row("a").shape[1], view.declines_cut) == (length, length, declines)
    assert re.search(said, warning) if said else not warning


def test_texts_with_unknown_characters_are_counted(note, capsys):
    said = fitted(["fine 👍", "bent😡", "bent part", "fine 👍"], capsys, note)[1]
    assert re.search(r"3 of the 4 texts .* such as '👍', '😡'\. .* --encoder note=\S+multilingual", said)


def test_a_text_that_is_cut_before_it_is_tokenized_counts_as_cut(note):
    view = note.model_copy(update={"declines_cut": True})
    for filling in (" ", "\r\n", "x"):
        text = f"fine {filling * 1000} bent"
        assert view.oddities(view.to_row(text).tobytes())
        assert not note.oddities(note.to_row(text).tobytes())
        assert not note.to_row(text)[1, -1]
