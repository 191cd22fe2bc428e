"""Adds cards that are not there yet."""

from typing import Any, NamedTuple

from deeptutor_mcp.study.cards.lookup import live_cards_like
from deeptutor_mcp.study.context import Study
from deeptutor_mcp.study.ids import new_item_key
from deeptutor_mcp.study.inputs import NewCard
from deeptutor_mcp.study.ledger.items import save_item
from deeptutor_mcp.study.model import Item, Kind, Sitting
from deeptutor_mcp.study.sitting import current_sitting
from deeptutor_mcp.text.cloze import cloze_cards, has_cloze
from deeptutor_mcp.text.likeness import distinct, is_alike, is_same_text, loose
from deeptutor_mcp.text.spacing import trimmed

# More cards than this in one call are an import.
MOST_IN_A_CONVERSATION = 20


class _Sides(NamedTuple):
    front: str
    back: str
    example: str
    # Two words can have one meaning, and two sentences the same blank, so its front alone does not name it.
    is_derived: bool = False


def new_item(study: Study, kind: Kind, front: str, back: str, sitting: Sitting | None) -> Item:
    """A card or mistake of this call's, not stored yet."""
    return Item(
        kind=kind,
        subject_id=study.subject.id,
        key=new_item_key(kind, study.subject.id),
        front=front,
        back=back,
        client=study.client,
        session=study.session,
        sitting_id=sitting.id if sitting else None,
        day=sitting.day if sitting else study.today,
        made_at=study.now,
    )


def add_cards(study: Study, cards: list[NewCard], sitting: Sitting | None = None) -> dict[str, Any]:
    """Add cards and return the receipt."""
    added, already_there = [], []
    for card, sides in [(each, sides) for each in cards for sides in _sides_of(each)]:
        if stored := _same_card(sides, live_cards_like(study, sides.front)):
            kept = {"kept_back": stored.back} if loose(stored.back) != loose(sides.back) else {}
            already_there.append({"id": stored.public_id, "front": stored.front} | kept)
            continue
        sitting = sitting or current_sitting(study, is_practice=False)
        item = new_item(study, "card", trimmed(sides.front), sides.back, sitting)
        item.note, item.tags = trimmed(sides.example), distinct(card.tags or ())
        item.came_in_bulk = len(cards) > MOST_IN_A_CONVERSATION
        save_item(study.book, item)
        added.append({"id": item.public_id, "front": item.front})
    return {"added": added, "already_there": already_there}


def _sides_of(card: NewCard) -> list[_Sides]:
    back, example = card.back or "", card.example or ""
    if has_cloze(card.front):
        # As in Anki, a back is only a remark.
        remarks = "\n".join(filter(None, (back, example)))
        return [_Sides(*sides, remarks, is_derived=True) for sides in cloze_cards(card.front)]
    reverse = [_Sides(back, card.front, example, is_derived=True)] if card.reverse else []
    return [_Sides(card.front, back, example), *reverse]


def _same_card(sides: _Sides, candidates: list[Item]) -> Item | None:
    """The stored card that this one is: both of its sides are alike, or its front is the same text."""
    same = [each for each in candidates if is_same_text(each.front, sides.front)]
    alike = [each for each in candidates if is_alike(each.front, sides.front) and is_alike(each.back, sides.back)]
    best = [each for each in same if each in alike]
    return next(iter(best + ([] if sides.is_derived else same) + alike), None)
