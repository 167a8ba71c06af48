"""A text view's network and its tokenizer."""

import inspect
import json
import re
from collections import Counter
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tokenizers import Regex, Tokenizer, decoders, models, pre_tokenizers
from torch import nn

from demur_model.errors import SettingsError
from demur_model.nn.encoders.text import NO_TOKEN, POOLINGS, PretrainedText, TextEncoder
from demur_model.views import TextView
from demur_model.views.text import tokenizer_key
from demur_training.data.media.rows import TextRows
from demur_training.fit.encoders.pretrained import Pretrained
from demur_training.fit.encoders.settings import EncoderSettings
from demur_training.reporter import Reporter

DEFAULT_TEXT_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL_TEXT_ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
_BYTE_LEVEL_ENCODER = "FacebookAI/roberta-base"

# Few lengths, so that a model that is trained again mostly keeps its input's shape.
_FITTED_LENGTHS = (128, 256, 512)
# New texts may run this many times as long as all but the longest hundredth of the training texts.
_HEADROOM, _LONG_QUANTILE = 1.25, 0.99
# From this share on, the model has learned from cut texts, and its figures and guarantees speak of them.
_USUALLY_CUT = 0.1
_OFTEN_UNKNOWN = 0.02
_TEXTS_AT_ONCE = 1024
_EMOJI = Regex(r"[\x{2600}-\x{27BF}\x{2B00}-\x{2BFF}\x{1F000}-\x{1FAFF}]")


def pretrained_network(
    view: TextView, source: Pretrained, settings: EncoderSettings
) -> tuple[TextView, nn.Module]:
    _check_takes_text(view, source.model, source.name)
    view = _with_prefix(view, settings, source.default_prompt())
    length = settings.text_length or _FITTED_LENGTHS[-1]
    return _transformers_network(
        view, source.model, source.tokenizer(), source.name, length, source.pooling()
    )


def own_network(
    view: TextView, network: nn.Module, tokenizer: Any, settings: EncoderSettings
) -> tuple[TextView, nn.Module]:
    view, name = _with_prefix(view, settings, ""), type(network).__name__
    length = settings.text_length or _FITTED_LENGTHS[-1]
    if hasattr(network, "main_input_name"):
        _check_takes_text(view, network, name)
        return _transformers_network(view, network, tokenizer, name, length, {})
    return _with_tokenizer(view, _byte_tokenizer() if tokenizer is None else tokenizer, name, length), network


def fit_to_texts(view: TextView, rows: TextRows, settings: EncoderSettings, reporter: Reporter) -> TextView:
    """Chooses the length, up to the view's, and what becomes of longer texts. Warns of what goes unread."""
    lengths, unknown = _measure(view, rows.texts())
    if settings.text_length is None:
        needed = _HEADROOM * np.quantile(lengths, _LONG_QUANTILE)
        length = min(view.length, next((each for each in _FITTED_LENGTHS if each >= needed), view.length))
        view = _with_tokenizer(view, view.tokenizer, str(view.encoder), length)
    cut, texts = int((lengths >= view.length).sum()), f"of the {len(lengths):,} texts of {view.name!r}"
    is_usual = cut >= _USUALLY_CUT * len(lengths)
    if cut:
        fate = "learns and answers from their beginnings alone" if is_usual else "declines such a text"
        reporter.warn(
            f"{cut:,} {texts} are cut at {view.length:,} tokens, and the model {fate}. To read more, "
            "raise text_length, with an encoder that takes as many."
        )
    if len(unknown) > _OFTEN_UNKNOWN * len(lengths):
        examples = ", ".join(repr(each) for each, _ in Counter(unknown).most_common(3))
        better = (
            _BYTE_LEVEL_ENCODER if view.encoder == MULTILINGUAL_TEXT_ENCODER else MULTILINGUAL_TEXT_ENCODER
        )
        reporter.warn(
            f"{len(unknown):,} {texts} have emoji or other characters that {view.encoder} doesn't know, such "
            f"as {examples}. The model can't tell them apart. If they matter, try "
            f"--encoder {view.name}={better}"
        )
    return view.model_copy(update={"declines_cut": not is_usual})


def build_encoder(view: TextView, network: nn.Module) -> TextEncoder:
    return TextEncoder(view, network, _unknown_token(view))


def _measure(view: TextView, rows: list[list[str]]) -> tuple[NDArray[np.int64], list[str]]:
    """Each row's tokens, and the first unknown piece of each row that has one."""
    token, lengths, unknown = _unknown_token(view), [], []
    for start in range(0, len(rows), _TEXTS_AT_ONCE):
        inputs = [view.tokenizer_input(texts) for texts in rows[start : start + _TEXTS_AT_ONCE]]
        for given, tokens in zip(inputs, view.tokenizer.encode_batch(inputs), strict=True):
            lengths.append(length := sum(tokens.attention_mask))
            if token in (ids := tokens.ids[:length]):
                place = ids.index(token)
                text = given if isinstance(given, str) else given[tokens.sequence_ids[place] or 0]
                unknown.append(text[slice(*tokens.offsets[place])].strip()[:20])
    return np.array(lengths), unknown


