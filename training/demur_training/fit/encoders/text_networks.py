"""A text view's network and its tokenizer."""

import inspect
import json
import re
from typing import Any

from tokenizers import Tokenizer, models, pre_tokenizers
from torch import nn

from demur_model.errors import SettingsError
from demur_model.nn.encoders.text import NO_TOKEN, POOLINGS, PretrainedText, TextEncoder
from demur_model.views import TextView
from demur_model.views.text import tokenizer_key
from demur_training.fit.encoders.pretrained import Pretrained
from demur_training.fit.encoders.settings import EncoderSettings

DEFAULT_TEXT_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL_TEXT_ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"


def pretrained_network(
    view: TextView, source: Pretrained, settings: EncoderSettings
) -> tuple[TextView, nn.Module]:
    _check_takes_text(view, source.model, source.name)
    view = _with_prefix(view, settings, source.default_prompt())
    return _transformers_network(
        view, source.model, source.tokenizer(), source.name, settings.text_length, source.pooling()
    )


def own_network(
    view: TextView, network: nn.Module, tokenizer: Any, settings: EncoderSettings
) -> tuple[TextView, nn.Module]:
    view, name, length = _with_prefix(view, settings, ""), type(network).__name__, settings.text_length
    if hasattr(network, "main_input_name"):
        _check_takes_text(view, network, name)
        return _transformers_network(view, network, tokenizer, name, length, {})
    return _with_tokenizer(view, _byte_tokenizer() if tokenizer is None else tokenizer, name, length), network


def build_encoder(view: TextView, network: nn.Module) -> TextEncoder:
    model = json.loads(view.tokenizer_json)["model"]
    unknown = (
        view.tokenizer.token_to_id(model["unk_token"]) if model.get("unk_token") else model.get("unk_id")
    )
    marks = view.tokenizer.num_special_tokens_to_add(len(view.columns) == 2) + view.prefix_tokens
    return TextEncoder(network, view.vocabulary_size, NO_TOKEN if unknown is None else unknown, marks)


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
    view = _with_tokenizer(view, tokenizer, name, min(length, positions - skipped))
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


def _byte_tokenizer() -> Tokenizer:
    """256 tokens, one for each byte of UTF-8."""
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokenizer = Tokenizer(models.BPE({symbol: index for index, symbol in enumerate(alphabet)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    return tokenizer
