"""Finds the card that a model names, and shows a card to it."""

import re
from typing import Any

from deeptutor_mcp.errors import Code, ToolError, invalid, shown
from deeptutor_mcp.study.store import bank
from deeptutor_mcp.study.store.entries import Card, Entry, StudyEntry
from deeptutor_mcp.study.store.ids import card_key, normal
from deeptutor_mcp.study.store.subject import Study


def card_view(entry: Entry, *, with_answer: bool) -> dict[str, Any]:
    view = {"id": str(entry.id), "front": entry.question, "status": entry.status.value}
    if with_answer:
        view["back"] = entry.correct_answer
        if isinstance(entry, Card) and entry.example:
            view["example"] = entry.example
    return view


async def find_card(study: Study, name: str) -> Entry:
    """The card with that front or id. A mistake's id will do too, since it is practised in the same way."""
    forced, _, text = name.partition(":") if re.match("(id|front):", name) else ("", "", name)
    if forced and await _by_front(study, name):
        forced, text = "front", name
    by_front = by_id = None
    if forced != "id" and (found := await _by_front(study, text)):
        by_front = await bank.entry_by_id(study.api, found.id)
    if forced != "front" and re.fullmatch(r"[0-9]{1,18}", text.strip()):
        by_id = await bank.entry_by_id(study.api, text.strip())
    if not (isinstance(by_id, StudyEntry) and by_id.subject_id == study.subject.id):
        by_id = None
    if by_front and by_id and by_front.id != by_id.id:
        raise invalid("card", f"{text} is one card's id and another's front. Send 'id:{text}' or 'front:{text}'.")
    if entry := by_front or by_id:
        return entry
    raise ToolError(
        Code.NOT_FOUND,
        f"{study.subject.name} has no card {shown(name)}. Use an id or front from get_due_cards, or add it first.",
        "card",
    )


async def _by_front(study: Study, front: str) -> Entry | None:
    if not front.strip():
        return None
    if stored := await bank.entry_by_key(study.api, card_key(study.subject.id, front)):
        return stored
    # The front may have been reworded since.
    similar = await bank.cards(study, 50, search=front.strip()[:200])
    return next((card for card in similar if normal(card.front) == normal(front)), None)
