"""Reads the Question Bank entries of releases 0.1 and 0.2, which kept an item's state as markers in their text.

A use is one time that the learner practised an item. A free use is one without help, and `free_days` counts the days
that had one.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date, datetime

from pydantic import TypeAdapter

from deeptutor_mcp.publish.entry_format import RESULTS_BY_RATING, Row, practice_of, study_item_in, without_added_lines
from deeptutor_mcp.study.days import LATEST_TIME, Calendar
from deeptutor_mcp.study.model import SECURE_DAYS, Card, Mistake, Result, Schedule, is_unaided
from deeptutor_mcp.study.records import Focus
from deeptutor_mcp.study.scheduler import schedule_until

_DAY = r"\d{4}-\d\d-\d\d"
_SIGNATURE = rf"Reported by (\S+) on ({_DAY})(?: in session (.+))?\."
_FROM_ANKI = r"The learner has studied this in Anki, where it was next due at (\S{20,32})\."
# A marker ended a review's answer. For a use before the card was due, a study-2 marker ended `ai_judgment` instead.
_STUDY_1_MARKER = re.compile(rf"\[study-1 day=\S+ promoted=(?:{_DAY})? free_days=(?P<free_days>\d{{1,5}}) \S+ \S+\]$")
_STUDY_2_MARKER = re.compile(
    rf"\[study-2 reviews=(?P<reviews>\d{{1,9}}) free_days=(?P<free_days>\d{{1,5}}) "
    rf"counted=(?:{_DAY}@\d{{1,11}})? uses=(?P<uses>\S*)(?: \S+)?\]$"
)
_USE = re.compile(r"([fhm])(\d{1,11}\.\d\d)")
_RESULTS_BY_LETTER: dict[str, Result] = {"f": "free", "h": "with_help", "m": "missed"}
_TAGS = TypeAdapter(tuple[str, ...])


@dataclass(frozen=True)
class _LatestUse:
    result: Result
    at: float
    free_days: int


def earlier_item(row: Row, calendar: Calendar) -> Card | Mistake:
    item = study_item_in(row)
    item.day = calendar.day_of(item.made_at)
    first_day, anki_due_at = _read_explanation(item)
    if isinstance(item, Card):
        item.is_moved_on = row["section_id"] == "moved-on"
        item.came_in_bulk = row["question_id"].endswith("-bulk")
    else:
        item.given_due_at = practice_of(row).due_at
    # DeepTutor dated a queued mistake only when it arrived. The true time is at the end of `question_id`.
    made = re.search(r"-t([0-9]{1,11})$", row["question_id"])
    if made:
        item.made_at = float(made[1])
    from_anki = schedule_until(anki_due_at, item.made_at) if anki_due_at else Schedule()
    item.schedule, item.used_at = schedule_in(row, from_anki)
    if item.used_at:
        item.schedule = replace(item.schedule, first_day=first_day or item.day)
    return item


def schedule_in(row: Row, before: Schedule) -> tuple[Schedule, float]:
    """The schedule after the entry's reviews, and the time of the last. With no review, `before` and 0."""
    use = _latest_use(row)
    if use is None:
        return before, 0
    practice = practice_of(row)
    if practice.review_count or before.stability is None:
        # DeepTutor's interval stands for stability, and its ease for difficulty.
        difficulty = min(10, max(1, 5 + 4 * (2.5 - practice.ease)))
        before = Schedule(due_at=practice.due_at, stability=max(0.2, practice.interval_days), difficulty=difficulty)
    schedule = replace(
        before,
        reviewed_at=min(use.at, LATEST_TIME),
        last_result=use.result,
        free_days=max(1, use.free_days) if is_unaided(use.result) else 0,
        reviews=max(1, practice.review_count),
        lapses=practice.lapses,
    )
    return schedule, use.at


