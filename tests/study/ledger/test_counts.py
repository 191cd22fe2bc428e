"""The queries that pick a few cards from a subject of any size."""

import random
from contextlib import contextmanager
from datetime import date
from itertools import islice

import pytest

from deeptutor_mcp.study.ledger.database import LedgerFile
from deeptutor_mcp.study.ledger.items import ITEMS
from deeptutor_mcp.study.ledger.piles import Pile
from deeptutor_mcp.study.model import Card, Schedule


@contextmanager
def pile_of(state, size):
    """A long history of known cards, many due at the same moment. The last ten are new or shaky, and two suspended."""
    chance = random.Random(1)
    # With no file, the ledger is in memory.
    with LedgerFile(state / "ledger.sqlite3").reading() as ledger:
        for number in range(10 - size, 10):
            card = Card(subject_id="words", id=str(number), front=str(number), back="back")
            if number < 0 or number % 2:
                result = "free" if number < 0 else "missed"
                card.schedule = Schedule(due_at=chance.randint(1, 9), stability=1, last_result=result)
                card.used_at = chance.randint(1, 3)
            card.is_suspended = number in (2, 3)
            ITEMS.save(ledger, card)
        yield Pile(ledger, "words", "card")


@pytest.mark.parametrize("step", [1, 2, 7, 500])
def test_a_sample_is_evenly_spread_over_the_due_dates(tmp_path, step):
    with pile_of(tmp_path, 200) as pile:
        scheduled = [card for card in pile.each("true", "position") if card.due_at is not None]
        scheduled.sort(key=lambda card: (card.due_at, card.position))
        assert len(scheduled) == 194
        assert pile.evenly_spread(step) == scheduled[step // 2 :: step]


@pytest.mark.parametrize(
    ("ask", "expected"),
    [
        (lambda pile: [card.front for card in islice(pile.waiting(), 3)], ["0", "4", "6"]),
        (lambda pile: [card.front for card in islice(pile.shaky(), 3)], ["1", "5", "7"]),
        (Pile.count_suspended, 2),
        (lambda pile: pile.keys_asked_between(5, 9), set()),
        (Pile.has_media, False),
        (lambda pile: len(pile.keys_waiting()), 4),
        (lambda pile: len(list(pile.items_with_keys(pile.keys_waiting()))), 4),
        (lambda pile: pile.count_begun_on(date(2030, 1, 1)), 0),
        (lambda pile: list(pile.added_in_chats_on(date(2030, 1, 1))), []),
        (lambda pile: list(pile.often_missed()), []),
    ],
    ids=["waiting", "shaky", "suspended", "asked today", "media", "new", "by key", "begun", "added", "often missed"],
)
def test_finding_a_few_cards_reads_only_a_few(tmp_path, ask, expected):
    def sqlite_steps(size):
        steps = []
        with pile_of(tmp_path, size) as pile:
            pile.ledger.db.set_progress_handler(lambda: steps.append(1), 1)
            assert ask(pile) == expected
        return len(steps)

    assert sqlite_steps(1000) < 2 * sqlite_steps(100)
