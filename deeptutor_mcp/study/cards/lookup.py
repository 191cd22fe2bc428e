"""Finds the card that a model names, and shows a card to it."""

import re
from collections.abc import Sequence
from typing import Any

from deeptutor_mcp.errors import Code, ToolError, invalid, shown
from deeptutor_mcp.study.cards.spoken import SpokenIndex
from deeptutor_mcp.study.context import StudyContext
from deeptutor_mcp.study.ids import is_item_id, is_number
from deeptutor_mcp.study.ledger.items import cards_like, cards_like_in_any_subject, items_known_as
from deeptutor_mcp.study.ledger.learner import learner_settings
from deeptutor_mcp.study.model import Card, Item
from deeptutor_mcp.text.cloze import filled
from deeptutor_mcp.text.likeness import is_alike, is_same_text
from deeptutor_mcp.text.media_marks import in_words, without_media

MAX_CANDIDATES = 10


def card_view(item: Item, *, with_answer: bool) -> dict[str, Any]:
    view: dict[str, Any] = {"id": item.id, "front": in_words(item.front), "status": item.status.value}
    if isinstance(item, Card):
        view |= item.sense
    if item.is_suspended:
        view["suspended"] = True
    if item.options:
        view["options"] = item.options
    if with_answer:
        view["back"] = in_words(item.back)
        if item.kind == "card" and without_media(item.explanation):
            view["example"] = in_words(item.explanation)
        if item.tags:
            view["tags"] = list(item.tags)
    return view


def whole_card_view(item: Item) -> dict[str, Any]:
    """For the widget and the page, which show pictures, a mistake's explanation, and a cloze with its blanks filled."""
    texts = {
        "front": item.front,
        "back": item.back,
        "example": item.explanation,
    }
    is_from_anki = isinstance(item, Card) and item.anki is not None
    if isinstance(item, Card):
        texts["filled"] = item.cloze if is_from_anki else filled(item.cloze)
    marks = {"is_from_anki": is_from_anki, "is_mistake": item.kind == "mistake"}
    return (
        card_view(item, with_answer=False)
        | {name: text for name, text in texts.items() if text or name == "back"}
        | marks
    )


def due_at_view(context: StudyContext, item: Item) -> dict[str, str | None]:
    due_at = item.due_at and context.calendar.local_time(item.due_at).isoformat(timespec="seconds")
    return {"due_at": due_at or None}


def split_name(name: str) -> tuple[str, str]:
    """How a name asks to be read, "id", "front" or neither, and the rest of it."""
    match = re.fullmatch("(id|front):(.*)", name, re.DOTALL)
    return (match[1], match[2]) if match else ("", name)


def item_known_as(context: StudyContext, item_id: str) -> Item | None:
    """The item with this id, even if it is in the bin. A number that DeepTutor has given out twice is not guessed."""
    items = items_known_as(context.ledger, item_id)
    live = [item for item in items if item.deleted_at is None]
    if len(live) > 1:
        raise could_mean(item_id, live)
    return next(iter(live or items), None)


def is_named_by_id(context: StudyContext, item: Item, name: str) -> bool:
    text = split_name(name)[1].strip()
    return text == item.id or any(each.id == item.id for each in items_known_as(context.ledger, text))


def live_cards_like(context: StudyContext, front: str) -> list[Card]:
    return [each for each in cards_like(context.ledger, context.subject.id, front) if each.deleted_at is None]


def find_item(context: StudyContext, name: str, *, is_subject_named: bool) -> Item:
    """The card, mistake or question to practise: the one with that id, or the subject's card that the words fit."""
    exact = find_exactly(context, name, is_subject_named=is_subject_named)
    return exact or _find_loosely(context, name) or _find_as_spoken(context, name)


def find_exactly(context: StudyContext, name: str, *, is_subject_named: bool) -> Item | None:
    read_as, text = split_name(name)
    if read_as and (literal := _with_front(context, name)):
        return literal
    by_front = None if read_as == "id" else _with_front(context, text)
    if by_front is None:
        by_id = item_with_id(context, name, is_subject_named=is_subject_named)
    else:
        by_id = _any_item_with_id(context, name)
    if by_id is None or by_id.deleted_at is not None:
        return by_front
    # Where the call names its subject, another's item is not what is meant.
    if by_front and by_front.id != by_id.id and (by_id.subject_id == context.subject.id or not is_subject_named):
        raise invalid("card", f"{text} is one card's id and another's front. Send 'id:{text}' or 'front:{text}'.")
    return by_front or by_id


