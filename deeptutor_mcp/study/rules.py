"""The rules for cards and days, as pure functions. DeepTutor schedules; these only decide what it is told."""

from collections.abc import Collection
from dataclasses import replace
from datetime import date, datetime, timedelta, tzinfo
from typing import Any, Literal

from deeptutor_mcp.study.formats import Tally

Entry = dict[str, Any]
Status = Literal["new", "shaky", "learning", "secure"]

SECURE_DAYS = 3
RATINGS = {"free": "good", "with_help": "hard", "missed": "again"}
MOVED_ON = "moved-on"


def reviews_of(entry: Entry) -> int:
    return int((entry.get("practice") or {}).get("review_count") or 0)


def was_last_free(entry: Entry) -> bool:
    return (entry.get("practice") or {}).get("last_rating") in ("good", "easy")


def free_days(entry: Entry) -> int:
    """DeepTutor's streak also counts seven reviews in one second, so it is only an upper bound."""
    if not was_last_free(entry):
        return 0
    practice = entry["practice"]
    if tally := Tally.parse(practice["last_answer"] or ""):
        return min(tally.free_days, int(practice["streak"]))
    # Last reviewed in DeepTutor's own app. The section still says how far it had come with us.
    return min({"free-2": 2, "secure": SECURE_DAYS}.get(entry["section_id"], 1), int(practice["streak"]))


def status_of(entry: Entry) -> Status:
    if not reviews_of(entry):
        return "new"
    if not was_last_free(entry):
        return "shaky"
    return "secure" if free_days(entry) >= SECURE_DAYS else "learning"


def section_for(entry: Entry) -> str:
    """The status as a value that DeepTutor can filter by."""
    status = status_of(entry)
    return f"free-{free_days(entry)}" if status == "learning" else status


def tally_of(entry: Entry, zone: tzinfo) -> Tally:
    if not reviews_of(entry):
        return Tally()
    practice = entry["practice"]
    day = datetime.fromtimestamp(practice["last_review_at"], zone).date()
    tally = Tally.parse(practice["last_answer"] or "") or Tally(day, day if was_last_free(entry) else None)
    return replace(tally, free_days=free_days(entry))


def count_result(tally: Tally, result: str, day: date, *, has_session: bool, is_summary: bool) -> Tally | None:
    """The tally after a result, or None if it does not count. Repeats within a session are caught by request id.

    `is_summary` is for a finish, which may repeat what was logged earlier with no session id.
    """
    if day > tally.day:
        tally = replace(tally, day=day, today=frozenset(), unsessioned=frozenset())
    if result == "free" and tally.promoted and tally.promoted >= day:
        return None
    if (not has_session and result in tally.today) or (is_summary and result in tally.unsessioned):
        return None
    return Tally(
        day=tally.day,
        promoted=day if result == "free" else tally.promoted,
        free_days=tally.free_days + 1 if result == "free" else 0,
        today=tally.today | {result},
        unsessioned=tally.unsessioned if has_session or is_summary else tally.unsessioned | {result},
    )


def streak_of(days: Collection[date], today: date) -> int:
    """Days in a row with a finished session. Today does not break it until it is over."""
    last = today if today in days else today - timedelta(days=1)
    length = 0
    while last - timedelta(days=length) in days:
        length += 1
    return length
