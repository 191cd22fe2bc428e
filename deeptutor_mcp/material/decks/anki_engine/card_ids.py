"""Keeps a card's history attached when the learner deletes the deck in Anki and imports ours.

Anki keeps the log rows of a deleted card. A row's id is its time in milliseconds, and an import passes over every row
whose id is taken. So a card has its whole history only if one of these holds:

- The card comes back under the id that it had, and the old rows are its own again.
- The card has an id of ours, the same in every export, and its rows are moved to times that no old row has.
"""

import hashlib

# How much later the log rows of a card with an id of ours are in Anki than here.
LOG_SHIFT_MS = 500

_DAY_MS = 86_400_000


def own_card_id(guid: str, ordinal: int, first_review_ms: int) -> int:
    """Make an id for a card whose id in Anki is not known.

    Anki shows an id as the time when the card was added, so this one lies in the day before the first review.
    """
    day_before = max(0, first_review_ms // _DAY_MS - 1)
    return day_before * _DAY_MS + _time_of_day(guid, ordinal)


def is_own_card_id(card_id: int, guid: str, ordinal: int) -> bool:
    return card_id % _DAY_MS == _time_of_day(guid, ordinal)


def _time_of_day(guid: str, ordinal: int) -> int:
    """Exports are in learners' collections, so this must not change."""
    return int.from_bytes(hashlib.sha256(f"{guid} {ordinal}".encode()).digest()[:8]) % _DAY_MS
