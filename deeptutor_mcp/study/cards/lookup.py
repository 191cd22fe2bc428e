"""Finds the card that a model names, and shows a card to it."""

import re
from typing import Any

from deeptutor_mcp.errors import Code, ToolError, invalid, shown
from deeptutor_mcp.study.store import bank, entry_index
from deeptutor_mcp.study.store.entries import Card, Entry, StudyEntry
from deeptutor_mcp.study.store.subject import Study
from deeptutor_mcp.text.likeness import is_alike, is_same_text, loose

MAX_CANDIDATES = 10
# Many blanks can look the same.
MAX_WITH_ONE_FRONT = 200
SEARCHED = 5


def card_view(entry: Entry, *, with_answer: bool) -> dict[str, Any]:
    view: dict[str, Any] = {"id": str(entry.id), "front": entry.question, "status": entry.status.value}
    if entry.options:
        view["options"] = entry.options
    if with_answer:
        view["back"] = entry.correct_answer
        if isinstance(entry, Card) and entry.example:
            view["example"] = entry.example
        if isinstance(entry, StudyEntry) and entry.marks.tags:
            view["tags"] = list(entry.marks.tags)
    return view


class CardFinder:
    """Finds a subject's cards for one write, reading each from DeepTutor once."""

    def __init__(self, study: Study, *, is_subject_named: bool = False) -> None:
        self._study = study
        self._is_named = is_subject_named
        self._read: dict[int, Entry | None] = {}
        self._has_caught_up = False

    def note(self, entry: Entry) -> None:
        """Take an entry as this write has left it."""
        self._read[entry.id] = entry

    async def catch_up(self) -> None:
        if not self._has_caught_up:
            await entry_index.catch_up(self._study)
            self._has_caught_up = True

    async def find(self, name: str) -> Entry:
        """The subject's card with that front, or any entry with that id: a mistake is practised in the same way."""
        forced, _, text = name.partition(":") if re.match("(id|front):", name) else ("", "", name)
        by_id = None
        if forced != "front" and re.fullmatch(r"[0-9]{1,18}", text.strip()):
            by_id = await self._by_id(int(text))
        if (by_id or forced) and not entry_index.is_caught_up(self._study):
            await self.catch_up()
        if forced and (literal := _exactly(name, await self._indexed(name))):
            return literal
        by_front = None
        if forced != "id":
            by_front = _exactly(text, await self._indexed(text)) if by_id else await self._by_front(text)
        # Where the call names its subject, another's entry is not what is meant.
        if by_front and by_id and by_front.id != by_id.id and (self._is_own(by_id) or not self._is_named):
            raise invalid("card", f"{text} is one card's id and another's front. Send 'id:{text}' or 'front:{text}'.")
        if entry := by_front or by_id:
            return entry
        raise ToolError(
            Code.NOT_FOUND,
            f"{self._study.subject.name} has no card {shown(name)}. Use its id from get_due_cards, which works in any "
            "subject. If it is a new card, add it first.",
            "card",
        )

    async def like(self, front: str, *, searches: bool = True) -> list[Card]:
        """The cards whose front matches loosely, oldest first. If one matches exactly, the others may be missing."""
        if _exactly(front, found := await self._indexed(front)):
            return found
        # The index may not be built yet, and a front may have been reworded since it was.
        for card in await bank.cards(self._study, SEARCHED, search=front.strip()[:200]) if searches else ():
            self._read.setdefault(card.id, card)
        if not _exactly(front, await self._indexed(front)):
            await self.catch_up()
        return await self._indexed(front)

    async def _by_front(self, front: str) -> Card | None:
        found = await self.like(front) if front.strip() else []
        found = [card for card in found if is_same_text(card.front, front)] or found
        if not found or (len(found) == 1 and is_alike(found[0].front, front)):
            return next(iter(found), None)
        listed = "; ".join(f"{shown(card.front)} (id:{card.id})" for card in found[:MAX_CANDIDATES])
        raise invalid("card", f"{shown(front)} could mean: {listed}. Call again with an id, or add the card.")

    async def _indexed(self, front: str) -> list[Card]:
        ids = entry_index.ids_like(self._study, front)
        found = [await self._by_id(card_id) for card_id in ids[:MAX_WITH_ONE_FRONT]]
        cards = (card for card in found if isinstance(card, Card) and self._is_own(card))
        return [card for card in cards if loose(card.front) == loose(front)]

    async def _by_id(self, entry_id: int) -> Entry | None:
        if entry_id not in self._read:
            self._read[entry_id] = await bank.read_entry(self._study, entry_id)
        return self._read[entry_id]

    def _is_own(self, entry: Entry) -> bool:
        return isinstance(entry, StudyEntry) and entry.subject_id == self._study.subject.id


def _exactly(front: str, cards: list[Card]) -> Card | None:
    return next((card for card in cards if is_same_text(card.front, front)), None)
