"""A card's schedule and review log: from the rows of Anki's tables, and back into them.

A learner may delete the deck in Anki and import ours. Anki keeps the log rows of a deleted card. A row's id is its
time in milliseconds, and an import passes over every row whose id is taken. So a card has its whole history only if:

- The card comes back under the id that it had, and the old rows are its own again.
- Or the card has an id of ours, the same in every export, and its rows are moved to times that no old row has.
"""

import hashlib
import math
import time
from functools import lru_cache
from typing import NamedTuple

from anki.collection import Collection
from anki.utils import from_json_bytes, to_json_bytes

from deeptutor_mcp.material.decks.anki_engine.presets import work_out_memory_states
from deeptutor_mcp.material.decks.anki_engine.scratch import DAY_SECONDS, DEFAULT_DECK_ID, database_of
from deeptutor_mcp.material.decks.cards import MAX_REVIEWS, Preset, Progress
from deeptutor_mcp.material.reasons import Reason, UnusableFileError

# Values of a card's `type` and `queue`.
NEW = 0
REVIEW = 2
SUSPENDED = -1

# A card's `due` is a time if it is above this, and otherwise the number of a day.
_EARLIEST_DUE_TIME = 1_000_000_000
_MAX_INTERVAL_DAYS = 36_500
# Anki's ease, in thousandths. In the log of a card that FSRS schedules, a lower value is a difficulty.
_USUAL_FACTOR = 2500
_LOWEST_FACTOR = 1300
# Values of a log row's `type`.
_LEARNING_STEP = 0
_SCHEDULED_REVIEW = 1
_LOG_ROWS_PER_INSERT = 20_000

# Each card's reviews, without changes by hand (ease 0) and previews that left the schedule alone (type 3, factor 0).
_SELECT_LOGS = """
SELECT cid, count(*), max(id),
    json_group_array(json_array(id, ease | 0, ivl | 0, lastIvl | 0, factor | 0, time | 0, type | 0) ORDER BY id)
FROM revlog WHERE ease BETWEEN 1 AND 4 AND NOT (type = 3 AND factor = 0) AND +id BETWEEN 1 AND ? GROUP BY cid
"""
_SELECT_CHANGES_BY_HAND = "SELECT cid, max(id) FROM revlog WHERE ease = 0 AND +id <= ? GROUP BY cid"
_SELECT_MEMORY_STATES = f"""
SELECT id, min(data ->> 's' + 0.0, {_MAX_INTERVAL_DAYS}), min(data ->> 'd' + 0.0, 10) FROM cards
WHERE json_valid(data) AND data ->> 's' + 0.0 > 0 AND data ->> 'd' + 0.0 > 0
"""
_HAS_ANY_PROGRESS = "SELECT EXISTS (SELECT 1 FROM revlog) OR EXISTS (SELECT 1 FROM cards WHERE type OR queue)"
_INSERT_LOG_ROWS = """
WITH parsed AS MATERIALIZED (SELECT jsonb(value) AS value FROM json_each(?))
INSERT INTO revlog (id, cid, usn, ease, ivl, lastIvl, factor, time, type)
SELECT value ->> 0, value ->> 7, -1, value ->> 1, value ->> 2, value ->> 3, value ->> 4, value ->> 5, value ->> 6
FROM parsed
"""

# How much later the log rows of a card with an id of ours are in Anki than here.
LOG_SHIFT_MS = 500

_DAY_MS = 86_400_000


class CardRow(NamedTuple):
    """A card in Anki's table. A card in a filtered deck has the deck and the due date that it will return to."""

    id: int
    note_id: int
    ordinal: int
    deck_id: int
    modified_at: int
    type: int
    queue: int
    due: int
    interval_days: int
    review_count: int
    lapses: int


class AnkiSchedule(NamedTuple):
    """The columns of Anki's `cards` table that say when a card is due."""

    type: int
    due: int
    interval_days: int = 0
    factor: int = 0
    review_count: int = 0
    lapses: int = 0
    memory_state: str = "{}"


class _Log(NamedTuple):
    review_count: int = 0
    last_review_ms: int = 0
    rows: str = "[]"