def focus_in(stored: Row, id_of: Callable[[int], str | None]) -> Focus:
    """Convert an earlier release's focus, which names cards by number. A card that `id_of` lacks is left out."""
    places = [place | {"card": id_of(place["card"])} for place in stored.get("places", ())]
    resting = {id_of(int(number)): since for number, since in stored.get("resting", {}).items()}
    with_ids = {
        "places": [place for place in places if place["card"]],
        "queued": list(filter(None, map(id_of, stored.get("queued", ())))),
        "resting": {card: since for card, since in resting.items() if card},
    }
    return Focus.model_validate(stored | with_ids)


def without_marker(judgment: str) -> str:
    above, _, last = judgment.rpartition("\n")
    return above if _STUDY_2_MARKER.search(last[-1000:]) else judgment


def _read_explanation(item: Card | Mistake) -> tuple[date | None, float | None]:
    """Move the explanation's last lines into the item's fields. Return its first day, and when Anki had it due."""
    # The empty first line ends the search for markers in an explanation that has nothing else.
    lines = ["", *item.explanation.split("\n")]
    first_day = None
    anki_due_at = None

    def take(pattern: str) -> re.Match[str] | None:
        match = re.fullmatch(pattern, lines[-1])
        if match:
            lines.pop()
        return match

    with suppress(ValueError):
        signature = take(_SIGNATURE)
        if signature:
            item.day = date.fromisoformat(signature[2])
            item.client = signature[1]
            item.session = signature[3]
        item.is_suspended = bool(take(r"The learner has suspended this\."))
        item.tags = _tags_in(lines[-1])
        if item.tags:
            lines.pop()
        first = take(rf"First practised on ({_DAY})\.")
        first_day = date.fromisoformat(first[1]) if first else None
        from_anki = take(_FROM_ANKI)
        anki_due_at = datetime.fromisoformat(from_anki[1]).timestamp() if from_anki else None
    corrected = re.fullmatch("Corrected in the chat: (yes|no)", lines[-1])
    if corrected and isinstance(item, Mistake):
        item.corrected = corrected[1] == "yes"
    item.explanation = without_added_lines(item, "\n".join(lines[1:])).rstrip()
    return first_day, anki_due_at


def _tags_in(line: str) -> tuple[str, ...]:
    with suppress(ValueError):
        if line.startswith("Tags: "):
            return _TAGS.validate_json(line.removeprefix("Tags: "))
    return ()


def _latest_use(row: Row) -> _LatestUse | None:
    """What the entry's markers, or else DeepTutor's counts, say of its latest use. None if it was never reviewed."""
    practice = practice_of(row)
    answer = practice.last_answer[-1000:]
    in_judgment = _STUDY_2_MARKER.search((row.get("ai_judgment") or "")[-1000:])
    marker = _STUDY_2_MARKER.search(answer)
    if in_judgment and int(in_judgment["reviews"]) == practice.review_count:
        marker = in_judgment
    uses = _USE.findall(marker["uses"]) if marker else []
    if marker and uses:
        letter, at = uses[-1]
        return _LatestUse(_RESULTS_BY_LETTER[letter], float(at), int(marker["free_days"]))
    result = RESULTS_BY_RATING.get(practice.last_rating or "")
    if result is None:
        return None
    at = practice.last_review_at
    # DeepTutor's `streak` counts several reviews on one day, so it is only an upper bound for `free_days`.
    first = _STUDY_1_MARKER.search(answer)
    if first:
        # Release 0.1 rated an answer that needed help as hard.
        result = "with_help" if result == "hard" else result
        return _LatestUse(result, at, min(int(first["free_days"]), practice.streak))
    # The last review was in DeepTutor's app. `section_id`, or an older marker, has the free days before that.
    free_days = min({"free-2": 2, "secure": SECURE_DAYS}.get(row["section_id"], 1), practice.streak)
    if in_judgment and practice.streak >= practice.review_count - int(in_judgment["reviews"]):
        free_days = max(free_days, int(in_judgment["free_days"]))
    return _LatestUse(result, at, free_days)
