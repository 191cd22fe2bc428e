"""Rows as DeepTutor's Question Bank lists them, for the parsers."""

from deeptutor_mcp.publish.entry_format import ORIGIN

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
