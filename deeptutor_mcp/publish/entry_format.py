"""How an item is stored in DeepTutor's Question Bank. This is the learner's data: add fields with defaults.

DeepTutor shows an entry's text to the learner and gives it to its memory, so the text holds only what is meant for
them. Whatever else is needed to rebuild a lost ledger is in `section_id`, which DeepTutor neither shows nor reads.
A study entry is one that we wrote for a card or a mistake, as opposed to one of DeepTutor's own questions.
"""

import re
from collections.abc import AsyncIterator
from datetime import date
from typing import Any

from pydantic import BaseModel, FiniteFloat, ValidationError

from deeptutor_mcp.study.days import DAY_SECONDS, LATEST_TIME
from deeptutor_mcp.study.ids import digest, item_id_for
from deeptutor_mcp.study.model import AnkiOrigin, BankQuestion, Card, Item, Mistake, Result, Schedule
from deeptutor_mcp.upstream.api import PAGE, Api, if_found
from deeptutor_mcp.upstream.verbatim import as_indented, as_written

Row = dict[str, Any]

# With `question_id`, this is an entry's key.
ORIGIN = {"origin_type": "external_import", "origin_ref": "deeptutor-mcp-study-1"}
NOT_ATTEMPTED = "This is a new flashcard that the learner has not attempted yet. It is not a mistake."
RESULTS_BY_RATING: dict[str, Result] = {"again": "missed", "hard": "hard", "good": "free", "easy": "easy"}
RATINGS = {result: rating for rating, result in RESULTS_BY_RATING.items()} | {"with_help": "again"}
IN_WORDS = {
    "free": "used freely",
    "hard": "hard",
    "easy": "easy",
    "with_help": "needed help",
    "missed": "missed",
    "mistake": "logged as a mistake",
}

_PREFIX = "study-3:"
_MATERIAL_ID = re.compile(r"study-[0-9a-f]{10}-(card|mistake)s")


class Hidden(BaseModel):
    """What is in `section_id`."""

    # How many of DeepTutor's reviews, and of its lapses, `schedule` accounts for.
    reviews: int = 0
    lapses: int = 0
    # The rest are fields of a Card or a Mistake.
    client: str = ""
    session: str | None = None
    day: date
    made_at: FiniteFloat
    came_in_bulk: bool = False
    tags: tuple[str, ...] = ()
    is_suspended: bool = False
    is_moved_on: bool = False
    sense: dict[str, str] = {}
    note_id: str = ""
    ordinal: int = 0
    anki: AnkiOrigin | None = None
    corrected: bool | None = None
    given_due_at: FiniteFloat | None = None
    schedule: Schedule = Schedule()
    used_at: FiniteFloat = 0


class Practice(BaseModel):
    """DeepTutor's own schedule for an entry. The defaults are those of an entry that was never reviewed."""

    review_count: int = 0
    lapses: int = 0
    streak: int = 0
    version: int = 0
    interval_days: float = 1
    ease: float = 2.5
    due_at: float | None = None
    last_review_at: float = 0
    last_rating: str | None = None
    last_answer: str = ""


def practice_of(row: Row) -> Practice:
    return Practice(**{name: value for name, value in (row.get("practice") or {}).items() if value is not None})


def is_study_material(material_id: str) -> bool:
    return _MATERIAL_ID.fullmatch(material_id) is not None


def is_study_entry(row: Row) -> bool:
    return row["origin_ref"] == ORIGIN["origin_ref"] and is_study_material(row["material_id"])


def subject_id_of(row: Row) -> str:
    return str(row["material_id"].split("-")[1])


def item_id_of(row: Row) -> str:
    return item_id_for("card" if row["material_id"].endswith("cards") else "mistake", row["question_id"])


def question_key_of(row: Row) -> str:
    """A key that identifies one of DeepTutor's own questions. Its entry id does not, since a restore reuses ids."""
    return f"question-{digest(row['origin_type'], row['origin_ref'], row['turn_id'], row['question_id'])}"


def hidden_in(row: Row) -> Hidden | None:
    """Read an entry's hidden fields. None for an entry of release 0.1 or 0.2, and for a damaged one."""
    if not row["section_id"].startswith(_PREFIX):
        return None
    try:
        hidden = Hidden.model_validate_json(row["section_id"].removeprefix(_PREFIX))
    except ValidationError:
        return None
    values = [*vars(hidden).values(), *vars(hidden.schedule).values()]
    is_sound = all(0 <= value <= LATEST_TIME for value in values if isinstance(value, int | float))
    return hidden if is_sound else None


