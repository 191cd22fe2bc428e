"""Gets text past DeepTutor's tidying, by an invisible word joiner that is taken out again on reading."""

import re

JOINER = "\u2060"

_THINK_TAG = re.compile(r"<(?=\s*/?\s*think(?:ing)?\b)", re.IGNORECASE)


def as_summary(text: str) -> str:
    """A notebook summary that stays whole. DeepTutor takes `<think ...>` for a model's scratchpad, and cuts there."""
    return as_indented(_THINK_TAG.sub(f"<{JOINER}", text))


def as_indented(text: str) -> str:
    """A text that keeps the space at its start, which DeepTutor strips from questions and summaries."""
    return JOINER + text if text[:1].isspace() else text


def as_written(stored: str) -> str:
    return stored.removeprefix(JOINER).replace(f"<{JOINER}", "<")
