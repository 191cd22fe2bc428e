"""A finish that is cut off after each request in turn ends, with no second call, exactly as one that was not."""

import json
import re
from contextlib import contextmanager
from datetime import UTC, datetime

import pytest

from deeptutor_mcp.caller import Caller
from deeptutor_mcp.errors import Code
from deeptutor_mcp.server import create_runner, create_server
from deeptutor_mcp.upstream.http import Connection, UnansweredError
from tests.support.client import connected
from tests.support.deeptutor import ENTRIES
from tests.support.ledger import delivered

pytestmark = pytest.mark.exhaustive

WHOLE = {
    "report": "Report",
    "debrief": "Debrief",
    "subject": "Calculus",
    "next_priorities": ["Next"],
    "transcript": [{"role": "user", "content": "Hello"}],
    "mistakes": [{"question": "Q", "learner_answer": "A", "correct_answer": "B", "misconception": "Label"}],
    "new_cards": [{"front": front, "back": "back"} for front in "ab"],
    "card_results": [
        {"card": card, "result": result} for card, result in (("a", "missed"), ("a", "free"), ("b", "with_help"))
    ],
    "confirm": True,
}


class Line:
    """The line to DeepTutor. The chosen request arrives, but its answer is lost."""

    def __init__(self, monkeypatch):
        self.methods, self.cut_at, self.stays_down = [], None, False
        exchange = Connection.exchange

        async def through(connection, method, *rest, **content):
            number = len(self.methods)
            self.methods.append(method)
            is_cut = self.cut_at is not None and number >= self.cut_at
            if not (is_cut and number > self.cut_at and self.stays_down):
                reply = await exchange(connection, method, *rest, **content)
                if not is_cut or number > self.cut_at:
                    return reply
            raise UnansweredError(Code.DEEPTUTOR_TIMEOUT, "Cut.", "")

        monkeypatch.setattr(Connection, "exchange", through)


def midday_zone():
    """Records carry their date, so they are compared in a zone where no midnight is near."""
    return f"Etc/GMT{datetime.now(UTC).hour - 12:+d}"


def everything_in(api, workspace):
    def get(route, **query):
        return api.get(route, workspace, **query)

    (course,) = get("/api/courses")["courses"]
    notebooks = [get(f"/api/notebooks/{row['id']}") for row in get("/api/notebooks")["notebooks"]]
    entries, categories = get(ENTRIES)["items"], get("/api/question-notebook/categories")
    # A part that is saved later gets later row numbers, so rows are compared by name.
    entry_names = {entry["id"]: entry["question"] for entry in entries}
    category_names = {category["id"]: category["name"] for category in categories}
    for row in [*entries, *categories, *(category for entry in entries for category in entry["categories"])]:
        del row["id"]
    for entry in entries:
        entry["practice"].pop("entry_id", None)
        # How often it was written depends on which replies were lost.
        entry["section_id"] = re.sub(
            r'"version":\d+,"author":"\w+"|"(stability|difficulty)":[\d.]+', "", entry["section_id"]
        )
        entry["section_id"] = re.sub(r"s-\w{10}-\d+-\w+", "", entry["section_id"])
        del entry["score_trend"]
    for record in (record for notebook in notebooks for record in notebook["records"]):
        if (data := record["metadata"]["deeptutor_mcp"])["kind"] == "bookkeeping":
            data["categories"] = {role: category_names[each] for role, each in data["categories"].items()}
            data["focus"]["places"] = [each | {"card": entry_names[each["card"]]} for each in data["focus"]["places"]]
    stored = {
        "notebooks": [sorted(each["records"], key=lambda record: record["title"]) for each in notebooks],
        "entries": sorted(entries, key=lambda entry: entry["question"]),
        "in the course": get(ENTRIES, course_id=course["id"])["total"],
        "categories": categories,
        "chats": [
            get(f"/api/sessions/{row['id']}")["messages"] for row in get("/api/imports/chat-history")["sessions"]
        ],
        "conversations": len(get("/api/sessions")["sessions"]),
        "collections": len(get("/api/reading/workspaces")["workspaces"]),
    }
    random_or_time = r'"[0-9a-f]{8}"|"[0-9a-f]{12}"|course_\w+|unified_\w+|'
    random_or_time += r'study-[0-9a-f]{20}|(card|mistake|study|s)-[0-9a-f]{10}-[\w-]+|"[0-9a-f]{10}"|\d{10}(\.\d+)?'
    return re.sub(random_or_time, "?", json.dumps(stored, indent=1)).splitlines()


@pytest.mark.parametrize("stays_down", [True, False], ids=["a crash", "one lost answer"])
def test_a_cut_off_finish(make_settings, signed_in, api, new_workspace, monkeypatch, stays_down):
    monkeypatch.setattr("deeptutor_mcp.study.sync.courier.FIRST_RETRY_SECONDS", 0.05)
    line, settings, midday = Line(monkeypatch), make_settings(**signed_in), midday_zone()

    @contextmanager
    def new_process(workspace):
        caller = Caller("pupil", midday, workspace=workspace)
        with connected(create_server(create_runner(settings), lambda _: caller)) as client:
            yield client

    def outcome(cut_at):
        workspace = new_workspace()
        course_id = api.post("/api/courses", workspace, name="Course")["course"]["id"]
        with new_process(workspace) as client:
            client.write("set_study_goal", subject="Calculus", course_id=course_id)
            line.methods, line.cut_at, line.stays_down = [], cut_at, stays_down
            client.call("finish_session", **WHOLE)
            methods = list(line.methods)
            if not stays_down:
                delivered(settings.state_dir)
        line.cut_at = None
        with new_process(workspace):
            delivered(settings.state_dir)
        return methods, everything_in(api, workspace)

    methods, uncut = outcome(None)
    assert len(methods) - methods.count("GET") > 20
    for cut_at, method in enumerate(methods):
        # A read changes nothing, so of several in a row only the first is cut, and only for a crash.
        if method != "GET" or (stays_down and methods[cut_at - 1 : cut_at] != ["GET"]):
            assert outcome(cut_at)[1] == uncut, f"cut after request {cut_at}"
