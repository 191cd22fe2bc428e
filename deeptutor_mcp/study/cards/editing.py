"""Puts right one card or mistake that was saved wrongly. Its reviews stay with it."""

from dataclasses import replace
from typing import Any

from deeptutor_mcp.errors import Code, ToolError, invalid, shown
from deeptutor_mcp.study.cards import lookup
from deeptutor_mcp.study.cards.bulk_editing import HOW_TO_UNDO
from deeptutor_mcp.study.cards.spoken import SpokenIndex
from deeptutor_mcp.study.context import StudyContext
from deeptutor_mcp.study.ledger.edits import recent_edit
from deeptutor_mcp.study.ledger.items import (
    DELETED_SECONDS_KEPT,
    cards_like,
    delete_item,
    item_by_id,
    save_item,
    tag_key,
)
from deeptutor_mcp.study.model import Card, Item, Mistake
from deeptutor_mcp.study.replaced import edit_key, replaced_values, report_replaced
from deeptutor_mcp.text.cloze import cloze_cards, has_cloze
from deeptutor_mcp.text.likeness import distinct, is_alike, is_same_text
from deeptutor_mcp.text.media_marks import in_words, keeping_media
from deeptutor_mcp.text.spacing import trimmed


def delete_card(context: StudyContext, name: str, *, is_subject_named: bool) -> dict[str, Any]:
    """Only an id or the exact front says what is deleted, and a named subject confines it."""
    item = lookup.find_exactly(context, name, is_subject_named=is_subject_named)
    deleted = _deleted_as(context, name, is_subject_named=is_subject_named)
    if deleted and not (item and is_same_text(item.front, lookup.split_name(name)[1])):
        # A repeat. The deleted card's front may be another one's id.
        item = deleted
    if item is None:
        raise lookup.not_named_exactly(context, name)
    home = context.home_of(_ours(item))
    if is_subject_named:
        lookup.require_in_subject(context, item, "card")
    if item.deleted_at is None:
        delete_item(context.ledger, item, context.now)
    receipt = {"subject": home.subject.name, "id": item.id, "front": in_words(item.front), "deleted": True}
    return receipt | {"notice": HOW_TO_UNDO}


def card_to_restore(context: StudyContext, name: str, *, is_subject_named: bool) -> list[Item]:
    """The deleted card. A repeated call finds that card already restored."""
    deleted = _deleted_as(context, name, is_subject_named=is_subject_named)
    item = deleted or lookup.find_exactly(context, name, is_subject_named=is_subject_named)
    if item is None and lookup.split_name(name)[0] != "id":
        said = lookup.split_name(name)[1]
        holding = SpokenIndex(context, of_deleted=True).holding(said) or SpokenIndex(context).holding(said)
        if len(holding) > 1:
            raise lookup.could_mean(said, holding)
        item = next(iter(holding), None)
    if item is None or (item.deleted_at or context.now) < context.now - DELETED_SECONDS_KEPT:
        elsewhere = lookup.id_elsewhere(context, name)
        advice = elsewhere or "list_cards with the status deleted shows what can be brought back."
        raise ToolError(Code.NOT_FOUND, f"No deleted card is called {shown(name)}. {advice}", "card")
    return [_ours(item)]


def edit_card(
    context: StudyContext, name: str, changes: dict[str, Any], target: StudyContext | None, *, is_subject_named: bool
) -> dict[str, Any]:
    """Change the item with that id or exact front. An empty value in `changes` clears a field; `target` moves it."""
    key = edit_key(context, "card", name, changes)
    item = _edited_already(context, name, key, changes, target) or _item_to_edit(context, name, is_subject_named)
    if item.kind == "card" and changes.get("misconception"):
        raise invalid("misconception", "Nothing was changed: that is a card, and only a mistake has a misconception.")
    home = target or context.home_of(item)
    before = _texts_of(item, context.home_of(item))
    item = _changed(item, changes, home)
    if item.kind == "card" and (target or {"front", "back"} & changes.keys()):
        _refuse_a_twin(home, item)
    save_item(context.ledger, item)
    replaced = report_replaced(context, key, replaced_values(before, _texts_of(item, home)), item.id)
    receipt = {"subject": home.subject.name} | lookup.card_view(item, with_answer=True)
    label = {"misconception": item.misconception or None} if isinstance(item, Mistake) else {}
    return receipt | label | {"suspended": item.is_suspended} | replaced


