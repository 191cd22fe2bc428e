"""What is due, in one subject or in all, counted from the whole Question Bank and put in order."""

import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import Any, Self

from deeptutor_mcp.concurrency import together
from deeptutor_mcp.study.store import bank
from deeptutor_mcp.study.store.entries import Entry, Status
from deeptutor_mcp.study.store.entry_index import Summary, summary_of, whole_bank
from deeptutor_mcp.study.store.formats import FocusPlace
from deeptutor_mcp.study.store.subject import Study
from deeptutor_mcp.text.likeness import normal

# A first count of a very large bank goes on at the next call.
COUNT_SECONDS = 10
# The rank of a new card that was not added in a conversation of today's.
_BACKLOG = 2


@dataclass(frozen=True)
class Due:
    """One subject's entries by id, in the order in which to ask them."""

    # Focus cards, with any of today's new cards that go before an older one among them.
    first: list[int]
    # Those that are due. They may be in `first` too.
    reviews: list[int]
    mistakes: list[int]
    # Today's ration. They may be in `first` too.
    new: list[int]
    new_in_all: int

    @property
    def cards(self) -> list[int]:
        return list(dict.fromkeys([*self.first, *self.reviews, *self.new]))

    @property
    def counts(self) -> dict[str, int]:
        counts = {"reviews": len(self.reviews), "mistakes": len(self.mistakes), "new_cards": self.new_in_all}
        return counts | ({"new_cards_today": len(self.new)} if len(self.new) < self.new_in_all else {})


@dataclass
class Bank:
    study: Study
    # By subject id, and then by entry id. DeepTutor's own questions have no subject.
    by_subject: dict[str, dict[int, Summary]]
    not_counted: int
    _read: dict[int, Entry | None] = field(default_factory=dict)

    @classmethod
    async def counted(cls, study: Study) -> Self:
        counted, entries = await whole_bank(study, time.monotonic() + COUNT_SECONDS)
        by_subject: dict[str, dict[int, Summary]] = defaultdict(dict)
        for entry_id, each in sorted(counted.items.items()):
            by_subject[each.subject_id][entry_id] = each
        return cls(study, by_subject, max(0, counted.total - len(counted.items)), {each.id: each for each in entries})

    @property
    def caveat(self) -> dict[str, Any]:
        """For a reply whose counts are not whole."""
        return {"not_counted_yet": self.not_counted} if self.not_counted else {}

    def note(self, entries: Iterable[Entry]) -> None:
        """Take in entries that were read whole just now."""
        for entry in entries:
            self._read[entry.id], summary = entry, summary_of(entry)
            self.by_subject[summary.subject_id][entry.id] = summary

    def due_ids(self, summaries: dict[int, Summary], kind: str | None = None) -> list[int]:
        """The longest due first."""
        now = self.study.now.timestamp()
        dated = ((each.due_at, entry_id) for entry_id, each in summaries.items() if kind in (None, each.kind))
        return [entry_id for _, entry_id in sorted(pair for pair in dated if pair[0] is not None and pair[0] <= now)]

    def own_questions(self) -> list[int]:
        """DeepTutor's own that are due. Those never tried come last."""
        own = self.by_subject[""]
        is_untried = {
            entry_id: each.status is Status.NEW and not each.is_open_mistake for entry_id, each in own.items()
        }
        return sorted(self.due_ids(own), key=is_untried.__getitem__)

    def due_in(
        self, subject_id: str, focus: Sequence[FocusPlace] = (), ration: int | None = None, tag: str | None = None
    ) -> Due:
        everything, today = self.by_subject[subject_id], self.study.today
        entries = {
            entry_id: each
            for entry_id, each in everything.items()
            if tag is None or normal(tag) in map(normal, each.tags)
        }
        chosen = {place.card for place in focus if place.is_chosen}
        in_focus = [place.card for place in focus if place.card in entries]
        rank = {card: _rank(each, today) for card, each in entries.items() if each.is_waiting}
        waiting = sorted(rank, key=lambda card: (card not in chosen, rank[card], card not in in_focus, card))
        begun = sum(self._day_of(each.begun) == today for each in everything.values())
        new = waiting if ration is None else waiting[: max(0, ration - begun)]
        first = [card for card in in_focus if card not in rank or card in new]
        backlog = [place for place, card in enumerate(first) if card not in chosen and rank.get(card) == _BACKLOG]
        if backlog:
            first[backlog[0] : backlog[0]] = [card for card in new if rank[card] < _BACKLOG]
        reviews, mistakes = (self.due_ids(entries, kind) for kind in ("card", "mistake"))
        return Due(list(dict.fromkeys(first)), reviews, mistakes, new, len(waiting))

    async def entries(self, ids: Sequence[int]) -> list[Entry]:
        """As DeepTutor has them now. The index only chose them."""
        unread = [each for each in ids if each not in self._read]
        fetched = await together(*(bank.read_entry(self.study, each) for each in unread))
        self._read |= dict(zip(unread, fetched, strict=True))
        return [entry for each in ids if (entry := self._read[each])]

    def _day_of(self, begun: date | float | None) -> date | None:
        return self.study.day_of(begun) if isinstance(begun, float | int) else begun


def _rank(card: Summary, today: date) -> int:
    if card.talked_of is None or card.talked_of[0] != today:
        return _BACKLOG
    return 0 if card.talked_of[1] else 1
