"""When two texts that a person typed are alike."""

import difflib
import re
import unicodedata
from collections.abc import Iterable

from deeptutor_mcp.text.spacing import one_line

_INVISIBLE = dict.fromkeys(map(ord, "\u200b\ufeff\u00ad"))
# "every day" is not "everyday", but a space beside punctuation or Chinese means nothing.
_IDLE_SPACE = re.compile(r" (?=[^\w]|[\u3040-\u9fff])|(?<=[^\w]|[\u3040-\u9fff]) ")
_HEIGHT_MARKS = {"<super>": "^", "<sub>": "_"}
_TYPOGRAPHY = str.maketrans("’‘ʼ“”„–—−", "'''\"\"\"---") | {0x2060: None}
_NOTATION = re.compile(r"[\\$`]|(?:^|\s)--?\w")


def normal(text: str) -> str:
    """The text regardless of case, spacing and Unicode form. Stored ids depend on this, so it must not change."""
    kept = text if text.isascii() else "".join(map(_with_its_height, text))
    folded = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", kept).casefold())
    return _IDLE_SPACE.sub("", one_line(folded.translate(_INVISIBLE)))


def loose(text: str) -> str:
    """The text regardless, too, of the shape of quotes and dashes and of a full stop at its end."""
    folded = normal(text.translate(_TYPOGRAPHY))
    return folded.rstrip(".。") or folded


def is_same_text(one: str, other: str) -> bool:
    return unicodedata.normalize("NFC", one.strip()) == unicodedata.normalize("NFC", other.strip())


def likeness_key(text: str) -> str:
    """The same for texts that are alike. In maths and code case counts: \\delta is not \\Delta, nor -d -D."""
    return loose(text) + ("".join(filter(str.isalpha, text)) if _NOTATION.search(text) else "")


def is_alike(one: str, other: str) -> bool:
    return likeness_key(one) == likeness_key(other)


def distinct(texts: Iterable[str]) -> tuple[str, ...]:
    """The first spelling of each."""
    first: dict[str, str] = {}
    for text in texts:
        first.setdefault(normal(text), text)
    return tuple(first.values())


def close_names(typed: str, names: Iterable[str]) -> list[str]:
    """The names that `typed` may be a slip or an abbreviation of, the closest first. It never decides anything."""
    short = "".join(filter(str.isalnum, normal(typed)))

    def closeness(name: str) -> float:
        full = "".join(filter(str.isalnum, normal(name)))
        ratio, letters = difflib.SequenceMatcher(None, short, full).ratio(), iter(full)
        abbreviates = short[:1] == full[:1] and all(letter in letters for letter in short)
        is_part = min(len(short), len(full)) > (2 if short.isascii() else 1) and (short in full or full in short)
        return ratio if ratio >= 0.75 or is_part or (abbreviates and len(short) > 1) else 0

    return sorted(filter(closeness, distinct(names)), key=closeness, reverse=True)


def _with_its_height(character: str) -> str:
    """The character after a mark for a raised or lowered one. NFKC alone would make 2³ the same as 23."""
    return _HEIGHT_MARKS.get(unicodedata.decomposition(character).partition(" ")[0], "") + character
