"""White space in text."""


def one_line(text: str) -> str:
    return " ".join(text.split())
