"""How a number is written, with either decimal mark. A file's reader uses these patterns on whole columns."""

import math
import re

from demur_model.views.words import GAPS

OTHER_MARK = {",": ".", ".": ","}
SPACES = r"[\s'’]"
SPACED = rf"^[+-]?[1-9][0-9]{{0,2}}({SPACES}[0-9]{{3}})+([.,][0-9]+)?$"
_PLAIN = re.compile(r"[+-]?(([0-9]+(\.[0-9]*)?|\.[0-9]+)(e[+-]?[0-9]+)?|inf(inity)?|nan)", re.I | re.A)


def either(mark: str) -> str:
    """A fraction or a thousand."""
    return rf"^[+-]?[1-9][0-9]{{0,2}}[{mark}][0-9]{{3}}$"


def fraction(mark: str) -> str:
    return rf"^[+-]?[0-9]*[{mark}][0-9]+([eE][+-]?[0-9]+)?$"


def grouped(mark: str) -> str:
    """Thousands, in threes or in the Indian twos."""
    groups = rf"(([{mark}][0-9]{{3}})*|([,][0-9]{{2}})*)" if mark == "," else r"([.][0-9]{3})*"
    return rf"^[+-]?[1-9][0-9]{{0,2}}{groups}[{mark}][0-9]{{3}}([{OTHER_MARK[mark]}][0-9]+)?$"


def read_number(text: str) -> float | None:
    """With no other cell to go by, `1.234` is a fraction and `1,234` can't be read."""
    text = text.replace("−", "-")
    if text.lower() in GAPS:
        return math.nan
    if re.match(SPACED, text):
        text = re.sub(SPACES, "", text)
    if _PLAIN.fullmatch(text):
        return float(text)
    if re.match(either(","), text):
        return None
    if re.match(fraction(","), text) or re.match(grouped("."), text):
        return float(text.replace(".", "").replace(",", "."))
    return float(text.replace(",", "")) if re.match(grouped(","), text) else None
