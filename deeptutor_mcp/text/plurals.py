"""Counts in English sentences."""


def counted(number: int, noun: str) -> str:
    """The number with its noun, such as "1 card" or "3 cards". The noun's plural must end in a plain "s"."""
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"
