"""When two texts that a person typed are alike."""

import re
import unicodedata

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


def _with_its_height(character: str) -> str:
    """The character after a mark for a raised or lowered one. NFKC alone would make 2³ the same as 23."""
    return _HEIGHT_MARKS.get(unicodedata.decomposition(character).partition(" ")[0], "") + character
