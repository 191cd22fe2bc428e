"""Decides whether two texts that a person typed are alike."""

import difflib
import hashlib
import re
import unicodedata
from collections.abc import Iterable

from deeptutor_mcp.text.maths import with_dollars
from deeptutor_mcp.text.spacing import one_line
from deeptutor_mcp.text.superscripts import without_sup_and_sub_tags

# How much of two names must match for one to count as a typo of the other.
_CLOSE_RATIO = 0.75
# Typos are rare in the first letter, so names that begin differently must match more. "History" is no "Chemistry".
_CLOSE_RATIO_WITH_ANOTHER_INITIAL = 0.8

_INVISIBLE = re.compile("[\u200b\ufeff\u00ad]")
# "every day" is not "everyday", but a space beside punctuation or Chinese means nothing.
_MEANINGLESS_SPACE = re.compile(r" (?:(?=[\W\u3040-\u9fff])|(?<=[\W\u3040-\u9fff] ))")
_NOT_ASCII = re.compile(r"[^\x00-\x7f]")
_HEIGHT_MARKS = {"<super>": "^", "<sub>": "_"}
_PLAIN_PUNCTUATION = str.maketrans("’‘ʼ“”„–—−", "'''\"\"\"---") | {0x2060: None}
_FANCY_PUNCTUATION = re.compile(f"[{''.join(map(chr, _PLAIN_PUNCTUATION))}]")
_COMMAND_OPTION = re.compile(r"(?:^|\s)--?\w")


def normal(text: str) -> str:
    """Remove differences of case, spacing and Unicode form. Stored ids depend on the result, so it must not change."""
    folded = text.lower() if text.isascii() else _fold_unicode(text)
    return _MEANINGLESS_SPACE.sub("", one_line(folded))


def loose(text: str) -> str:
    """Remove what `normal` does, and also the shapes of quotes and dashes, and a full stop at the end."""
    if _FANCY_PUNCTUATION.search(text):
        text = text.translate(_PLAIN_PUNCTUATION)
    folded = normal(text)
    return folded.rstrip(".。") or folded


def is_same_text(one: str, other: str) -> bool:
    """Whether two texts differ in nothing that can be seen."""
    return unicodedata.normalize("NFC", one.strip()) == unicodedata.normalize("NFC", other.strip())


def likeness_key(text: str) -> str:
    """Make a key that is equal for texts that are alike.

    In maths and code the key keeps the case of letters: \\delta is not \\Delta, and -d is not -D.
    """
    if _has_maths_or_code(text):
        return loose(text) + "".join(filter(str.isalpha, text))
    return loose(text)


def is_alike(one: str, other: str) -> bool:
    return likeness_key(one) == likeness_key(other)


def identity_of(front: str, back: str) -> str:
    """Make a key that is equal for two cards only if they are the same card. All checks for duplicates use it.

    Both sides count, since a word can have two meanings. So do capitals: CO is not Co, and Sie is not sie.
    """
    sides = [side_key(front), side_key(back)]
    return hashlib.sha256(ascii(sides).encode()).hexdigest()[:20]


def side_key(side: str) -> tuple[str, tuple[bool, ...]]:
    """What `identity_of` compares of one side."""
    plain = without_sup_and_sub_tags(with_dollars(side))
    return loose(plain), tuple(_capitals_in(plain))


def distinct(texts: Iterable[str]) -> tuple[str, ...]:
    """Keep the first of each group of texts that `normal` makes equal."""
    first: dict[str, str] = {}
    for text in texts:
        first.setdefault(normal(text), text)
    return tuple(first.values())


def close_names(typed: str, names: Iterable[str]) -> list[str]:
    """List the names of which `typed` may be a typo or an abbreviation, the closest first.

    The list is only for suggestions. Never pick a name from it without asking.
    """
    typed_letters = _letters_of(typed)
    closeness = {name: _closeness(typed_letters, _letters_of(name)) for name in distinct(names)}
    return sorted((name for name in closeness if closeness[name]), key=lambda name: -closeness[name])


def _capitals_in(text: str) -> list[bool]:
    """Tell for each letter whether it is a capital. Most texts have none, and get an empty list."""
    if text.islower():
        return []
    return [letter.isupper() for letter in unicodedata.normalize("NFKC", text) if letter.isalpha()]


def _letters_of(text: str) -> str:
    return "".join(filter(str.isalnum, normal(text)))


def _closeness(typed: str, name: str) -> float:
    """Give the share of letters that match, or 0 if `typed` is no typo, part or abbreviation of the name."""
    ratio = difflib.SequenceMatcher(None, typed, name).ratio()
    shortest_part = 3 if typed.isascii() else 2
    is_part = min(len(typed), len(name)) >= shortest_part and (typed in name or name in typed)
    least_ratio = _CLOSE_RATIO if typed[:1] == name[:1] else _CLOSE_RATIO_WITH_ANOTHER_INITIAL
    return ratio if ratio >= least_ratio or is_part or _is_abbreviation(typed, name) else 0


def _is_abbreviation(typed: str, name: str) -> bool:
    """Whether both begin alike, and the name has all the typed letters in their order."""
    unread_letters = iter(name)
    return len(typed) > 1 and typed[0] == name[:1] and all(letter in unread_letters for letter in typed)


def _has_maths_or_code(text: str) -> bool:
    return "\\" in text or "$" in text or "`" in text or ("-" in text and _COMMAND_OPTION.search(text) is not None)


def _fold_unicode(text: str) -> str:
    # A text that is in NFKC already has no raised or lowered character.
    if not unicodedata.is_normalized("NFKC", text):
        text = unicodedata.normalize("NFKC", _NOT_ASCII.sub(_with_height_mark, text))
    return _INVISIBLE.sub("", unicodedata.normalize("NFKC", text.casefold()))


def _with_height_mark(character: re.Match[str]) -> str:
    """Put ^ before a raised character and _ before a lowered one. NFKC alone would make 2³ the same as 23."""
    decomposition_kind = unicodedata.decomposition(character[0]).partition(" ")[0]
    return _HEIGHT_MARKS.get(decomposition_kind, "") + character[0]
