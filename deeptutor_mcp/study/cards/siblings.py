"""Two cards of one note are not asked on the same day, since the first gives the second away."""

from collections.abc import Iterable

from deeptutor_mcp.study.context import StudyContext
from deeptutor_mcp.study.ledger.counts import Pile
from deeptutor_mcp.study.ledger.items import IN_SUBJECT, front_key
from deeptutor_mcp.study.ledger.table import AMONG, as_list
from deeptutor_mcp.study.model import Card, Item


def todays_cards(context: StudyContext, tag: str | None = None, *, in_words_only: bool = False) -> Pile:
    """The subject's cards, without those that are put off until tomorrow."""
    return Pile(context.ledger, context.subject.id, "card", tag, in_words_only, put_off_today(context))


def put_off_today(context: StudyContext) -> frozenset[str]:
    """A pair that was added as two cards is known by its sides."""
    ledger, values = (
        context.ledger,
        {"subject": context.subject.id, "kind": "card", "since": context.calendar.start_of(context.today)},
    )
    asked = ledger.run(
        f"SELECT note_id, front_key, back FROM items WHERE {IN_SUBJECT} AND used_at >= :since",
        **values,
    ).fetchall()
    if not asked:
        return frozenset()
    others = "SELECT id, front_key, back FROM items WHERE +subject_id = :subject AND +used_at < :since"
    reversed_sides = {(front_key(back), key) for _, key, back in asked}
    of_one_note = ledger.run(
        f"{others} AND note_id != '' AND note_id IN {AMONG}", among=as_list(row[0] for row in asked), **values
    ).fetchall()
    by_sides = ledger.run(
        f"{others} AND front_key IN {AMONG}", among=as_list(key for key, _ in reversed_sides), **values
    )
    reverses = [row for row in by_sides if (row[1], front_key(row[2])) in reversed_sides]
    return frozenset(row[0] for row in (*of_one_note, *reverses))


def one_of_each_note(cards: Iterable[Item]) -> list[Item]:
    kept, seen = [], set[object]()
    for card in cards:
        sides = front_key(card.front), front_key(card.back)
        note_id = card.note_id if isinstance(card, Card) else ""
        if note_id not in seen and sides[::-1] not in seen:
            kept.append(card)
            seen |= {note_id or sides, sides}
    return kept
