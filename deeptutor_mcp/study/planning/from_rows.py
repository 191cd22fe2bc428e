"""The functions that were offered for DeepTutor's plain rows. Only the table of released names uses them."""

from typing import Any

from deeptutor_mcp.study.planning.topic_data import TopicData
from deeptutor_mcp.study.store.entries import Entry, PointKey, parse_entry
from deeptutor_mcp.study.store.formats import GoalTerms
from deeptutor_mcp.study.store.paths import parse_path

Row = dict[str, Any]

# Each function read only the fields that it needed.
_BLANK = {"id": 0, "created_at": 0, "hints_used": 0, "is_correct": False, "resolved": False} | dict.fromkeys(
    "question_id question correct_answer user_answer explanation result material_id section_id section_title "  # noqa: SIM905
    "session_id mastery_path_id knowledge_point_id".split(),
    "",
)


def topic_data(
    paths: list[Row], wanted: set[PointKey], found: list[tuple[Row, bool]], goal: GoalTerms | None
) -> TopicData:
    return TopicData([parse_path(row) for row in paths], wanted, [(_parsed(row), own) for row, own in found], goal)


def is_mistake(entry: Row) -> bool:
    return _parsed(entry).was_answered_wrongly


def is_open_mistake(entry: Row) -> bool:
    return _parsed(entry).is_open_mistake


def is_weak(entry: Row) -> bool:
    return _parsed(entry).is_weak


def key_of(entry: Row) -> PointKey:
    return _parsed(entry).point


def lapses_of(entry: Row) -> int:
    return _parsed(entry).reviews.lapses


def reviews_of(entry: Row) -> int:
    return _parsed(entry).reviews.count


def was_last_free(entry: Row) -> bool:
    return _parsed(entry).reviews.was_last_free


def free_days(entry: Row) -> int:
    return _parsed(entry).reviews.free_days


def status_of(entry: Row) -> str:
    return _parsed(entry).status.value


def points_in(path: Row) -> list[Row]:
    return [point for module in path["map"]["modules"] for point in module["knowledge_points"]]


def _parsed(row: Row) -> Entry:
    return parse_entry(_BLANK | row)
