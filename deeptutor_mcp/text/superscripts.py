"""Raised and lowered text. A card keeps <sup> and <sub> only for what Unicode has no small forms of."""

import re

_SIGNS_WITH_SMALL_FORMS = "0123456789+-−=()"
_SMALL_FORMS = {
    "sup": str.maketrans(_SIGNS_WITH_SMALL_FORMS, "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁻⁼⁽⁾"),
    "sub": str.maketrans(_SIGNS_WITH_SMALL_FORMS, "₀₁₂₃₄₅₆₇₈₉₊₋₋₌₍₎"),
}
_SIGN_BY_TAG = {"sup": "^", "sub": "_"}
# Code comes first, so that a tag inside code is passed over. An element may have one of the other kind inside it.
_CODE_OR_ELEMENT = re.compile(r"(?s)```.{0,50000}?```|`[^`\n]{0,4000}`|<(?P<tag>su[bp])>(?P<text>.{1,200}?)</(?P=tag)>")


def in_small_forms(tag: str, text: str) -> str | None:
    """Write the text of a <sup> or <sub> in Unicode's small digits and signs. None if those do not suffice."""
    return None if text.strip(_SIGNS_WITH_SMALL_FORMS + " ") else text.translate(_SMALL_FORMS[tag])


def without_sup_and_sub_tags(text: str) -> str:
    """Write raised and lowered text as people do where there is no formatting: H₂O, q^T and V_(max)."""
    return _CODE_OR_ELEMENT.sub(_in_plain_text, text) if "<su" in text else text


def _in_plain_text(match: re.Match[str]) -> str:
    tag = match["tag"]
    if tag is None:
        return match[0]
    text = without_sup_and_sub_tags(match["text"])
    next_character = match.string[match.end() : match.end() + 1]
    needs_brackets = len(text) != 1 or next_character.isalnum()
    with_sign = _SIGN_BY_TAG[tag] + (f"({text})" if needs_brackets else text)
    return in_small_forms(tag, text) or with_sign
