"""How an item is stored in DeepTutor's Question Bank. This is the learner's data: add fields with defaults.

DeepTutor shows an entry's text to the learner and gives it to its memory, so that holds only what is meant for them.
What else a rebuild needs is in `section_id`, which DeepTutor neither shows nor reads.
"""

import re
from dataclasses import dataclass
from datetime import date
from typing import Any

from pydantic import BaseModel, FiniteFloat, ValidationError

from deeptutor_mcp.study.days import DAY_SECONDS
from deeptutor_mcp.study.ids import digest
from deeptutor_mcp.study.model import AnkiOrigin, Item, Kind, Schedule
from deeptutor_mcp.upstream.verbatim import as_indented, as_written

Row = dict[str, Any]

# With `question_id`, this is an entry's key.
ORIGIN = {"origin_type": "external_import", "origin_ref": "deeptutor-mcp-study-1"}
NOT_ATTEMPTED = "This is a new flashcard that the learner has not attempted yet. It is not a mistake."
RATINGS = {"free": "good", "easy": "easy", "with_help": "hard", "missed": "again"}

_PREFIX = "study-3:"
_MATERIAL_ID = re.compile(r"study-([0-9a-f]{10})-(card|mistake)s")


class Hidden(BaseModel):
    """What is in `section_id`."""

    # It rises with each write, and names the ledger that made it.
    version: int = 0
    author: str = ""
    # How many of DeepTutor's reviews, and of its lapses, `schedule` takes account of.
    reviews: int = 0
    lapses: int = 0
    # The rest are the item's fields.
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


_ITEM_FIELDS = [name for name in Hidden.model_fields if name not in ("version", "author", "reviews", "lapses")]


@dataclass(frozen=True)
class Entry:
    """A row, read."""

    item: Item
    # None unless this release or a later one wrote it.
    hidden: Hidden | None


def owner_of(row: Row) -> tuple[Kind, str]:
    """Its kind, and its subject's id."""
    match = row["origin_ref"] == ORIGIN["origin_ref"] and _MATERIAL_ID.fullmatch(row["material_id"])
    if not match:
        return "question", ""
    return "card" if match[2] == "card" else "mistake", match[1]


def key_of_row(row: Row) -> str:
    """An id alone will not do, since another DeepTutor gives out the same ids."""
    if owner_of(row)[0] != "question":
        return str(row["question_id"])
    return f"question-{digest(row['origin_type'], row['origin_ref'], row['turn_id'], row['question_id'])}"


def plain_item(row: Row) -> Item:
    """What any entry says, whoever wrote it."""
    kind, subject_id = owner_of(row)
    return Item(
        kind=kind,
        subject_id=subject_id,
        key=key_of_row(row),
        front=as_written(row["question"]),
        back=row["correct_answer"],
        note=row["explanation"],
        options=row.get("options") or {},
        was_answered_wrongly=not row["is_correct"] and row["result"] not in ("ungraded", "voided"),
        learner_answer=row["user_answer"],
        misconception=row["section_title"] if kind == "mistake" else "",
        hints_used=row["hints_used"],
        path_id=row["mastery_path_id"],
        point_id=row["knowledge_point_id"],
        is_marked_resolved=bool(row["resolved"]),
        made_at=row["created_at"],
        given_due_at=due_in_deeptutor(row) if kind != "card" else None,
    )


def read_entry(row: Row) -> Entry:
    item, hidden = plain_item(row), _hidden_in(row)
    if hidden is None:
        return Entry(item, None)
    for name in _ITEM_FIELDS:
        setattr(item, name, getattr(hidden, name))
    # Only the lines that were added are taken off, so a note may end in one that looks like them.
    for line in reversed(_added_lines(item)):
        item.note = "" if item.note == line else item.note.removesuffix(f"\n{line}")
    if item.kind == "card":
        item.note = item.note.removeprefix("Example: ")
    return Entry(item, hidden)


def entry_for(item: Item, subject_name: str, **about_the_write: Any) -> Row:
    """The body of an upsert. `about_the_write` has the first fields of `Hidden`."""
    hidden = Hidden(**about_the_write, **{name: getattr(item, name) for name in _ITEM_FIELDS})
    note = f"Example: {item.note}" if item.note and item.kind == "card" else item.note
    return ORIGIN | {
        "source": "import",
        "question_id": item.key,
        "question_type": "short_answer",
        "question": as_indented(item.front),
        "correct_answer": item.back,
        "options": item.options,
        "explanation": "\n".join(filter(None, (note, *_added_lines(item)))),
        "user_answer": item.learner_answer,
        "is_correct": False,
        "result": "incorrect" if item.was_answered_wrongly else "ungraded",
        "hints_used": item.hints_used,
        "mastery_path_id": item.path_id,
        "knowledge_point_id": item.point_id,
        "material_id": f"study-{item.subject_id}-{item.kind}s",
        "material_title": subject_name,
        "section_id": _PREFIX + hidden.model_dump_json(exclude_defaults=True),
        "section_title": item.misconception if item.kind == "mistake" else _status_title(item),
    }


def practice_of(row: Row) -> Row:
    """DeepTutor's schedule for the entry, with a value for each count."""
    practice = {name: value for name, value in (row.get("practice") or {}).items() if value is not None}
    return {"review_count": 0, "lapses": 0, "streak": 0, "version": 0, "due_at": None, "last_rating": None} | practice


def due_in_deeptutor(row: Row) -> float:
    """DeepTutor's own rule, since only its queue applies it, and that lists no more than the hundred oldest."""
    practice = practice_of(row)
    if (row["resolved"] or row["is_correct"]) and not practice["review_count"]:
        return float(row["updated_at"] + 3 * DAY_SECONDS)
    return float(practice["due_at"] or row["created_at"] + (0 if row["result"] == "ungraded" else DAY_SECONDS))


def _hidden_in(row: Row) -> Hidden | None:
    if owner_of(row)[0] == "question" or not row["section_id"].startswith(_PREFIX):
        return None
    try:
        return Hidden.model_validate_json(row["section_id"].removeprefix(_PREFIX))
    except ValidationError:
        return None


def _added_lines(item: Item) -> list[str]:
    """What DeepTutor's memory needs to be told, since it reads only the text."""
    if item.kind == "card":
        return [NOT_ATTEMPTED] if item.schedule == Schedule() else []
    label = [f"Misconception: {item.misconception}"] if item.misconception else []
    return label + ([] if item.corrected is None else [f"Corrected in the chat: {'yes' if item.corrected else 'no'}"])


def _status_title(card: Item) -> str:
    return "Moved on" if card.is_moved_on else "Suspended" if card.is_suspended else card.status.value.capitalize()
