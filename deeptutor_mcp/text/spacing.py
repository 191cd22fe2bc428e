"""Removes white space that means nothing."""


def one_line(text: str) -> str:
    return " ".join(text.split())


def trimmed(text: str) -> str:
    """Remove the space around a text. The first of several lines keeps its indentation, which code needs."""
    if "\n" not in text.strip():
        return text.strip()
    first_visible = len(text) - len(text.lstrip())
    start_of_line = text.rfind("\n", 0, first_visible) + 1
    return text[start_of_line:].rstrip()