def item_with_id(context: StudyContext, name: str, *, is_subject_named: bool) -> Item | None:
    """The item with that id, even if it is deleted.

    A bare number may be meant as a front. So in a named subject or in a session it is never another subject's id.
    """
    item = _any_item_with_id(context, name)
    has_own_subject = is_subject_named or context.session is not None
    if item and has_own_subject and is_number(name.strip()) and context.home_of(item) is not context:
        return None
    return item


def not_named_exactly(context: StudyContext, name: str) -> ToolError:
    """The error for a change whose card is named by neither an id nor an exact front. It lists the candidates."""
    read_as, front = split_name(name)
    if read_as == "id":
        return no_such_card(context, name)
    spoken = SpokenIndex(context)
    candidates = live_cards_like(context, front) or spoken.holding(front)
    if candidates:
        return could_mean(name, candidates)
    return no_such_card(context, name, spoken)


def require_in_subject(context: StudyContext, item: Item, field: str) -> None:
    """Refuse to change an item of another subject."""
    if context.home_of(item) is not context:
        raise invalid(field, f"Nothing was changed: {_whereabouts(context, item)}")


def id_elsewhere(context: StudyContext, name: str) -> str | None:
    """If the name is the id of another subject's item, the advice that says so."""
    item = _any_item_with_id(context, name)
    if item is None or context.home_of(item) is context:
        return None
    return _whereabouts(context, item)


def no_such_card(context: StudyContext, name: str, spoken: SpokenIndex | None = None) -> ToolError:
    """It offers the nearest cards, and any with that front in another subject."""
    read_as, front = split_name(name)
    is_an_id = read_as == "id" or is_item_id(front)
    elsewhere = [] if is_an_id else cards_like_in_any_subject(context.ledger, front)
    nearest = [] if is_an_id or is_number(front) else (spoken or SpokenIndex(context)).nearest(front)
    advice = "list_cards gives ids. If it is a new card, add it first."
    with_id = _any_item_with_id(context, name)
    if with_id and with_id.deleted_at is None and context.home_of(with_id) is not context:
        advice = _whereabouts(context, with_id)
    elif elsewhere or nearest:
        others = [
            f"{_named(card)} in {shown(context.home_of(card).subject.name)}"
            for card in elsewhere[:MAX_CANDIDATES]
            if card not in nearest
        ]
        advice = f"Nearest: {'; '.join([*others, *map(_named, nearest)])}. If one of these is meant, send its id."
    elif not learner_settings(context.ledger).is_imported:
        advice = (
            "Not all of DeepTutor's cards have been read yet, so try again once DeepTutor has answered for a minute."
        )
    return ToolError(Code.NOT_FOUND, f"{context.subject.name} has no card {shown(name)}. {advice}", "card")


def could_mean(name: str, candidates: Sequence[Item]) -> ToolError:
    listed = "; ".join(map(_named, candidates[:MAX_CANDIDATES]))
    return invalid("card", f"{shown(name)} could mean: {listed}. None of them was changed. Call again with an id.")


def _any_item_with_id(context: StudyContext, name: str) -> Item | None:
    read_as, text = split_name(name)
    return None if read_as == "front" else item_known_as(context, text.strip())


def _whereabouts(context: StudyContext, item: Item) -> str:
    return (
        f"{_named(item)} is in {shown(context.home_of(item).subject.name)}, not in {shown(context.subject.name)}. "
        f"If that card is meant, send id:{item.id} with its own subject."
    )


def _named(card: Item) -> str:
    """The card's id and both sides, for an error message. Two cards can have one front."""
    return f"{shown(in_words(card.front))} (id:{card.id}) = {shown(in_words(card.back)[:40])}"


def _find_as_spoken(context: StudyContext, name: str) -> Item:
    """The one card that holds the words. The reply names it by its whole front."""
    read_as, front = split_name(name)
    if read_as == "id":
        raise no_such_card(context, name)
    spoken = SpokenIndex(context)
    holding = spoken.holding(front)
    if len(holding) > 1:
        raise could_mean(front, holding)
    if not holding:
        raise no_such_card(context, name, spoken)
    return holding[0]


def _with_front(context: StudyContext, front: str) -> Item | None:
    """The card with this front. Several cloze cards can have the same one."""
    same = [each for each in live_cards_like(context, front) if is_same_text(in_words(each.front), front)]
    if len(same) > 1:
        raise could_mean(front, same)
    return next(iter(same), None)


def _find_loosely(context: StudyContext, name: str) -> Item | None:
    read_as, front = split_name(name)
    found = live_cards_like(context, front) if read_as != "id" and front.strip() else []
    if len(found) > 1 or (found and not is_alike(in_words(found[0].front), front)):
        raise could_mean(front, found)
    return next(iter(found), None)
