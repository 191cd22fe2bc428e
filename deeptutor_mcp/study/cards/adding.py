"""Adds cards that are not there yet."""

from typing import Any, NamedTuple

from deeptutor_mcp.study.cards.lookup import live_cards_like
from deeptutor_mcp.study.cards.spoken import SpokenIndex
from deeptutor_mcp.study.context import StudyContext
from deeptutor_mcp.study.ids import digest, new_item_id
from deeptutor_mcp.study.inputs import NewCard
from deeptutor_mcp.study.ledger.items import save_item
from deeptutor_mcp.study.model import Card, SessionDay
from deeptutor_mcp.study.session_days import current_session_day
from deeptutor_mcp.text.cloze import cloze_cards, has_cloze
from deeptutor_mcp.text.likeness import distinct, is_alike, is_same_text, loose
from deeptutor_mcp.text.media_marks import in_words
from deeptutor_mcp.text.spacing import trimmed

# More cards than this in one call are an import.
MOST_IN_A_CONVERSATION = 20

_NEAR_TWIN = "A near_twin was there already. If it is the same card, delete the new one."


class _Sides(NamedTuple):
    front: str
    back: str
    example: str
    # Two words can have one meaning, and two sentences the same blank, so its front alone does not name it.
    is_derived: bool = False
    ordinal: int = 0


def new_card(context: StudyContext, front: str, back: str, session_day: SessionDay | None) -> Card:
    """A card of this call's, not stored yet."""
    origin = context.origin_of_an_item(session_day)
    return Card(id=new_item_id("card"), front=front, back=back, first_subject_id=context.subject.id, **origin)


def add_cards(context: StudyContext, cards: list[NewCard], session_day: SessionDay | None = None) -> dict[str, Any]:
    """Add cards and return the receipt."""
    added: list[dict[str, Any]] = []
    already_there, before = [], SpokenIndex(context)
    for card, sides in [(each, sides) for each in cards for sides in _sides_of(each)]:
        if stored := _same_card(sides, live_cards_like(context, sides.front)):
            kept = {"kept_back": stored.back} if loose(stored.back) != loose(sides.back) else {}
            already_there.append({"id": stored.id, "front": stored.front} | kept)
            continue
        session_day = session_day or current_session_day(context, is_practice=False)
        item = new_card(context, trimmed(sides.front), sides.back, session_day)
        item.explanation, item.tags = trimmed(sides.example), distinct(card.tags or ())
        if card.reverse or has_cloze(card.front):
            item.note_id, item.ordinal = digest(context.subject.id, card.front, card.back), sides.ordinal
            item.cloze = "" if card.reverse else card.front
        item.came_in_bulk = len(cards) > MOST_IN_A_CONVERSATION
        save_item(context.ledger, item)
        added.append({"id": item.id, "front": item.front})
        if not sides.is_derived and (twin := before.twin_of(item.front, item.back)):
            added[-1]["near_twin"] = {"id": twin.id, "front": in_words(twin.front)}
    notice = {"notice": _NEAR_TWIN} if any("near_twin" in each for each in added) else {}
    return {"added": added, "already_there": already_there} | notice


def _sides_of(card: NewCard) -> list[_Sides]:
    back, example = card.back or "", card.example or ""
    if has_cloze(card.front):
        # As in Anki, a back is only a remark.
        remarks = "\n".join(filter(None, (back, example)))
        return [_Sides(*sides, remarks, True, number - 1) for number, sides in cloze_cards(card.front).items()]
    reverse = [_Sides(back, card.front, example, is_derived=True, ordinal=1)] if card.reverse else []
    return [_Sides(card.front, back, example), *reverse]


def _same_card(sides: _Sides, candidates: list[Card]) -> Card | None:
    """The stored card that this one is: both of its sides are alike, or its front is the same text."""
    same = [each for each in candidates if is_same_text(each.front, sides.front)]
    alike = [each for each in candidates if is_alike(each.front, sides.front) and is_alike(each.back, sides.back)]
    best = [each for each in same if each in alike]
    return next(iter(best + ([] if sides.is_derived else same) + alike), None)