def _item_to_edit(context: StudyContext, name: str, is_subject_named: bool) -> Item:
    item = lookup.find_exactly(context, name, is_subject_named=is_subject_named)
    if item is None:
        raise lookup.not_named_exactly(context, name)
    if is_subject_named:
        lookup.require_in_subject(context, item, "card")
    return _ours(item)


def _edited_already(
    context: StudyContext, name: str, key: str, changes: dict[str, Any], target: StudyContext | None
) -> Item | None:
    """The item that an earlier attempt at this edit reworded or moved, if the item is still as that left it."""
    earlier = recent_edit(context.ledger, key, context.now)
    front = lookup.split_name(name)[1]
    if earlier is None or any(is_same_text(each.front, front) for each in lookup.live_cards_like(context, front)):
        return None
    item = item_by_id(context.ledger, earlier.item_id)
    if item is None or item.deleted_at is not None:
        return None
    return item if _changed(item, changes, target or context.home_of(item)) == item else None


def _changed(item: Item, changes: dict[str, Any], home: StudyContext) -> Item:
    """A copy of the item with the changes made."""
    edited = replace(
        item,
        subject_id=home.subject.id,
        is_suspended=changes.get("suspended", item.is_suspended),
    )
    if isinstance(edited, Mistake):
        edited.misconception = changes.get("misconception", edited.misconception)
    _reword(edited, changes, home.now)
    return edited


def _texts_of(item: Item, home: StudyContext) -> dict[str, Any]:
    """All the text that an edit can replace."""
    return {
        "front": in_words(item.front),
        "back": in_words(item.back),
        "example": in_words(item.explanation),
        "cloze": item.cloze if isinstance(item, Card) else "",
        "tags": list(item.tags),
        "misconception": item.misconception if isinstance(item, Mistake) else "",
        "subject": home.subject.name,
    }


def _deleted_as(context: StudyContext, name: str, *, is_subject_named: bool) -> Item | None:
    read_as, text = lookup.split_name(name)
    like = [] if read_as == "id" else cards_like(context.ledger, context.subject.id, text)
    by_id = lookup.item_with_id(context, name, is_subject_named=is_subject_named)
    named = [*(each for each in reversed(like) if is_same_text(each.front, text)), by_id]
    return next((each for each in named if each and each.deleted_at is not None), None)


def _ours(item: Item) -> Item:
    if item.kind == "question":
        raise invalid("card", "That is one of DeepTutor's own questions. The learner can change it in DeepTutor.")
    return item


def _reword(item: Item, changes: dict[str, Any], now: float) -> None:
    """A model never sees a card's pictures and sounds, so they stay."""
    front, back = trimmed(changes.get("front") or item.front), changes.get("back", item.back)
    cloze = front if changes.get("front") and item.kind == "card" and has_cloze(front) else ""
    if cloze:
        try:
            ((number, (front, back)),) = cloze_cards(cloze).items()
        except ValueError:
            raise invalid(
                "front", "One card has one cloze number, closed with }}. Add others with log_cards."
            ) from None
    removed = set(map(tag_key, changes.get("remove_tags", ())))
    sides = (keeping_media(item.front, front), keeping_media(item.back, back))
    if sides != (item.front, item.back):
        item.reword(*sides, now)
    explanation = item.explanation
    if "example" in changes:
        explanation = trimmed(changes["example"] and keeping_media(item.explanation, changes["example"]))
    tags = distinct(tag for tag in changes.get("tags", item.tags) if tag_key(tag) not in removed)
    if (explanation, tags) != (item.explanation, item.tags):
        item.explanation = explanation
        item.tags = tags
        item.edited_at = now
    if cloze and isinstance(item, Card) and not item.anki:
        item.cloze = cloze
        item.note_id = item.id
        item.ordinal = number - 1


def _refuse_a_twin(home: StudyContext, card: Item) -> None:
    """Two cards with the same sides would split one's reviews between them."""
    for other in lookup.live_cards_like(home, card.front):
        if other.id != card.id and is_same_text(other.front, card.front) and is_alike(other.back, card.back):
            raise invalid(
                "card",
                f"Nothing was changed: {shown(home.subject.name)} has that card already, as id:{other.id}. "
                "Delete one of the two instead.",
            )
