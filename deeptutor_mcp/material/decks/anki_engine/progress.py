"""A card's schedule and review log, from Anki's tables and back."""

import json
import math
from collections import defaultdict

from anki.cards import Card
from anki.collection import Collection

from deeptutor_mcp.material.decks.anki_engine.card_ids import LOG_SHIFT_MS, is_own_card_id, own_card_id
from deeptutor_mcp.material.decks.anki_engine.scratch import DAY_SECONDS
from deeptutor_mcp.material.decks.cards import MAX_REVIEWS, DeckCard, Progress
from deeptutor_mcp.material.reasons import Reason, UnusableFileError

SUSPENDED = -1
_NEW, _REVIEW = 0, 2
# Above this, a card's `due` is a time, and below it a day's number.
_A_TIME = 1_000_000_000
_LONGEST_DAYS = 36_500
_USUAL_FACTOR = 2500
# Without changes by hand, and previews that left the schedule alone.
_LOG = """
SELECT cid, id, ease, ivl, lastIvl, factor, time, type FROM revlog
WHERE ease BETWEEN 1 AND 4 AND NOT (type = 3 AND factor = 0) AND id > 0 ORDER BY id
"""


class Schedules:
    def __init__(self, collection: Collection) -> None:
        assert collection.db
        self._collection, self._db = collection, collection.db
        self._today, self._today_began_at = collection.sched.today, collection.sched.day_cutoff - DAY_SECONDS
        self._log_ids: set[int] = set()

    def logs(self) -> dict[int, list[list[int]]]:
        """By card."""
        if self._db.scalar("SELECT count(*) FROM revlog") > MAX_REVIEWS:
            raise UnusableFileError(Reason.DECK_TOO_LARGE)
        logs = defaultdict(list)
        for card_id, *row in self._db.all(_LOG):
            logs[card_id].append(row)
        return logs

    def progress_of(self, card: Card, reviews: list[list[int]]) -> Progress | None:
        if card.type == _NEW:
            return None
        if is_own_card_id(card.id, card.note().guid, card.ord):
            reviews = [[at_ms - LOG_SHIFT_MS, *rest] for at_ms, *rest in reviews]
        due = card.odue if card.odid and card.odue else card.due
        interval = 0 if due > _A_TIME else max(1, min(card.ivl, _LONGEST_DAYS))
        days_ahead = max(-_LONGEST_DAYS, min(due - self._today, _LONGEST_DAYS))
        # The middle of its day, which stays in that day when the clocks change.
        due_at = due if due > _A_TIME else self._today_began_at + (days_ahead + 0.5) * DAY_SECONDS
        memory = card.memory_state or (self._collection.compute_memory_state(card.id) if reviews else None)
        stability, difficulty = (memory.stability, memory.difficulty) if memory else (None, None)
        if not (stability and difficulty and math.isfinite(stability + difficulty)):
            stability = difficulty = None
        reviewed_at = reviews[-1][0] / 1000 if reviews else due_at - interval * DAY_SECONDS
        log = json.dumps(reviews, separators=(",", ":"))
        return Progress(due_at, reviewed_at, interval, stability, difficulty, card.lapses, log)

    def id_of(self, card: Card, reviews: list[list[int]]) -> int:
        """The id to export the card under. It is 0 if that id is ours, or if the card is cut off from its history."""
        if is_own_card_id(card.id, card.note().guid, card.ord) or len(reviews) < card.reps:
            return 0
        return card.id

    def give(self, card_id: int, guid: str, card: DeckCard) -> int:
        """Give a card its lasting id, which is returned, and its progress. Anki's calls would date each review now."""
        progress = card.progress
        reviews = json.loads(progress.log) if progress else []
        wanted_id = card.anki_id or card_id
        if reviews and not card.anki_id:
            wanted_id = own_card_id(guid, card.ordinal, reviews[0][0])
            reviews = [[at_ms + LOG_SHIFT_MS, *rest] for at_ms, *rest in reviews]
        self._db.execute("UPDATE OR IGNORE cards SET id = ? WHERE id = ?", wanted_id, card_id)
        if not self._db.scalar("SELECT 1 FROM cards WHERE id = ?", card_id):
            card_id = wanted_id
        if not progress:
            return card_id
        # A study day can be an hour longer or shorter.
        due = self._today + math.floor((progress.due_at - self._today_began_at) / DAY_SECONDS + 1 / 12)
        factors = [row[4] for row in reviews if row[4] and row[4] >= 1300]
        memory = {"s": progress.stability, "d": progress.difficulty} if progress.stability else {}
        self._db.execute(
            "UPDATE cards SET type = ?, queue = ?, due = ?, ivl = ?, factor = ?, reps = ?, lapses = ?, data = ? "
            "WHERE id = ?",
            *(_REVIEW, _REVIEW, due, max(1, progress.interval_days), factors[-1] if factors else _USUAL_FACTOR),
            *(len(reviews), progress.lapses, json.dumps(memory), card_id),
        )
        rows = self._rows(card_id, reviews, progress.due_at)
        self._db.executemany("INSERT INTO revlog VALUES (?, ?, -1, ?, ?, ?, ?, ?, ?)", rows)
        return card_id

    def _rows(self, card_id: int, reviews: list[list[int]], due_at: float) -> list[tuple[int, ...]]:
        """A review that was made here is given the interval that really followed it."""
        rows: list[tuple[int, ...]] = []
        last_interval = 0
        following = [*(row[0] for row in reviews[1:]), due_at * 1000]
        for (at_ms, button, *kept), next_ms in zip(reviews, following, strict=False):
            log_id = at_ms
            while log_id in self._log_ids:
                log_id += 1
            self._log_ids.add(log_id)
            interval = max(1, round((next_ms - at_ms) / 1000 / DAY_SECONDS))
            details = [interval, last_interval, _USUAL_FACTOR, 0, int(bool(rows))] if kept[0] is None else kept
            rows.append((log_id, card_id, button, *details))
            last_interval = details[0]
        return rows
