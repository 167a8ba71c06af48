"""How people and programs write gaps, booleans and the names of categories."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from decimal import Decimal

GAPS = frozenset(
    {"", "na", "n/a", "n.a.", "#n/a", "#na", "<na>", "nan", "-nan", "nat", "null", "(null)", "none", "nil"}
    | {"missing", "\\n", "?", ".", "-", "--", "–", "—"}
)
"""In lower case. Among numbers or booleans, each of these is a missing cell."""
# Among words these may mean something: no fault, a missing part, sodium, a name.
ALSO_WORDS = frozenset({"none", "nil", "Nil", "missing", "Missing", "MISSING", "Na", "Nan", "nat", "Nat"})
NONE = ("None", "NONE")
"""Python's gap, and also the usual name of "no fault"."""

BOOLEANS = {"true": 1.0, "false": 0.0}
# What a column that is known to be boolean may hold too, spreadsheets' translations among them.
TRUTH_VALUES = {
    **dict.fromkeys(("true", "t", "yes", "y", "on", "1", "wahr", "vrai", "verdadero", "vero"), 1.0),
    **dict.fromkeys(("false", "f", "no", "n", "off", "0", "falsch", "faux", "falso"), 0.0),
}

_INVISIBLE = str.maketrans("", "", "\ufeff\u200b")
_WHOLE = re.compile(r"(-?(?:0|[1-9][0-9]*))(?:\.0+|,0{1,2})")
_NUMBER = re.compile(r"[+-]?[0-9]{1,40}([.,][0-9]{0,40})?([eE][+-][0-9]{1,2})?")
_PADDED_OR_GROUPED = re.compile(r"0[0-9]+|[+-]?[1-9][0-9]{0,2},[0-9]{3}")


def tidy(name: object) -> str:
    """A column's name."""
    return unicodedata.normalize("NFC", str(name)).translate(_INVISIBLE).strip()


def in_other_case(wanted: Collection[str], given: Collection[str]) -> dict[str, str]:
    """For each wanted name that isn't given, the given one that differs only in case, if that is clear."""
    absent, spare = set(wanted).difference(given), set(given).difference(wanted)
    rivals = [Counter(map(str.casefold, names)) for names in (absent, spare)]
    spelled = {name.casefold(): name for name in spare}
    return {
        name: spelled[name.casefold()]
        for name in absent
        if all(count[name.casefold()] == 1 for count in rivals)
    }


def names_of(values: Collection[str], *, meaningful: Collection[str] = ()) -> dict[str, str]:
    """The class or category that each text stands for. Gaps have none, unless they are `meaningful`."""
    words = [value for value in values if value.lower() not in GAPS]
    if words and all(_NUMBER.fullmatch(word) for word in words):
        return {word: word if _PADDED_OR_GROUPED.fullmatch(word) else _number(word) for word in words}
    # `True` from one program and `TRUE` from another are one value.
    if {word.lower() for word in words} == set(BOOLEANS):
        return {word: word.lower() for word in words}
    kept = {*ALSO_WORDS, *meaningful, *(("-", "--") if "+" in values else ())}
    words += [value for value in values if value in kept]
    booleans = {word.lower(): word for word in sorted(words) if word.lower() in BOOLEANS}
    return {word: booleans.get(word.lower()) or _whole(word) for word in words}


def merged_codes(names: Mapping[str, str]) -> list[list[str]]:
    """Texts such as `1.1` and `1.10`, which are one number and might be two codes."""
    spellings: dict[str, list[str]] = {}
    for text, name in names.items():
        if "." in name and _NUMBER.fullmatch(name):
            spellings.setdefault(name, []).append(text)
    return [
        sorted(texts) for texts in spellings.values() if len({text.replace(",", ".") for text in texts}) > 1
    ]


def codes_of(values: Collection[str], meaningful: Collection[str]) -> dict[str, str]:
    """As `names_of`, for a column that the user has said holds codes."""
    names = names_of(values, meaningful=meaningful)
    return names | {text: text for texts in merged_codes(names) for text in texts}


class Vocabulary:
    """Finds a model's classes or categories in a file that may spell them another way."""

    def __init__(self, names: Sequence[str]) -> None:
        self._exact = {name: index for index, name in enumerate(names)}
        self._by_value: dict[str, int | None] = {}
        for index, name in enumerate(names):
            key = _value(name)
            self._by_value[key] = None if key in self._by_value else index
        truths = [TRUTH_VALUES.get(name.lower()) for name in names]
        self._by_truth: Mapping[float | None, int] = {}
        if len(names) == 2 and set(truths) == {0.0, 1.0}:
            self._by_truth = {truth: index for index, truth in enumerate(truths)}

    def find(self, text: str) -> int | None:
        """`1.0` finds `1`, and `7` finds `007` unless `07` is known too."""
        index = self._exact.get(text, self._exact.get(_whole(text)))
        if index is None:
            index = self._by_value.get(_value(text))
        if index is None and (plain := _whole(text).lower()) in ("true", "false", "0", "1"):
            index = self._by_truth.get(TRUTH_VALUES[plain])
        return index


def truth_of(text: str) -> float | None:
    return TRUTH_VALUES.get(_value(text).lower())


def natural_order(names: Iterable[str]) -> tuple[str, ...]:
    """Numbers by value, then words with their digits by value: -1, 2, 10, a2, a10."""

    def key(name: str) -> tuple[bool, Decimal, list[str | Decimal], str]:
        if _NUMBER.fullmatch(name):
            return False, Decimal(name.replace(",", ".")), [], name
        pieces = enumerate(re.split(r"([0-9]+)", name.casefold()))
        return True, Decimal(), [Decimal(piece) if index % 2 else piece for index, piece in pieces], name

    return tuple(sorted(names, key=key))


def _whole(text: str) -> str:
    return match[1] if (match := _WHOLE.fullmatch(text)) else text


def _number(text: str) -> str:
    value = Decimal(text.replace(",", "."))
    return str(int(value)) if value == int(value) else format(value, "f").rstrip("0")


def _value(text: str) -> str:
    if _NUMBER.fullmatch(text):
        return _number(text)
    return text.lower() if text.lower() in BOOLEANS else text.replace("\N{NO-BREAK SPACE}", " ")