def _check_takes_text(view: TextView, model: Any, name: str) -> None:
    if "input_ids" not in inspect.signature(model.forward).parameters:
        raise SettingsError(f"The encoder {name} doesn't take text, which the view {view.name!r} holds.")


def _with_prefix(view: TextView, settings: EncoderSettings, default: str) -> TextView:
    given = settings.text_prefix
    prefix = given.get(view.name) if isinstance(given, dict) else given
    return view.model_copy(update={"prefix": default if prefix is None else prefix})


def _pooling_modes(stated: dict[str, Any], name: str) -> list[str]:
    """Sentence Transformers has written them in two ways: by name, or as a flag for each."""
    named = stated.get("pooling_mode") or [
        re.sub(r"^pooling_mode_|_tokens?$", "", key) for key, on in stated.items() if on and "_mode_" in key
    ]
    modes = [str(mode).removesuffix("_tokens") for mode in (named if isinstance(named, list) else [named])]
    if unknown := [mode for mode in modes if mode not in POOLINGS]:
        raise SettingsError(f"The encoder {name} pools by {unknown[0]!r}; Demur has {', '.join(POOLINGS)}.")
    return modes or ["mean"]


def _transformers_network(
    view: TextView, model: Any, tokenizer: Any, name: str, length: int, pooling: dict[str, Any]
) -> tuple[TextView, nn.Module]:
    if tokenizer is None:
        raise SettingsError(f"The encoder of {view.name!r} needs its tokenizer: give (model, tokenizer).")
    config = model.config
    if getattr(config, "is_encoder_decoder", False):
        model = model.get_encoder()
    elif hasattr(model, "text_model"):
        model, config = model.text_model, config.text_config
    # RoBERTa and its kin count positions from after the padding token's id.
    skipped = getattr(getattr(model, "embeddings", None), "padding_idx", -1) + 1
    positions = getattr(config, "max_position_embeddings", None) or length + skipped
    view = _with_emoji_apart(_with_tokenizer(view, tokenizer, name, min(length, positions - skipped)))
    if view.vocabulary_size > config.vocab_size:
        raise SettingsError(f"The tokenizer of {name} has more tokens than its network.")
    separator = getattr(tokenizer, "sep_token_id", None)
    # A prompt's tokens follow the tokenizer's opening marks.
    opening = view.tokenizer.encode("a").special_tokens_mask.index(0)
    skips_prefix = view.prefix and not pooling.get("include_prompt", True)
    network = PretrainedText(
        model,
        pooling=_pooling_modes(pooling, name),
        pooled_from=opening + view.prefix_tokens if skips_prefix else 0,
        pair=len(view.columns) == 2,
        separator=NO_TOKEN if separator is None else separator,
        unknown=_unknown_token(view),
        has_segments=getattr(config, "type_vocab_size", 0) > 1,
    )
    return view, network.eval()


def _with_tokenizer(view: TextView, given: Any, name: str, length: int) -> TextView:
    """The stored tokenizer cuts and pads by itself, so any program that loads it gets the same ids."""
    backend = getattr(given, "backend_tokenizer", given)
    if not isinstance(backend, Tokenizer):
        raise SettingsError(f"The tokenizer of {view.name!r} must be one of the `tokenizers` library.")
    tokenizer = Tokenizer.from_str(backend.to_str())
    padding = getattr(given, "pad_token_id", None) or (backend.padding or {}).get("pad_id", 0)
    tokenizer.enable_truncation(length)
    tokenizer.enable_padding(length=length, pad_id=padding, pad_token=tokenizer.id_to_token(padding) or "")
    view = TextView(
        name=view.name,
        prefix=view.prefix,
        columns=view.columns,
        length=length,
        tokenizer_key=tokenizer_key(view.name),
        encoder=name,
        tokenizer_json=tokenizer.to_str(),
    )
    if view.prefix_tokens > length // 2:
        raise SettingsError(f"The prefix of {view.name!r} takes over half of its {length} tokens.")
    return view


def _with_emoji_apart(view: TextView) -> TextView:
    """WordPiece gives up on a whole word for one unknown character, and emoji are typed with no space."""
    tokenizer = Tokenizer.from_str(view.tokenizer_json)
    if not isinstance(tokenizer.model, models.WordPiece) or tokenizer.pre_tokenizer is None:
        return view
    steps = [tokenizer.pre_tokenizer, pre_tokenizers.Split(_EMOJI, "isolated")]
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(steps)
    return _with_tokenizer(view, tokenizer, str(view.encoder), view.length)


def _unknown_token(view: TextView) -> int:
    model = json.loads(view.tokenizer_json)["model"]
    token = view.tokenizer.token_to_id(model["unk_token"]) if model.get("unk_token") else model.get("unk_id")
    return NO_TOKEN if token is None else int(token)


def _byte_tokenizer() -> Tokenizer:
    """256 tokens, one for each byte of UTF-8."""
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokenizer = Tokenizer(models.BPE({symbol: index for index, symbol in enumerate(alphabet)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    tokenizer.decoder = decoders.ByteLevel()
    return tokenizer
