"""Keeps DeepTutor from trimming stored text, by adding an invisible word joiner that is removed on reading."""

import re

JOINER = "\u2060"

_THINK_TAG = re.compile(r"<(?=\s*/?\s*think(?:ing)?\b)", re.IGNORECASE)


def as_summary(text: str) -> str:
    """Protect a notebook summary. DeepTutor takes `<think ...>` for a model's scratchpad, and would cut there."""
    return as_indented(_THINK_TAG.sub(f"<{JOINER}", text))


def as_indented(text: str) -> str:
    """Protect the space at a text's start, which DeepTutor strips from questions and summaries."""
    return JOINER + text if text[:1].isspace() else text


def as_written(stored: str) -> str:
    """A stored text without the joiners that protected it."""
    return stored.removeprefix(JOINER).replace(f"<{JOINER}", "<")
