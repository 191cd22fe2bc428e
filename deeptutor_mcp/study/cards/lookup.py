"""Finds the card that a model names, and shows a card to it."""

import re
from dataclasses import replace
from typing import Any

from deeptutor_mcp.errors import Code, ToolError, invalid, shown
from deeptutor_mcp.study.context import Study
from deeptutor_mcp.study.days import DAY_SECONDS
from deeptutor_mcp.study.ids import is_number
from deeptutor_mcp.study.ledger.items import ITEMS, cards_like, item_by_public_id
from deeptutor_mcp.study.ledger.learners import learner_of
from deeptutor_mcp.study.model import Item
from deeptutor_mcp.text.likeness import is_alike, is_same_text

MAX_CANDIDATES = 10


def card_view(item: Item, *, with_answer: bool) -> dict[str, Any]:
    view: dict[str, Any] = {"id": item.public_id, "front": item.front, "status": item.status.value}
    if item.options:
        view["options"] = item.options
    if with_answer:
        view["back"] = item.back
        if item.kind == "card" and item.note:
            view["example"] = item.note
        if item.tags:
            view["tags"] = list(item.tags)
    return view


def due_at_view(study: Study, item: Item) -> dict[str, str | None]:
    due_at = item.due_at and study.calendar.local_time(item.due_at).isoformat(timespec="seconds")
    return {"due_at": due_at or None}


def split_name(name: str) -> tuple[str, str]:
    """How a name asks to be read, "id", "front" or neither, and the rest of it."""
    match = re.fullmatch("(id|front):(.*)", name, re.DOTALL)
    return (match[1], match[2]) if match else ("", name)


def is_named_by_id(item: Item, name: str) -> bool:
    return split_name(name)[1].strip() in (item.public_id, item.local_id, str(item.former_number))


def live_cards_like(study: Study, front: str) -> list[Item]:
    return [each for each in cards_like(study.book, study.subject.id, front) if each.deleted_at is None]


def find_item(study: Study, name: str, *, is_subject_named: bool) -> Item:
    """The subject's card with that front, or any item with that id: a mistake is practised in the same way."""
    item = find_exactly(study, name, is_subject_named=is_subject_named) or _find_loosely(study, name)
    if item is None:
        raise no_such_card(study, name)
    return item


def find_exactly(study: Study, name: str, *, is_subject_named: bool) -> Item | None:
    read_as, text = split_name(name)
    if read_as and (literal := _with_front(study, name)):
        return literal
    by_front = None if read_as == "id" else _with_front(study, text)
    by_id = None if read_as == "front" else item_by_public_id(study.book, text.strip())
    if by_id is None or by_id.deleted_at is not None:
        return by_front
    _refuse_a_reused_id(study, by_id, text.strip())
    # Where the call names its subject, another's item is not what is meant.
    if by_front and by_front.id != by_id.id and (by_id.subject_id == study.subject.id or not is_subject_named):
        raise invalid("card", f"{text} is one card's id and another's front. Send 'id:{text}' or 'front:{text}'.")
    return by_front or by_id


def no_such_card(study: Study, name: str) -> ToolError:
    advice = "Use its id from get_due_cards, which works in any subject. If it is a new card, add it first."
    if not learner_of(study.book).is_pulled:
        advice = (
            "Not all of DeepTutor's cards have been read yet, so try again once DeepTutor has answered for a minute."
        )
    return ToolError(Code.NOT_FOUND, f"{study.subject.name} has no card {shown(name)}. {advice}", "card")


def could_mean(name: str, candidates: list[Item]) -> ToolError:
    listed = "; ".join(f"{shown(card.front)} (id:{card.public_id})" for card in candidates[:MAX_CANDIDATES])
    return invalid("card", f"{shown(name)} could mean: {listed}. Nothing was changed. Call again with an id.")


def _with_front(study: Study, front: str) -> Item | None:
    """Many blanks can look the same."""
    same = [each for each in live_cards_like(study, front) if is_same_text(each.front, front)]
    if len(same) > 1:
        raise could_mean(front, same)
    return next(iter(same), None)


def _find_loosely(study: Study, name: str) -> Item | None:
    read_as, front = split_name(name)
    found = live_cards_like(study, front) if read_as != "id" and front.strip() else []
    if len(found) > 1 or (found and not is_alike(found[0].front, front)):
        raise could_mean(front, found)
    return next(iter(found), None)


def _refuse_a_reused_id(study: Study, item: Item, public_id: str) -> None:
    """For a day after DeepTutor has lost data, a chat may hold an id from before that is now another item's."""
    if is_number(public_id) and abs(study.now - learner_of(study.book).resent_at) < DAY_SECONDS:
        condition = "former_number = :number AND id != :id AND deleted_at IS NULL"
        if earlier := ITEMS.where(study.book, condition, number=int(public_id), id=item.id):
            raise could_mean(public_id, [replace(each, number=None) for each in (*earlier, item)])
