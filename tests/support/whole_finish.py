"""A finish that has every part, and what it leaves in DeepTutor, in a form that two runs can be compared in."""

import json
import re

from tests.support.deeptutor import ENTRIES
from tests.support.entries import categories_in

WHOLE = {
    "report": "Report",
    "debrief": "Debrief",
    "subject": "Calculus",
    "next_priorities": ["Next"],
    "transcript": [{"role": "user", "content": "Hello"}],
    "mistakes": [{"question": "Q", "learner_answer": "A", "correct_answer": "B", "misconception": "Label"}],
    "new_cards": [{"front": front, "back": "back"} for front in "ab"],
    "card_results": [
        {"card": card, "result": result} for card, result in (("a", "missed"), ("a", "with_help"), ("b", "free"))
    ],
    "confirm": True,
}
_RANDOM_OR_TIME = re.compile(
    r'"[0-9a-f]{8,12}"|course_\w+|unified_\w+|study-[0-9a-f]{20}|\b[cm]-[0-9a-f]{12}|(study|s)-[0-9a-f]{10}-[\w-]+'
    r'|\d{10}(\.\d+)?|(stability|difficulty)\\":[\d.]+'
)


def everything_stored(api):
    """The lines of a text that has all that `api`'s workspace holds, without ids and times."""
    (course,) = api.get("/api/courses")["courses"]
    notebooks = [api.get(f"/api/notebooks/{row['id']}") for row in api.get("/api/notebooks")["notebooks"]]
    chats = api.get("/api/imports/chat-history")["sessions"]
    entries = api.get(ENTRIES)["items"]
    for entry in entries:
        # These depend on the order of saving, and on how often the entry was written.
        del entry["id"], entry["score_trend"]
        entry["practice"].pop("entry_id", None)
        entry["practice"].pop("version", None)
        entry["categories"] = sorted(category["name"] for category in entry["categories"])
    stored = {
        "notebooks": [sorted(each["records"], key=lambda record: record["title"]) for each in notebooks],
        "entries": sorted(entries, key=lambda entry: entry["question"]),
        "in the course": api.get(ENTRIES, course_id=course["id"])["total"],
        "categories": sorted((name, row["entry_count"]) for name, row in categories_in(api).items()),
        "chats": [api.get(f"/api/sessions/{row['id']}")["messages"] for row in chats],
        "conversations": len(api.get("/api/sessions")["sessions"]),
        "collections": len(api.get("/api/reading/workspaces")["workspaces"]),
    }
    return _RANDOM_OR_TIME.sub("?", json.dumps(stored, indent=1)).splitlines()
