"""Corrects, tags, suspends, moves, deletes or restores cards and mistakes. Their reviews stay with them."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from operator import attrgetter
from typing import Any

from deeptutor_mcp.errors import Code, ToolError, invalid, shown
from deeptutor_mcp.study.cards.lookup import Lookup, is_gone, require_in_subject, twin_of
from deeptutor_mcp.study.cards.reversing import mirror_of
from deeptutor_mcp.study.context import StudyContext
from deeptutor_mcp.study.ids import is_number
from deeptutor_mcp.study.inputs import CardChange
from deeptutor_mcp.study.ledger.edits import recent_edit, remember_replaced, replaced_values
from deeptutor_mcp.study.ledger.items import item_by_id, items_in, items_with_tag, save_item, tag_key
from deeptutor_mcp.study.model import Card, Item, Mistake
from deeptutor_mcp.study.subjects.choose_subject import destination
from deeptutor_mcp.text.cloze import cloze_cards, has_cloze
from deeptutor_mcp.text.likeness import distinct
from deeptutor_mcp.text.media_marks import in_words, keeping_media
from deeptutor_mcp.text.spacing import trimmed

MOST_LISTED = 10
# An edit of many cards reports the old values of at most this many.
MOST_REPLACED = 200


@dataclass
class EditOutcome:
    # How many items the call named, and those that it changed, as they are now.
    matched: int
    changed: list[Item] = field(default_factory=list)
    # Cards that were not moved or restored, because the subject has the same card already.
    twins: list[Item] = field(default_factory=list)
    # The card's reverse, if it was reworded along with the card.
    mirror: Card | None = None
    # The old values that were overwritten, for the `replaced` field of the reply.
    replaced: dict[str, Any] = field(default_factory=dict)


class Editor:
    """Makes one call's change. A repeated call changes nothing more, and reports the same old values as the first."""

    def __init__(self, context: StudyContext, change: CardChange) -> None:
        self._context = context
        self._change = change
        # The context of the subject that the items are moved to.
        self._target: StudyContext | None = None
        if change.move_to:
            self._target = context.for_subject(destination(context.ledger, change.move_to, "move_to"))

    def edit_one(self, name: str) -> EditOutcome:
        """Change or delete the item with that id or exact front."""
        context = self._context
        key = context.call_key(name, self._change)
        lookup = Lookup(context, name)
        item = self._edited_already(lookup, key)
        if item is None:
            item = _editable(lookup.to_delete() if self._change.delete else lookup.to_change())
            if context.is_subject_named:
                require_in_subject(context, item, "card")
        if item.kind == "card" and self._change.misconception:
            message = "Nothing was changed: that is a card, and only a mistake has a misconception."
            raise invalid("misconception", message)
        edited = self._changed(item)
        twin = self._duplicated_card(item, edited)
        if twin:
            subject = shown(context.for_subject_of(twin).subject.name)
            message = f"Nothing was changed: {subject} has that card already, as id:{twin.id}."
            raise invalid("card", f"{message} Delete one of the two instead.")
        mirror = self._reword_mirror(item, edited)
        self._save(edited)
        replaced = replaced_values(self._texts_of(item), self._texts_of(edited))
        replaced = remember_replaced(context.ledger, key, replaced, context.now, item.id)
        return EditOutcome(1, [edited], mirror=mirror, replaced=replaced)

    def edit_many(self, name: str | None, ids: Sequence[str] | None, tag: str | None) -> EditOutcome:
        """Change the items with these ids or this tag, or restore the one with this name. Tags are added."""
        context = self._context
        change = self._change
        items = self._items_named(name, ids, tag)
        outcome = EditOutcome(len(items))
        replaced: dict[str, dict[str, list[str]]] = {}
        for item in items:
            edited = self._changed(item, kept_tags=item.tags if change.tags else ())
            # A repeated move finds the item in the target subject, which is no error.
            is_moved_already = self._target and edited == item
            if context.is_subject_named and not is_moved_already:
                require_in_subject(context, item, "cards")
            if self._duplicated_card(item, edited):
                outcome.twins.append(item)
            elif edited != item:
                self._save(edited)
                outcome.changed.append(edited)
                if len(outcome.changed) <= MOST_REPLACED:
                    for part, value in self._values_removed(item, edited):
                        replaced.setdefault(part, {}).setdefault(value, []).append(item.id)
        key = context.call_key(name, ids, tag, change)
        outcome.replaced = remember_replaced(context.ledger, key, replaced, context.now)
        return outcome

    def _reword_mirror(self, item: Item, edited: Item) -> Card | None:
        """Give the card's reverse the new sides too, and return that card."""
        is_reworded = (edited.front, edited.back) != (item.front, item.back)
        is_now_a_cloze = isinstance(edited, Card) and bool(edited.cloze)
        if not is_reworded or not edited.back or is_now_a_cloze:
            return None
        mirror = mirror_of(self._context, item)
        if mirror:
            mirror.reword(edited.back, edited.front, self._context.now)
            save_item(self._context.ledger, mirror)
        return mirror

    def _items_named(self, name: str | None, ids: Sequence[str] | None, tag: str | None) -> list[Item]:
        context = self._context
        if name:
            return [_editable(Lookup(context, name).to_restore())]
        items = selected_items(context, ids, tag)
        if self._change.delete or self._change.restore:
            return [item for item in items if not is_gone(context, item)]
        return [item for item in items if item.deleted_at is None]

    def _edited_already(self, lookup: Lookup, key: str) -> Item | None:
        """For a repeated call, the item that the first call reworded or moved, unless it has changed since."""
        earlier = recent_edit(self._context.ledger, key, self._context.now)
        if earlier is None or lookup.with_front():
            return None
        item = item_by_id(self._context.ledger, earlier.item_id)
        if item and item.deleted_at is None and self._changed(item) == item:
            return item
        return None

    def _changed(self, item: Item, kept_tags: Sequence[str] = ()) -> Item:
        """A copy of the item with the change made. Pictures and sounds are kept, since a model cannot send them."""
        change = self._change
        now = self._context.now
        edited = replace(item)
        if change.front or change.back is not None:
            _reword(edited, change.front, change.back, now)
        if change.example is not None:
            edited.explanation = trimmed(change.example and keeping_media(item.explanation, change.example))
        removed = set(map(tag_key, change.remove_tags))
        tags = item.tags if change.tags is None else [*kept_tags, *change.tags]
        edited.tags = distinct(tag for tag in tags if tag_key(tag) not in removed)
        if (edited.explanation, edited.tags) != (item.explanation, item.tags):
            edited.edited_at = now
        if isinstance(edited, Mistake) and change.misconception is not None:
            edited.misconception = change.misconception
        if change.suspended is not None:
            edited.is_suspended = change.suspended
        if change.ask_tutor is not None:
            edited.ask_tutor = change.ask_tutor
        if self._target:
            edited.subject_id = self._target.subject.id
        if change.delete:
            edited.deleted_at = item.deleted_at or now
        if change.restore:
            edited.deleted_at = None
        return edited

    def _duplicated_card(self, item: Item, edited: Item) -> Card | None:
        """The other card that the item would be identical to after the edit, if there is one."""
        sides_and_place = attrgetter("front", "back", "subject_id", "deleted_at")
        if item.kind != "card" or edited.deleted_at is not None or sides_and_place(edited) == sides_and_place(item):
            return None
        return twin_of(self._target or self._context.for_subject_of(item), edited)

    def _save(self, item: Item) -> None:
        save_item(self._context.ledger, item)
        if self._target and not self._target.subject.is_stored:
            self._target.mark_written()

    def _texts_of(self, item: Item) -> dict[str, Any]:
        """All the text that an edit of one item can replace."""
        return {
            "front": in_words(item.front),
            "back": in_words(item.back),
            "example": in_words(item.explanation),
            "cloze": item.cloze if isinstance(item, Card) else "",
            "tags": list(item.tags),
            "misconception": item.misconception if isinstance(item, Mistake) else "",
            "subject": self._context.for_subject_of(item).subject.name,
        }

    def _values_removed(self, item: Item, edited: Item) -> list[tuple[str, str]]:
        """The tags that were taken off the item, and the subject that it left."""
        lost = [("tags", tag) for tag in item.tags if tag not in edited.tags]
        if item.subject_id != edited.subject_id:
            lost.append(("subject", self._context.for_subject_of(item).subject.name))
        return lost


