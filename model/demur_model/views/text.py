"""A view that is one text, or a pair of texts."""

import math
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, ClassVar, Literal, TypeVar

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from pydantic import Field
from tokenizers import Tokenizer

from demur_model.errors import InstanceError, ModelFileError
from demur_model.names import INTERNAL_PREFIX
from demur_model.quoting import legible
from demur_model.views.base import BaseView, Oddity, redrawn

LONGEST_INPUT = 8192
# No more is read of a text than this many characters for each token, so a huge one costs no more.
CHARACTERS_PER_TOKEN = 32

AnyView = TypeVar("AnyView", bound=BaseView)


class TextView(BaseView):
    costly: ClassVar[bool] = True

    kind: Literal["text"] = "text"
    columns: tuple[str, ...] = Field(min_length=1, max_length=2)
    length: int = Field(ge=1, le=LONGEST_INPUT)
    """Tokens, with the tokenizer's own marks. Of a pair that is too long, the longer text is cut first."""
    declines_cut: bool = False
    """Whether the graph declines a row whose text fills the length, and so may have lost its end."""
    prefix: str = Field("", exclude_if=lambda prefix: not prefix)
    """Put before the text, or before the first of a pair, for an encoder that was trained with one."""
    tokenizer_key: str = ""
    """The key in the file's metadata that holds the tokenizer."""
    encoder: str | None = None
    """What the network inside the graph was made from."""
    tokenizer_json: str = Field("", exclude=True, repr=False)

    @property
    def row_shape(self) -> tuple[int, int]:
        return (3, self.length)

    @property
    def row_dtype(self) -> np.dtype[Any]:
        return np.dtype(np.int64)

    @property
    def column_names(self) -> tuple[str, ...]:
        return self.columns

    @cached_property
    def tokenizer(self) -> Tokenizer:
        tokenizer: Tokenizer = Tokenizer.from_str(self.tokenizer_json)
        # A text that spells out "[SEP]" is still only text.
        tokenizer.encode_special_tokens = True
        return tokenizer

    @cached_property
    def vocabulary_size(self) -> int:
        return int(max(self.tokenizer.get_vocab().values())) + 1

    @cached_property
    def prefix_tokens(self) -> int:
        """A space at its end belongs to the text's first token."""
        return sum(self.tokenizer.encode(self.prefix.rstrip(), add_special_tokens=False).attention_mask)

    def texts(self, value: object) -> list[str] | None:
        """The one or two texts in a value, or None if all are blank."""
        if len(self.columns) == 1:
            texts = [self._clean(value, "must be a string or null")]
        else:
            expected = f"must be two strings in an array ({', '.join(self.columns)}), or null"
            if not isinstance(value, list | tuple | np.ndarray) or len(value) != 2:
                raise InstanceError(expected)
            texts = [self._clean(part, expected) for part in value]
        return texts if any(texts) else None

    def from_columns(self, cells: Sequence[Any]) -> Any:
        """A column of notes may hold one that is only a number."""
        return super().from_columns([str(c) if isinstance(c, int | float) and c == c else c for c in cells])

    def to_row(self, value: object) -> NDArray[np.int64] | None:
        if (texts := self.texts(value)) is None:
            return None
        # Unlike `encode`, this lets other threads run meanwhile.
        [tokens] = self.tokenizer.encode_batch([self.tokenizer_input(texts)])
        row = np.array([tokens.ids, tokens.attention_mask, tokens.type_ids], np.int64)
        if self.declines_cut and max(map(len, texts)) >= self._most_characters:
            row[1, -1] = 1  # cut before it was tokenized, however few tokens are left
        return row

    def tokenizer_input(self, texts: Sequence[str]) -> str | tuple[str, str]:
        return self.prefix + texts[0] if len(texts) == 1 else (self.prefix + texts[0], texts[1])

    def oddities(self, row: bytes) -> list[Oddity]:
        if not (self.declines_cut and np.frombuffer(row, np.int64).reshape(self.row_shape)[1, -1]):
            return []
        name = " with ".join(map(legible, self.columns))
        text = f"{name} is too long, and was cut at the {self.length:,} tokens that the model reads"
        return [Oddity(self.name, self.columns[0], text, distance=math.inf)]

    def from_row(self, row: NDArray[Any]) -> Any:
        """As near as the tokens tell: a tokenizer may drop case, accents and unknown words."""
        ids, _, segment = row
        is_word = self._is_word(row[None])[0]
        parts = [ids[is_word & (segment == index)].tolist() for index in range(len(self.columns))]
        return self.from_columns(self.tokenizer.decode_batch(parts))

    def check_tensor(self, tensor: NDArray[Any]) -> NDArray[np.bool_]:
        ids, flags = tensor[:, 0], tensor[:, 1:]
        if ((ids < 0) | (ids >= self.vocabulary_size)).any():
            raise InstanceError(f"token ids must be from 0 to {self.vocabulary_size - 1}")
        if ((flags < 0) | (flags > 1)).any():
            raise InstanceError("the mask and the segment must be 0 or 1")
        return np.asarray(tensor[:, 1].any(1))

    def with_noise(self, tensor: NDArray[Any], strength: float, random: Generator) -> NDArray[Any]:
        """Tokens are drawn anew from the vocabulary. The tokenizer's marks, a prefix and padding stay."""
        ids, noisy = tensor[:, 0], tensor.copy()
        drawn = random.integers(self.vocabulary_size, size=ids.shape)
        noisy[:, 0] = np.where(self._is_word(tensor) & redrawn(ids, strength, random), drawn, ids)
        return noisy

    def example(self) -> str | list[str]:
        return "A short note." if len(self.columns) == 1 else ["A short note.", "Another one."]

    def json_schema(self) -> dict[str, Any]:
        longer = "Declined from" if self.declines_cut else "Cut to"
        text = {"type": "string", "description": f"{longer} {self.length} tokens."}
        if len(self.columns) == 1:
            return text
        return {**text, "type": "array", "items": {"type": ["string", "null"]}, "minItems": 2, "maxItems": 2}

    @property
    def _most_characters(self) -> int:
        return CHARACTERS_PER_TOKEN * self.length

    def _is_word(self, tensor: NDArray[Any]) -> NDArray[np.bool_]:
        """[N, L]: the tokens that stand for the user's own text."""
        marks = [id for id, token in self.tokenizer.get_added_tokens_decoder().items() if token.special]
        is_text = (tensor[:, 1] == 1) & ~np.isin(tensor[:, 0], marks)
        return np.asarray(is_text & (is_text.cumsum(1) > self.prefix_tokens))

    def _clean(self, text: object, expected: str) -> str:
        if text is None or (isinstance(text, float) and text != text):
            return ""
        if not isinstance(text, str):
            raise InstanceError(expected)
        whole = text.strip()
        kept = whole[: self._most_characters]
        try:
            kept.encode()
        except UnicodeEncodeError:
            raise InstanceError("isn't valid Unicode: it holds half of a surrogate pair") from None
        # One text has one spelling, whichever system saved its accents and line ends.
        clean = unicodedata.normalize("NFC", kept.replace("\r\n", "\n"))
        # That shortens it, and only its length shows that a text was cut.
        return clean.ljust(len(kept)) if self.declines_cut and len(whole) > len(kept) else clean


def tokenizer_key(view: str) -> str:
    """Tokenizers travel in the model file's metadata, each under a key of its own."""
    return f"{INTERNAL_PREFIX}tokenizer.{view}"


def tokenizer_metadata(views: Iterable[BaseView]) -> dict[str, str]:
    return {view.tokenizer_key: view.tokenizer_json for view in views if isinstance(view, TextView)}


def with_tokenizers(
    views: Iterable[AnyView], metadata: Mapping[str, str], origin: str
) -> tuple[AnyView, ...]:
    """A manifest's views, made ready for use. `origin` names the file in an error."""
    return tuple(_with_tokenizer(view, metadata, origin) for view in views)


def _with_tokenizer(view: AnyView, metadata: Mapping[str, str], origin: str) -> AnyView:
    if not isinstance(view, TextView):
        return view
    damaged = ModelFileError(f"{origin} is damaged: the tokenizer of {view.name!r} can't be used.")
    try:
        ready = view.model_copy(update={"tokenizer_json": metadata[view.tokenizer_key]})
        row = ready.to_row(ready.example())
    except Exception as error:  # the library raises bare Exceptions
        raise damaged from error
    if row is None or row.shape != view.row_shape:
        raise damaged
    return ready