def entry_for(item: Item, question_id: str, subject_name: str, reviews: int, lapses: int) -> Row:
    """Build the request body that saves the item as an entry. `reviews` and `lapses` go into `Hidden`."""
    own_fields = {name: value for name, value in vars(item).items() if name in Hidden.model_fields}
    hidden = Hidden(reviews=reviews, lapses=lapses, **own_fields)
    explanation = f"Example: {item.explanation}" if item.explanation and isinstance(item, Card) else item.explanation
    entry = ORIGIN | {
        "source": "import",
        "question_id": question_id,
        "question_type": "short_answer",
        "question": as_indented(item.front),
        "correct_answer": item.back,
        "options": item.options,
        "explanation": "\n".join(filter(None, (explanation, *_lines_for_memory(item)))),
        "is_correct": False,
        "material_id": f"study-{item.subject_id}-{item.kind}s",
        "material_title": subject_name,
        "section_id": _PREFIX + hidden.model_dump_json(exclude_defaults=True),
    }
    if not isinstance(item, Mistake):
        return entry | {"result": "ungraded", "section_title": _status_title(item)}
    return entry | {
        "result": "incorrect",
        "section_title": item.misconception,
        "user_answer": item.learner_answer,
        "hints_used": item.hints_used,
        "mastery_path_id": item.path_id,
        "knowledge_point_id": item.point_id,
    }


def study_item_in(row: Row) -> Card | Mistake:
    shared: Row = _words_of(row) | {"id": item_id_of(row), "subject_id": subject_id_of(row)}
    item: Card | Mistake
    if row["material_id"].endswith("cards"):
        item = Card(**shared, first_subject_id=subject_id_of(row))
    else:
        item = Mistake(**shared, **_attempt_in(row), misconception=row["section_title"], hints_used=row["hints_used"])
    hidden = hidden_in(row)
    if hidden is None:
        return item
    for name in Hidden.model_fields.keys() & vars(item).keys():
        setattr(item, name, getattr(hidden, name))
    item.explanation = without_added_lines(item, item.explanation)
    return item


def without_added_lines(item: Item, in_the_entry: str) -> str:
    """An entry's explanation without what `entry_for` has added. A line that only looks like an added one stays."""
    text = in_the_entry
    for line in reversed(_lines_for_memory(item)):
        text = "" if text == line else text.removesuffix(f"\n{line}")
    return text.removeprefix("Example: ") if isinstance(item, Card) else text


def bank_question_in(row: Row, item_id: str) -> BankQuestion:
    return BankQuestion(id=item_id, **_words_of(row), **_attempt_in(row))


async def entry_by_id(api: Api, entry_id: int | str) -> Row | None:
    row: Row | None = await if_found(api.get("/api/question-notebook/entries/{}", entry_id))
    return row


async def entry_by_key(api: Api, key: dict[str, str]) -> Row | None:
    """The entry with this origin and `question_id`, without its categories and reviews."""
    row: Row | None = await api.get("/api/question-notebook/entries/lookup/by-question", **key, missing_ok=True)
    return row


async def entry_pages(api: Api, **query: object) -> AsyncIterator[list[Row]]:
    """The rows of a listing of the Question Bank, a page at a time."""
    offset = 0
    while True:
        page = await api.get("/api/question-notebook/entries", limit=PAGE, offset=offset, **query)
        yield page["items"]
        offset += PAGE
        if offset >= page["total"]:
            return


def _words_of(row: Row) -> Row:
    return {
        "front": as_written(row["question"]),
        "back": row["correct_answer"],
        "explanation": row["explanation"],
        "options": row.get("options") or {},
        "made_at": row["created_at"],
    }


def _attempt_in(row: Row) -> Row:
    return {
        "was_answered_wrongly": not row["is_correct"] and row["result"] not in ("ungraded", "voided"),
        "learner_answer": row["user_answer"],
        "path_id": row["mastery_path_id"],
        "point_id": row["knowledge_point_id"],
        "is_marked_resolved": bool(row["resolved"]),
        "given_due_at": _due_in_deeptutor(row),
    }


def _due_in_deeptutor(row: Row) -> float:
    """Work out the entry's due time by DeepTutor's rule. Its queue cannot be asked, as it lists only 100 entries."""
    practice = practice_of(row)
    if (row["resolved"] or row["is_correct"]) and not practice.review_count:
        return float(row["updated_at"] + 3 * DAY_SECONDS)
    if practice.due_at:
        return practice.due_at
    return float(row["created_at"] + (0 if row["result"] == "ungraded" else DAY_SECONDS))


def _lines_for_memory(item: Item) -> list[str]:
    """The lines that are added to an entry's explanation for DeepTutor's memory, which reads only the text."""
    if not isinstance(item, Mistake):
        return [NOT_ATTEMPTED] if item.schedule == Schedule() else []
    lines = []
    if item.misconception:
        lines.append(f"Misconception: {item.misconception}")
    if item.corrected is not None:
        lines.append(f"Corrected in the chat: {'yes' if item.corrected else 'no'}")
    return lines


def _status_title(card: Item) -> str:
    if isinstance(card, Card) and card.is_moved_on:
        return "Moved on"
    return "Suspended" if card.is_suspended else card.status.value.capitalize()