def selected_items(context: StudyContext, ids: Sequence[str] | None, tag: str | None) -> Sequence[Item]:
    """The items with these ids or this tag, including any that are in the bin. With neither, the subject's cards."""
    if ids:
        return _items_with_ids(context, ids)
    if tag:
        return items_with_tag(context.ledger, context.subject.id, tag)
    return items_in(context.ledger, context.subject.id, Card)[::-1]


def _items_with_ids(context: StudyContext, ids: Sequence[str]) -> list[Item]:
    """The items with these ids, including any that are in the bin. One unknown id fails the whole call."""
    found = {name: Lookup(context, name).by_id for name in ids}
    unknown = [name for name, item in found.items() if not item or item.kind == "question" or is_gone(context, item)]
    if unknown:
        message = f"Nothing was changed: no card has the id {', '.join(map(shown, unknown[:MOST_LISTED]))}."
        raise ToolError(Code.NOT_FOUND, f"{message} list_cards gives ids.", "cards")
    for name, item in found.items():
        # In a session, a bare number may be a front, so it is never taken for another subject's id.
        if item and context.session and is_number(name):
            require_in_subject(context, item, "cards")
    return list({item.id: item for item in found.values() if item}.values())


def _editable(item: Item) -> Item:
    if item.kind == "question":
        raise invalid("card", "That is one of DeepTutor's own questions. The learner can change it in DeepTutor.")
    return item


def _reword(item: Item, new_front: str | None, new_back: str | None, now: float) -> None:
    """Give the item new sides. A card's new front may be a cloze, which then makes both sides."""
    front = trimmed(new_front or item.front)
    back = item.back if new_back is None else new_back
    cloze = front if new_front and item.kind == "card" and has_cloze(front) else ""
    if cloze:
        try:
            ((number, (front, back)),) = cloze_cards(cloze).items()
        except ValueError:
            message = (
                "A card's front may have only one cloze number, such as c1, and each deletion must end with }}. "
                "Add cards for other numbers with log_cards."
            )
            raise invalid("front", message) from None
    sides = (keeping_media(item.front, front), keeping_media(item.back, back))
    if sides != (item.front, item.back):
        item.reword(*sides, now)
    if cloze and isinstance(item, Card) and not item.anki:
        item.cloze = cloze
        item.note_id = item.id
        item.ordinal = number - 1