class ProgressReader:
    """Reads the progress of a collection's cards. It changes the cards' rows, so those must be read first."""

    def __init__(self, collection: Collection) -> None:
        database = database_of(collection)
        if database.scalar("SELECT count(*) FROM revlog") > MAX_REVIEWS:
            raise UnusableFileError(Reason.DECK_TOO_LARGE)
        self._today = collection.sched.today
        self._today_began_at = collection.sched.day_cutoff - DAY_SECONDS
        # An id is a time in milliseconds, and Anki refuses to export one that is more than a day ahead.
        self._latest_id = int(time.time() * 1000) + _DAY_MS
        self._logs = {card_id: _Log(*log) for card_id, *log in database.all(_SELECT_LOGS, self._latest_id)}
        self._changed_by_hand_ms = dict(map(tuple, database.all(_SELECT_CHANGES_BY_HAND, self._latest_id)))
        self._memory_states = _memory_states_in(collection)
        self._computed_states = {}
        if self._logs.keys() - self._memory_states.keys():
            work_out_memory_states(collection)
            self._computed_states = _memory_states_in(collection)

    def progress_of(self, card: CardRow, guid: str) -> Progress | None:
        if card.type == NEW:
            return None
        if card.due > _EARLIEST_DUE_TIME:
            interval_days = 0
            due_at = float(card.due)
        else:
            interval_days = max(1, min(card.interval_days, _MAX_INTERVAL_DAYS))
            days_ahead = max(-_MAX_INTERVAL_DAYS, min(card.due - self._today, _MAX_INTERVAL_DAYS))
            # The middle of a day stays in that day when the clocks change.
            due_at = self._today_began_at + (days_ahead + 0.5) * DAY_SECONDS
        log = self._logs.get(card.id, _Log())
        if log.review_count and is_own_card_id(card.id, guid, card.ordinal):
            log = _shifted_back(log)
        reviewed_at = log.last_review_ms / 1000 if log.review_count else due_at - interval_days * DAY_SECONDS
        stability, difficulty = self._memory_state_of(card, interval_days)
        return Progress(due_at, reviewed_at, interval_days, stability, difficulty, card.lapses, log.rows)

    def _memory_state_of(self, card: CardRow, interval_days: int) -> tuple[float, float | None]:
        """The card's stability and difficulty. Without FSRS, it keeps at least the interval that it has earned."""
        if card.id in self._memory_states:
            return self._memory_states[card.id]
        if card.id not in self._computed_states:
            return interval_days, None
        stability, difficulty = self._computed_states[card.id]
        return max(stability, interval_days), difficulty

    def rescheduled_at(self, card: CardRow) -> float:
        """When the card was reset or given a due date, if that was after its last review. Otherwise 0."""
        changed_ms: int = self._changed_by_hand_ms.get(card.id, 0)
        return changed_ms / 1000 if changed_ms and changed_ms > self._logs.get(card.id, _Log()).last_review_ms else 0

    def id_to_keep(self, card: CardRow, guid: str) -> int:
        """Return the card's id in Anki if a later export should use it again, or 0 if the export must make one.

        If the log has fewer reviews than the card counts, the others are under an earlier id, so this id is of no use.
        """
        is_cut_off = self._logs.get(card.id, _Log()).review_count < card.review_count
        return 0 if is_cut_off or card.id > self._latest_id or is_own_card_id(card.id, guid, card.ordinal) else card.id


