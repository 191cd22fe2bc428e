"""Entries of DeepTutor's Question Bank: made-up rows for the parsers, and the real copy of the study record."""

from deeptutor_mcp.publish.entry_format import ORIGIN
from deeptutor_mcp.publish.stamp import is_stamp
from tests.support.deeptutor import ENTRIES, PRACTICE, unique

_TEXTS = ("correct_answer", "explanation", "user_answer", "section_id", "section_title", "ai_judgment", "turn_id")
_USUAL = dict.fromkeys((*_TEXTS, "mastery_path_id", "knowledge_point_id"), "") | {
    "question": "Q",
    "question_id": "key",
    "is_correct": False,
    "resolved": False,
    "result": "ungraded",
    "hints_used": 0,
    "created_at": 1893456000,
    "updated_at": 1893456000,
}


def row_of(kind, **fields):
    return _USUAL | ORIGIN | {"material_id": f"study-0123456789-{kind}s"} | fields


def entry_of(api, front):
    """The one entry with this question, with its categories and its reviews."""
    (listed,) = (row for row in api.get(ENTRIES, limit=200)["items"] if row["question"] == front)
    return api.get(f"{ENTRIES}/{listed['id']}")


def questions_in(api):
    """The question of each entry, sorted."""
    return sorted(row["question"] for row in api.get(ENTRIES, limit=200)["items"])


def practice_state_of(api, front):
    return api.get(f"{PRACTICE}/questions/{entry_of(api, front)['id']}")["state"]


def review_in_the_app(api, front, rating):
    review = {"request_id": unique("in-the-app"), "version": practice_state_of(api, front)["version"], "rating": rating}
    api.post(f"{PRACTICE}/questions/{entry_of(api, front)['id']}/review", **review, self_report=True)


def delete_in_the_app(api, front):
    api.send("DELETE", f"{ENTRIES}/{entry_of(api, front)['id']}")


def categories_in(api):
    """By name, without the one that holds the stamp."""
    return {row["name"]: row for row in api.get("/api/question-notebook/categories") if not is_stamp(row["name"])}


def notebook_of(api):
    """The only notebook, with its records."""
    (listed,) = api.get("/api/notebooks")["notebooks"]
    return api.get(f"/api/notebooks/{listed['id']}")
