"""Tells apart the cards that have one front and different backs."""

from collections import defaultdict
from collections.abc import Iterable

from deeptutor_mcp.study.model import Card
from deeptutor_mcp.text.likeness import likeness_key, normal
from deeptutor_mcp.text.media_marks import in_words

MOST_RULED_OUT, HINT_CHARS = 4, 200


def senses_among(cards: Iterable[Card]) -> list[tuple[Card, dict[str, str]]]:
    """Each such card, with an example that does not give it away, or else with the meanings that are not asked for."""
    by_front = defaultdict(list)
    for card in cards:
        by_front[likeness_key(card.front)].append(card)
    return [(card, _sense_of(card, same)) for same in by_front.values() if len(same) > 1 for card in same]


def _sense_of(card: Card, same: list[Card]) -> dict[str, str]:
    others = [each for each in same[: MOST_RULED_OUT + 1] if each is not card]
    example, answer = _first_line(card.explanation), normal(_first_line(card.back))
    if example and answer not in normal(example) and all(_first_line(each.explanation) != example for each in others):
        return {"as_in": example}
    meanings = [_first_line(each.back) for each in others]
    ruled_out = "; ".join(each for each in meanings if answer not in normal(each))
    return {"not_meant": ruled_out} if ruled_out else {}


def _first_line(text: str) -> str:
    return in_words(text).partition("\n")[0][:HINT_CHARS]
