"""Puts right one card or mistake that was saved wrongly. Its reviews stay with it."""

from typing import Any

from deeptutor_mcp.errors import Code, ToolError, invalid, shown
from deeptutor_mcp.study.cards import lookup
from deeptutor_mcp.study.cards.bulk_editing import HOW_TO_UNDO
from deeptutor_mcp.study.cards.spoken import SpokenIndex
from deeptutor_mcp.study.context import Study
from deeptutor_mcp.study.ids import digest
from deeptutor_mcp.study.ledger.items import (
    DELETED_SECONDS_KEPT,
    cards_like,
    delete_item,
    edited_by,
    item_by_id,
    item_by_public_id,
    note_edit,
    save_item,
    tag_key,
)
from deeptutor_mcp.study.model import Item
from deeptutor_mcp.text.cloze import cloze_cards, has_cloze
from deeptutor_mcp.text.likeness import distinct, is_alike, is_same_text
from deeptutor_mcp.text.media_marks import in_words, keeping_media
from deeptutor_mcp.text.spacing import trimmed


def delete_card(study: Study, name: str, *, is_subject_named: bool) -> dict[str, Any]:
    """Only an id or the exact front says what is deleted, and a named subject confines it."""
    item = lookup.find_exactly(study, name, is_subject_named=is_subject_named)
    deleted = _deleted_as(study, name)
    if deleted and not (item and is_same_text(item.front, lookup.split_name(name)[1])):
        # A repeat. The deleted card's front may be another one's id.
        item = deleted
    if item is None:
        near = lookup.live_cards_like(study, lookup.split_name(name)[1])
        raise lookup.could_mean(name, near) if near else lookup.no_such_card(study, name)
    home = study.home_of(_ours(item))
    if is_subject_named and home is not study:
        raise invalid(
            "card",
            f"Nothing was deleted: id:{item.public_id} is in {shown(home.subject.name)}, not in "
            f"{shown(study.subject.name)}.",
        )
    if item.deleted_at is None:
        delete_item(study.book, item, study.now)
    receipt = {"subject": home.subject.name, "id": item.public_id, "front": in_words(item.front), "deleted": True}
    return receipt | {"notice": HOW_TO_UNDO}


def card_to_restore(study: Study, name: str) -> list[Item]:
    """The deleted card. A repeated call finds that card already restored."""
    item = _deleted_as(study, name) or lookup.find_exactly(study, name, is_subject_named=False)
    if item is None and lookup.split_name(name)[0] != "id":
        said = lookup.split_name(name)[1]
        holding = SpokenIndex(study, of_deleted=True).holding(said) or SpokenIndex(study).holding(said)
        if len(holding) > 1:
            raise lookup.could_mean(said, holding)
        item = next(iter(holding), None)
    if item is None or (item.deleted_at or study.now) < study.now - DELETED_SECONDS_KEPT:
        advice = "list_cards with the status deleted shows what can be brought back."
        raise ToolError(Code.NOT_FOUND, f"No deleted card is called {shown(name)}. {advice}", "card")
    return [_ours(item)]


def edit_card(
    study: Study, name: str, changes: dict[str, Any], target: Study | None, *, is_subject_named: bool
) -> dict[str, Any]:
    """In `changes`, an empty value clears a field. With `target`, it moves there."""
    call = digest(study.client, name, changes)
    item = _ours(_item_to_edit(study, name, call, is_subject_named=is_subject_named))
    home = target or study.home_of(item)
    if item.kind == "card" and changes.get("misconception"):
        raise invalid("misconception", "Nothing was changed: that is a card, and only a mistake has a misconception.")
    _reword(item, changes, study.now)
    item.is_suspended = changes.get("suspended", item.is_suspended)
    item.misconception = changes.get("misconception", item.misconception)
    item.subject_id = home.subject.id
    if item.kind == "card" and (target or {"front", "back"} & changes.keys()):
        _refuse_a_twin(home, item)
    save_item(study.book, item)
    note_edit(study.book, call, item, study.now)
    receipt = {"subject": home.subject.name} | lookup.card_view(item, with_answer=True)
    label = {"misconception": item.misconception or None} if item.kind == "mistake" else {}
    return receipt | label | {"suspended": item.is_suspended}


def _item_to_edit(study: Study, name: str, call: str, *, is_subject_named: bool) -> Item:
    """A repeat means what the first attempt meant. Once that is reworded or moved, its name may fit another."""
    front = lookup.split_name(name)[1]
    is_a_front_here = any(is_same_text(each.front, front) for each in lookup.live_cards_like(study, front))
    if is_a_front_here or (earlier := edited_by(study.book, call)) is None:
        return lookup.find_item(study, name, is_subject_named=is_subject_named)
    item = item_by_id(study.book, earlier)
    if item is None or item.deleted_at is not None:
        raise lookup.no_such_card(study, name)
    return item


def _deleted_as(study: Study, name: str) -> Item | None:
    read_as, text = lookup.split_name(name)
    like = [] if read_as == "id" else cards_like(study.book, study.subject.id, text)
    by_id = None if read_as == "front" else item_by_public_id(study.book, text.strip())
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
    wanted = {
        "front": keeping_media(item.front, front),
        "back": keeping_media(item.back, back),
        "note": trimmed(changes["example"] and keeping_media(item.note, changes["example"]))
        if "example" in changes
        else item.note,
        "tags": distinct(tag for tag in changes.get("tags", item.tags) if tag_key(tag) not in removed),
    }
    for name, value in wanted.items():
        if value != getattr(item, name):
            setattr(item, name, value)
            item.note_change(name, now)
    if cloze and not item.anki:
        item.cloze, item.note_id, item.ordinal = cloze, item.key, number - 1


def _refuse_a_twin(home: Study, card: Item) -> None:
    """Two cards with the same sides would split one's reviews between them."""
    for other in lookup.live_cards_like(home, card.front):
        if other.id != card.id and is_same_text(other.front, card.front) and is_alike(other.back, card.back):
            raise invalid(
                "card",
                f"Nothing was changed: {shown(home.subject.name)} has that card already, as id:{other.public_id}. "
                "Delete one of the two instead.",
            )
