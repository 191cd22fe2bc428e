"""Finds the card that a model names, and shows a card to the model.

A deleted item stays "in the bin" for a while, and any other item is "live". An id can also be a plain number: that of
the item's entry in DeepTutor.
"""

import re
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from deeptutor_mcp.errors import Code, ToolError, invalid, shown
from deeptutor_mcp.study.cards.spoken import SpokenIndex
from deeptutor_mcp.study.context import StudyContext
from deeptutor_mcp.study.ids import is_item_id, is_number
from deeptutor_mcp.study.ledger.items import DELETED_SECONDS_KEPT, SomeItem, cards_like, item_with_entry, items_known_as
from deeptutor_mcp.study.ledger.learner import learner_settings
from deeptutor_mcp.study.model import Card, Item
from deeptutor_mcp.study.timetable import Timetable
from deeptutor_mcp.text.cloze import filled
from deeptutor_mcp.text.likeness import identity_of, is_alike, is_same_text
from deeptutor_mcp.text.media_marks import in_words, without_media
from deeptutor_mcp.text.spacing import one_line
from deeptutor_mcp.text.styling import unstyled

MAX_CANDIDATES = 10
SIDE_CHARS = 80


class Lookup:
    """What a call's `card` argument means: an id, a front, or words of a front. "id:" or "front:" says which."""

    def __init__(self, context: StudyContext, name: str) -> None:
        self._context = context
        self._name = name
        prefixed = re.fullmatch("(id|front):(.*)", name, re.DOTALL)
        self._prefix = prefixed[1] if prefixed else ""
        self._text = prefixed[2] if prefixed else name
        self._may_be_a_front = self._prefix == "front" or not (prefixed or is_item_id(name))

    @cached_property
    def by_id(self) -> Item | None:
        """The item with this id, in any subject or in the bin. Raises if several live items have that number."""
        if self._prefix == "front":
            return None
        items = items_known_as(self._context.ledger, self._text.strip())
        # A bare number is more likely a mistyped front, so an entry's number counts only after "id:".
        in_the_bank = self._by_entry_number() if self._prefix == "id" else None
        if in_the_bank and in_the_bank not in items:
            items.append(in_the_bank)
        return self._at_most_one(_live(items)) or next(iter(items), None)

    def to_practise(self) -> Item:
        """The item that is named exactly, or else the subject's one card that the words fit."""
        item = self.exact()
        if item:
            return item
        item = self._at_most_one(self._alike())
        if item and not is_alike(unstyled(in_words(item.front)), unstyled(self._text)):
            # In maths and code, the case of a letter matters.
            raise self._ambiguity_error([item])
        item = item or self._at_most_one(self._containing_the_words())
        if item is None:
            raise self._not_found_error()
        return item

    def to_change(self) -> Item:
        """The item that is named exactly. A loose match is never changed, and is only suggested in the error."""
        item = self.exact()
        if item is None:
            candidates = self._alike() or self._containing_the_words()
            raise self._ambiguity_error(candidates) if candidates else self._not_found_error()
        return item

    def to_delete(self) -> Item:
        """As `to_change`, but a repeated call finds the card in the bin, even if its front is another card's id."""
        deleted = None if self.with_front() else self._in_the_bin()
        return deleted or self.to_change()

    def to_restore(self) -> Item:
        """The item in the bin. A repeated call finds the item already restored."""
        item = (
            self._in_the_bin()
            or self.exact()
            or self._at_most_one(self._containing_the_words(in_the_bin=True) or self._containing_the_words())
        )
        if item is None or is_gone(self._context, item):
            advice = "list_cards with the status deleted shows what can be brought back."
            if self.by_id and _is_elsewhere(self._context, self.by_id):
                advice = _whereabouts(self._context, self.by_id)
            raise ToolError(Code.NOT_FOUND, f"No deleted card is called {shown(self._name)}. {advice}", "card")
        return item

    def exact(self) -> Item | None:
        """The live item with this id, or the subject's card with exactly this front."""
        # A card's front may itself begin with "id:" or "front:".
        literal = self._prefix and self._at_most_one(_live(_with_front(self._context, self._name)))
        if literal:
            return literal
        by_front = self.with_front()
        by_id = self._meant_by_id()
        if by_id is None or by_id.deleted_at is not None:
            return by_front
        # If the call names a subject, a front in that subject wins over an id in another.
        may_be_meant = by_id.subject_id == self._context.subject.id or not self._context.is_subject_named
        if by_front and by_front.id != by_id.id and may_be_meant:
            text = self._text
            raise invalid("card", f"{text} is one card's id and another's front. Send 'id:{text}' or 'front:{text}'.")
        return by_front or by_id

    def with_front(self) -> Item | None:
        """The subject's live card with exactly this front. Several cloze cards can have the same front."""
        return self._at_most_one(_live(self._same_front))

    @cached_property
    def _same_front(self) -> list[Item]:
        return _with_front(self._context, self._text) if self._may_be_a_front else []

    def _by_entry_number(self) -> Item | None:
        """The item whose entry has this number in DeepTutor's Question Bank."""
        number = self._text.strip()
        return item_with_entry(self._context.ledger, int(number)) if is_number(number) else None

    def _meant_by_id(self) -> Item | None:
        """`by_id`, but None for a plain number that points outside the subject of the call or of its session."""
        has_own_subject = self._context.is_subject_named or self._context.session is not None
        must_be_here = has_own_subject and is_number(self._name.strip())
        if self.by_id and must_be_here and _is_elsewhere(self._context, self.by_id):
            return None
        return self.by_id

    def _in_the_bin(self) -> Item | None:
        named = [*reversed(self._same_front), self._meant_by_id()]
        return next((item for item in named if item and item.deleted_at is not None), None)

    def _alike(self) -> Sequence[Item]:
        return live_cards_like(self._context, self._text) if self._may_be_a_front and self._text.strip() else []

    def _containing_the_words(self, *, in_the_bin: bool = False) -> list[Item]:
        """The cards whose front has the words, or else is read aloud as the words."""
        if not self._may_be_a_front:
            return []
        index = SpokenIndex(self._context, in_the_bin=in_the_bin)
        return index.containing(self._text) or index.read_as(self._text)

    def _at_most_one(self, items: Sequence[Item]) -> Item | None:
        if len(items) > 1:
            raise self._ambiguity_error(items)
        return next(iter(items), None)

    def _ambiguity_error(self, candidates: Sequence[Item]) -> ToolError:
        listed = "; ".join(map(_described, candidates[:MAX_CANDIDATES]))
        message = f"{shown(self._text)} could mean: {listed}. None of them was changed. Call again with an id."
        return invalid("card", message)

    def _not_found_error(self) -> ToolError:
        context = self._context
        suggestions = self._suggestions() if self._may_be_a_front else []
        deleted = self._in_the_bin()
        if self.by_id and self.by_id.deleted_at is None:
            advice = _whereabouts(context, self.by_id)
        elif deleted and not is_gone(context, deleted):
            advice = "It was deleted. If the learner wants it back, edit_card can restore it."
        elif not self._prefix and self._by_entry_number():
            advice = f"list_cards gives ids. Only if the number came from a Question Bank tool, send id:{self._text}."
        elif suggestions:
            advice = f"Nearest: {'; '.join(suggestions)}. If one of these is meant, send its id."
        elif not learner_settings(context.ledger).is_imported:
            advice = "The learner's earlier cards have not all been read from DeepTutor yet, so try again in a minute."
        else:
            advice = "list_cards gives ids. If it is a new card, add it first."
        return ToolError(Code.NOT_FOUND, f"{context.subject.name} has no card {shown(self._name)}. {advice}", "card")

    def _suggestions(self) -> list[str]:
        """The cards with this front in other subjects, and the nearest cards in this one."""
        context = self._context
        elsewhere = _live(cards_like(context.ledger, self._text))[:MAX_CANDIDATES]
        nearest = [] if is_number(self._text) else SpokenIndex(context).nearest(self._text)
        others = [f"{_described(card)} in {shown(context.for_subject_of(card).subject.name)}" for card in elsewhere]
        return [*others, *map(_described, nearest)]


