"""Tags, suspends, moves, deletes or restores many cards in one step. A repeat changes nothing more."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from deeptutor_mcp.errors import Code, ToolError, shown
from deeptutor_mcp.material.decks.cards import identity_of
from deeptutor_mcp.study.cards.lookup import item_known_as, live_cards_like, require_in_subject, split_name
from deeptutor_mcp.study.context import StudyContext
from deeptutor_mcp.study.ledger.items import (
    DELETED_DAYS_KEPT,
    DELETED_SECONDS_KEPT,
    ITEMS,
    save_item,
    tag_key,
)
from deeptutor_mcp.study.model import Item
from deeptutor_mcp.study.replaced import report_replaced
from deeptutor_mcp.text.likeness import distinct
from deeptutor_mcp.text.media_marks import in_words

MOST_LISTED, FRONT_CHARS = 10, 60
# `replaced` covers so many of the cards that were changed.
MOST_REPLACED = 200
HOW_TO_UNDO = f"For {DELETED_DAYS_KEPT} days, edit_card with restore brings it back, with its reviews."


@dataclass(frozen=True)
class BulkChange:
    add_tags: Sequence[str] = ()
    remove_tags: Sequence[str] = ()
    clears_tags: bool = False
    suspended: bool | None = None
    target: StudyContext | None = None
    # True deletes, and False restores.
    deleted: bool | None = None


def items_with_ids(context: StudyContext, ids: Sequence[str]) -> list[Item]:
    """The items with these ids, deleted ones included. One unknown id fails the whole call."""
    found = {name: item_known_as(context, split_name(name)[1].strip()) for name in ids}
    if unknown := [
        name for name, item in found.items() if item is None or item.kind == "question" or _is_gone(context, item)
    ]:
        listed = ", ".join(map(shown, unknown[:MOST_LISTED]))
        raise ToolError(
            Code.NOT_FOUND, f"Nothing was changed: no card has the id {listed}. list_cards gives ids.", "cards"
        )
    return list({item.id: item for item in found.values() if item}.values())


def items_with_tag(context: StudyContext, tag: str) -> list[Item]:
    """The items with this tag, deleted ones included."""
    condition = "subject_id = :subject AND instr(tag_keys, :tag)"
    found = ITEMS.where(context.ledger, condition, "ORDER BY position", subject=context.subject.id, tag=tag_key(tag))
    return [item for item in found if not _is_gone(context, item)]


def change_all(
    context: StudyContext, items: list[Item], change: BulkChange, key: str, *, is_subject_named: bool
) -> dict[str, Any]:
    """Make the change to each item. `key` is the call's `edit_key`."""
    for item in items:
        is_moved_already = change.target is not None and _changed(context, item, change) == item
        if is_subject_named and not is_moved_already:
            require_in_subject(context, item, "cards")
    if change.deleted is None:
        items = [each for each in items if each.deleted_at is None]
    changed, twins = [], []
    for item in items:
        if (edited := _changed(context, item, change)) == item:
            continue
        is_arriving = edited.subject_id != item.subject_id or change.deleted is False
        if is_arriving and _has_a_twin(context, edited):
            twins.append(item)
        else:
            changed.append(save_item(context.ledger, edited))
    replaced = _replaced(context, items, changed[:MOST_REPLACED])
    notices = [
        not items and "No card matches, so nothing was changed. If this was sent before, that call has done it.",
        change.deleted and changed and HOW_TO_UNDO,
        replaced and len(changed) > MOST_REPLACED and f"replaced covers the first {MOST_REPLACED} cards.",
        twins and "Those in left_alone are in that subject already.",
    ]
    reply = {"matched": len(items), "changed": len(changed), "cards": _in_brief(changed)}
    reply |= {"left_alone": _in_brief(twins)} if twins else {}
    reply |= report_replaced(context, key, replaced)
    return reply | {"notice": " ".join(str(each) for each in notices if each)}


def _changed(context: StudyContext, item: Item, change: BulkChange) -> Item:
    removed = set(map(tag_key, change.remove_tags))
    kept = () if change.clears_tags else (tag for tag in item.tags if tag_key(tag) not in removed)
    edited = replace(item, tags=distinct((*kept, *change.add_tags)))
    if edited.tags != item.tags:
        edited.edited_at = context.now
    if change.suspended is not None:
        edited.is_suspended = change.suspended
    if change.target:
        edited.subject_id = change.target.subject.id
    if change.deleted is not None:
        edited.deleted_at = (item.deleted_at or context.now) if change.deleted else None
    return edited


def _replaced(context: StudyContext, before: list[Item], changed: list[Item]) -> dict[str, dict[str, list[str]]]:
    """The tags that were taken off and the subjects that were left, each with the ids of its cards."""
    originals = {item.id: item for item in before}
    replaced: dict[str, dict[str, list[str]]] = {}
    for item in changed:
        original = originals[item.id]
        lost = [("tags", tag) for tag in original.tags if tag not in item.tags]
        if original.subject_id != item.subject_id:
            lost.append(("subject", context.home_of(original).subject.name))
        for field, value in lost:
            replaced.setdefault(field, {}).setdefault(value, []).append(item.id)
    return replaced


def _is_gone(context: StudyContext, item: Item) -> bool:
    return item.deleted_at is not None and item.deleted_at < context.now - DELETED_SECONDS_KEPT


def _has_a_twin(context: StudyContext, card: Item) -> bool:
    """Two cards with the same sides would split one's reviews between them."""
    others = live_cards_like(context.home_of(card), card.front)
    same = identity_of(card.front, card.back)
    return card.kind == "card" and any(
        each.id != card.id and each.subject_id == card.subject_id and identity_of(each.front, each.back) == same
        for each in others
    )


def _in_brief(items: list[Item]) -> list[dict[str, str]]:
    return [{"id": each.id, "front": in_words(each.front)[:FRONT_CHARS]} for each in items[:MOST_LISTED]]
