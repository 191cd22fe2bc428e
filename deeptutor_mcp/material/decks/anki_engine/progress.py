"""A card's schedule and review log, from Anki's tables and back."""

import json
import math
from collections import defaultdict

from anki.cards import Card, CardId
from anki.collection import Collection

from deeptutor_mcp.material.decks.anki_engine.scratch import DAY_SECONDS
from deeptutor_mcp.material.decks.cards import MAX_REVIEWS, LoggedReview, Progress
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

    def logs(self) -> dict[int, list[LoggedReview]]:
        """By card."""
        if self._db.scalar("SELECT count(*) FROM revlog") > MAX_REVIEWS:
            raise UnusableFileError(Reason.DECK_TOO_LARGE)
        logs = defaultdict(list)
        for card_id, milliseconds, button, *details in self._db.all(_LOG):
            logs[card_id].append(LoggedReview(milliseconds / 1000, button, tuple(details)))
        return logs

    def progress_of(self, card: Card, reviews: list[LoggedReview]) -> Progress | None:
        if card.type == _NEW:
            return None
        due = card.odue if card.odid and card.odue else card.due
        interval = 0 if due > _A_TIME else max(1, min(card.ivl, _LONGEST_DAYS))
        days_ahead = max(-_LONGEST_DAYS, min(due - self._today, _LONGEST_DAYS))
        # The middle of its day, which stays in that day when the clocks change.
        due_at = due if due > _A_TIME else self._today_began_at + (days_ahead + 0.5) * DAY_SECONDS
        memory = card.memory_state or (self._collection.compute_memory_state(card.id) if reviews else None)
        stability, difficulty = (memory.stability, memory.difficulty) if memory else (None, None)
        if not (stability and difficulty and math.isfinite(stability + difficulty)):
            stability = difficulty = None
        reviewed_at = reviews[-1].at if reviews else due_at - interval * DAY_SECONDS
        return Progress(due_at, reviewed_at, interval, stability, difficulty, card.lapses, reviews)

    def give(self, card_id: CardId, progress: Progress) -> None:
        """As a review card. Anki's own calls would date each review now."""
        # A study day can be an hour longer or shorter.
        due = self._today + math.floor((progress.due_at - self._today_began_at) / DAY_SECONDS + 1 / 12)
        factors = [each.details[2] for each in progress.reviews if each.details and each.details[2] >= 1300]
        memory = {"s": progress.stability, "d": progress.difficulty} if progress.stability else {}
        self._db.execute(
            "UPDATE cards SET type = ?, queue = ?, due = ?, ivl = ?, factor = ?, reps = ?, lapses = ?, data = ? "
            "WHERE id = ?",
            *(_REVIEW, _REVIEW, due, max(1, progress.interval_days), factors[-1] if factors else _USUAL_FACTOR),
            *(len(progress.reviews), progress.lapses, json.dumps(memory), card_id),
        )
        self._db.executemany("INSERT INTO revlog VALUES (?, ?, -1, ?, ?, ?, ?, ?, ?)", self._rows(card_id, progress))

    def _rows(self, card_id: CardId, progress: Progress) -> list[tuple[int, ...]]:
        """A review that was made here is given the interval that really followed it."""
        rows: list[tuple[int, ...]] = []
        last_interval = 0
        following = [*(each.at for each in progress.reviews[1:]), progress.due_at]
        for review, next_at in zip(progress.reviews, following, strict=False):
            log_id = round(review.at * 1000)
            while log_id in self._log_ids:
                log_id += 1
            self._log_ids.add(log_id)
            interval = max(1, round((next_at - review.at) / DAY_SECONDS))
            details = review.details or (interval, last_interval, _USUAL_FACTOR, 0, int(bool(rows)))
            rows.append((log_id, card_id, review.button, *details))
            last_interval = details[0]
        return rows