def live_cards_like(context: StudyContext, front: str) -> list[Card]:
    """The subject's cards whose front matches loosely."""
    return [card for card in _live(cards_like(context.ledger, front)) if card.subject_id == context.subject.id]


def twin_of(context: StudyContext, card: Item) -> Card | None:
    """Another live card of the subject with the same front and back."""
    identity = identity_of(card.front, card.back)
    others = (each for each in live_cards_like(context, card.front) if each.id != card.id)
    return next((each for each in others if identity_of(each.front, each.back) == identity), None)


def is_gone(context: StudyContext, item: Item) -> bool:
    """Whether the item has been in the bin for too long to be restored."""
    return item.deleted_at is not None and item.deleted_at < context.now - DELETED_SECONDS_KEPT


def require_in_subject(context: StudyContext, item: Item, field: str) -> None:
    """Refuse to change an item of another subject."""
    if _is_elsewhere(context, item):
        raise invalid(field, f"Nothing was changed: {_whereabouts(context, item)}")


def card_view(item: Item, *, with_answer: bool) -> dict[str, Any]:
    """The item as a model sees it, with words in place of pictures and sounds."""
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
    """The item as a widget or page shows it: with pictures, a mistake's explanation, and a cloze's whole text."""
    view = card_view(item, with_answer=False) | {"front": item.front, "back": item.back}
    if item.explanation:
        view["example"] = item.explanation
    if isinstance(item, Card) and item.cloze:
        view["filled"] = item.cloze if item.anki else filled(item.cloze)
    return view | {"is_from_anki": isinstance(item, Card) and bool(item.anki), "is_mistake": item.kind == "mistake"}


def shortened(side: str) -> str:
    """A card's side as one short line."""
    text = one_line(in_words(side))
    return text if len(text) <= SIDE_CHARS else f"{text[: SIDE_CHARS - 1]}…"


def due_at_view(context: StudyContext, item: Item) -> dict[str, str | None]:
    due_at = Timetable(context.for_subject_of(item)).next_asked_at(item)
    if not due_at:
        return {"due_at": None}
    return {"due_at": context.calendar.local_time(due_at).isoformat(timespec="seconds")}


def _live(items: Sequence[SomeItem]) -> list[SomeItem]:
    return [item for item in items if item.deleted_at is None]


def _with_front(context: StudyContext, front: str) -> list[Item]:
    """The subject's cards with exactly this front, including any that are in the bin."""
    alike = (card for card in cards_like(context.ledger, front) if card.subject_id == context.subject.id)
    return [card for card in alike if is_same_text(in_words(card.front), front)]


def _is_elsewhere(context: StudyContext, item: Item) -> bool:
    """Whether the item is in another subject. DeepTutor's own questions are in none."""
    return item.subject_id not in ("", context.subject.id)


def _whereabouts(context: StudyContext, item: Item) -> str:
    items_subject = context.for_subject_of(item).subject
    return (
        f"{_described(item)} is in {shown(items_subject.name)}, not in {shown(context.subject.name)}. "
        f"If that card is meant, send id:{item.id} with its own subject."
    )


def _described(card: Item) -> str:
    """The card's id and both sides, for an error message. Two cards can have one front."""
    return f"{shown(in_words(card.front))} (id:{card.id}) = {shown(in_words(card.back)[:40])}"
