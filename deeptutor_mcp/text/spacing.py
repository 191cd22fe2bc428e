"""White space in text."""


def one_line(text: str) -> str:
    return " ".join(text.split())


def trimmed(text: str) -> str:
    """The text without blank space around it. The first of several lines keeps its indentation, as code needs."""
    if "\n" not in text.strip():
        return text.strip()
    return text[text.rfind("\n", 0, len(text) - len(text.lstrip())) + 1 :].rstrip()
