"""Turns the bytes of a learner's file into text."""

from typing import NamedTuple


class Decoded(NamedTuple):
    text: str
    # It was not in Unicode, so its letters may be wrong.
    is_guess: bool


def decoded(data: bytes) -> Decoded | None:
    """None for what is no text."""
    # Loaded on first use, to keep it out of an idle service's memory.
    import chardet

    encoding = chardet.detect(data, max_bytes=len(data) or 1, prefer_superset=True, compat_names=False)["encoding"]
    if encoding is None:
        return None
    text = data.decode(encoding, errors="replace")
    return Decoded(text, is_guess=not (encoding.startswith("utf") or text.isascii()))
