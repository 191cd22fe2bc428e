"""Finds how a card's front is read aloud, where that is not how it is written: あう for 会う, or nǐ hǎo for 你好."""

import re

from deeptutor_mcp.text.folding import fold

_HAN = "\u3400-\u9fff々"
_HAS_HAN = re.compile(f"[{_HAN}]")
# Furigana, as HTML or in brackets after the characters. The groups are the characters and their reading.
_FURIGANA = re.compile(rf"<ruby>([^<]*)<rt>([^<]*)</rt></ruby>|([{_HAN}]+)[\[(（]([\u3041-\u30ff]+)[\])）]")
# What sets a reading apart from a label, a meaning or a second reading. A comma does not, since sentences have those.
_BETWEEN_PARTS = re.compile(r"[\n;；/:：()（）\[\]【】]| [-–—] ")
_KATAKANA_AS_HIRAGANA = {code: code - 0x60 for code in range(ord("ァ"), ord("ヶ") + 1)}


def readings_of(front: str, back: str, example: str) -> list[str]:
    """The texts that may be the front as it is said: with and without its furigana, and each part of the example.

    A front in Chinese characters often has its reading on the back. Plain Latin words there are its meaning.
    """
    readings = _BETWEEN_PARTS.split(example)
    if _HAS_HAN.search(front):
        readings += [_as_written(front), _as_read(front)]
        readings += [part for part in _BETWEEN_PARTS.split(_as_read(back)) if not part.isascii()]
    return readings


def _as_written(text: str) -> str:
    """Drop the furigana, and keep the characters."""
    return _FURIGANA.sub(r"\1\3", text)


def _as_read(text: str) -> str:
    """Replace the characters that have furigana by that reading."""
    return _FURIGANA.sub(r"\2\4", text)


def sound_of(text: str) -> str:
    """The text without what a listener cannot be sure of: spaces, signs, tone marks, and which kana is used."""
    return "".join(filter(str.isalnum, fold(text).translate(_KATAKANA_AS_HIRAGANA)))