class ProgressWriter:
    """Writes reviews straight into a collection's log, because Anki's own calls would date each of them now."""

    def __init__(self, collection: Collection, preset: Preset | None) -> None:
        self._database = database_of(collection)
        # Anki keeps these with each card's memory state: the retention, and the shape of the forgetting curve.
        self._settings = {}
        if preset and preset.parameters:
            self._settings = {"dr": preset.retention, "decay": preset.parameters[-1]}
        self._today = collection.sched.today
        self._today_began_at = collection.sched.day_cutoff - DAY_SECONDS
        self._taken_log_ids: set[int] = set()
        self._unwritten_rows: list[list[int]] = []

    def add(self, card_id: int, progress: Progress, reviews: list[list[int]], shift_ms: int) -> AnkiSchedule:
        """Log a card's reviews, which are the parsed rows of `progress.log`, and return the card's schedule."""
        factors = [factor for _, _, _, _, factor, _, _ in reviews if factor and factor >= _LOWEST_FACTOR]
        # Only reviews that were made outside Anki have nulls.
        if "null" in progress.log:
            _fill_in_details(reviews, progress.due_at)
        for review in reviews:
            # A row's id is its time, and no two rows can have the same.
            log_id = review[0] + shift_ms
            while log_id in self._taken_log_ids:
                log_id += 1
            self._taken_log_ids.add(log_id)
            review[0] = log_id
            review.append(card_id)
        self._unwritten_rows += reviews
        if len(self._unwritten_rows) >= _LOG_ROWS_PER_INSERT:
            self.flush()
        # Two hours are added because a study day can be an hour longer or shorter.
        days_ahead = math.floor((progress.due_at - self._today_began_at + 2 * 3600) / DAY_SECONDS)
        memory_state = (
            {"s": progress.stability, "d": progress.difficulty, **self._settings} if progress.stability else {}
        )
        return AnkiSchedule(
            type=REVIEW,
            due=self._today + days_ahead,
            interval_days=max(1, progress.interval_days),
            factor=factors[-1] if factors else _USUAL_FACTOR,
            review_count=len(reviews),
            lapses=progress.lapses,
            memory_state=to_json_bytes(memory_state).decode(),
        )

    def flush(self) -> None:
        self._database.execute(_INSERT_LOG_ROWS, to_json_bytes(self._unwritten_rows).decode())
        self._unwritten_rows = []


def has_scheduling(collection: Collection) -> bool:
    """Guess whether the file was exported with scheduling. Without it, the cards look as if they were all new.

    An export without scheduling also unfolds every deck, while a deck is folded until the learner opens it.
    """
    is_any_folded = any(deck["collapsed"] for deck in collection.decks.all() if deck["id"] != DEFAULT_DECK_ID)
    return is_any_folded or bool(database_of(collection).scalar(_HAS_ANY_PROGRESS))


def _memory_states_in(collection: Collection) -> dict[int, tuple[float, float]]:
    """Read FSRS's stability and difficulty, by card id, for the cards that have them."""
    rows = database_of(collection).all(_SELECT_MEMORY_STATES)
    return {card_id: (stability, difficulty) for card_id, stability, difficulty in rows}


def _shifted_back(log: _Log) -> _Log:
    """Undo the shift that an export gives the reviews of a card with an id of ours."""
    rows = [[at_ms - LOG_SHIFT_MS, *rest] for at_ms, *rest in from_json_bytes(log.rows)]
    return _Log(log.review_count, log.last_review_ms - LOG_SHIFT_MS, to_json_bytes(rows).decode())


def _fill_in_details(reviews: list[list[int]], due_at: float) -> None:
    """Fill in the nulls of reviews made outside Anki. Each gets the interval that really followed it.

    A row is [at_ms, button, interval, last interval, factor, time_ms, type].
    """
    next_times_ms = [review[0] for review in reviews[1:]] + [due_at * 1000]
    last_interval = 0
    for review, next_ms in zip(reviews, next_times_ms, strict=True):
        if review[2] is None:
            interval = max(1, round((next_ms - review[0]) / 1000 / DAY_SECONDS))
            kind = _LEARNING_STEP if review is reviews[0] else _SCHEDULED_REVIEW
            review[2:] = [interval, last_interval, _USUAL_FACTOR, 0, kind]
        last_interval = review[2]


def own_card_id(guid: str, ordinal: int, first_review_ms: int) -> int:
    """Make an id for a card whose id in Anki is not known.

    Anki shows an id as the time when the card was added, so this one lies in the day before the first review.
    """
    day_before = max(0, first_review_ms // _DAY_MS - 1)
    return day_before * _DAY_MS + _time_of_day(guid, ordinal)


def is_own_card_id(card_id: int, guid: str, ordinal: int) -> bool:
    return card_id % _DAY_MS == _time_of_day(guid, ordinal)


@lru_cache(1)
def _time_of_day(guid: str, ordinal: int) -> int:
    """Hash a card to the last part of its id, in milliseconds. Earlier exports have these ids, so never change it."""
    return int.from_bytes(hashlib.sha256(f"{guid} {ordinal}".encode()).digest()[:8]) % _DAY_MS
