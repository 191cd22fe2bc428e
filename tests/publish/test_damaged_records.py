"""Whatever becomes of DeepTutor's copy, a ledger that is rebuilt from it opens and can be saved to."""

import copy
import json
import re
from itertools import zip_longest

import pytest

from deeptutor_mcp.publish.notebook_format import METADATA_KEY
from tests.support.deeptutor import ENTRIES
from tests.support.entries import entry_of, notebook_of
from tests.support.ledger import delivered, lose_the_ledger

pytestmark = pytest.mark.exhaustive

FINISH = {
    "report": "R",
    "debrief": "D",
    "next_priorities": ["Next"],
    "minutes_observed": 5,
    "new_cards": [{"front": front, "back": "back"} for front in "abcde"],
    "card_results": [{"card": "a", "result": "free"}],
    "mistakes": [{"question": "Q", "learner_answer": "A", "correct_answer": "B", "misconception": "Label"}],
}
GOAL = {
    "goal": "G",
    "deadline": "2040-01-01",
    "phases": [{"name": "P", "until": "2039-01-01"}],
    "milestones": [{"name": "M", "date": "2039-06-01"}],
    "benchmark_weekday": "monday",
    "focus_size": 3,
    "rotation_sessions": 2,
}


def extremes_like(value):
    """Of the same type, since a record with a wrong type is simply passed over."""
    if isinstance(value, str):
        return ["0001-01-01", "9999-12-31"] if re.fullmatch(r"\d{4}-..-..", value) else ["../x"]
    return [-1, 10**30] if type(value) in (int, float) else [None]


def places_in(value):
    if isinstance(value, dict | list):
        for key in list(value) if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places_in(value[key])


def damaged_forms_of(data):
    """Copies of the data, each with one field at an extreme."""
    data = copy.deepcopy(data)
    for holder, key in list(places_in(data)):
        usual = holder[key]
        for extreme in extremes_like(usual):
            holder[key] = extreme
            yield copy.deepcopy(data)
        holder[key] = usual


@pytest.fixture
def failures_after_a_rebuild(pupil, state, caplog):
    """Fills the pupil's record, and returns a function that loses the ledger and lists what then goes wrong."""
    api = pupil.api
    pupil.write("set_study_goal", **GOAL, course_id=api.new_course(), path_id=api.new_path()["path_id"])
    pupil.write("finish_session", **FINISH)
    pupil.write("log_benchmark", measures=[{"name": "Speed", "value": 3}])
    calls = {
        "start_session": {},
        "get_progress": {},
        "create_study_plan": {"topic": "General", "days": 3},
        "review_card": {"card": "a", "result": "free", "confirm": True},
    }

    def rebuild():
        caplog.clear()
        lose_the_ledger(state)
        replies = {tool: pupil.reply(tool, **arguments) for tool, arguments in calls.items()}
        errors = [f"{tool}: {reply.content[0].text}" for tool, reply in replies.items() if reply.is_error]
        errors += [
            f"{record.getMessage()} {record.exc_text}"[-700:]
            for record in caplog.records
            if record.levelname == "ERROR"
        ]
        if not errors:
            delivered(state)
        return errors

    return rebuild


def test_each_field_of_each_record(pupil, failures_after_a_rebuild):
    notebook = notebook_of(pupil.api)
    records = notebook["records"]
    failures = []
    # Records are read one by one, so each rebuild can have one field of every record damaged.
    for forms in zip_longest(*(damaged_forms_of(record["metadata"][METADATA_KEY]) for record in records)):
        for record, data in zip(records, forms, strict=True):
            metadata = {METADATA_KEY: data} if data else record["metadata"]
            pupil.api.send(
                "PUT", f"/api/notebooks/{notebook['id']}/records/{record['id']}", json={"metadata": metadata}
            )
        failures += failures_after_a_rebuild()
    assert "\n".join(failures) == ""


def test_each_hidden_field_of_an_entry(pupil, failures_after_a_rebuild):
    entries = [entry_of(pupil.api, front) for front in ("a", "Q")]
    hidden = [json.loads(entry["section_id"].removeprefix("study-3:")) for entry in entries]
    failures = []
    for forms in zip_longest(*map(damaged_forms_of, hidden)):
        for entry, data in zip(entries, forms, strict=True):
            section_id = f"study-3:{json.dumps(data)}" if data else entry["section_id"]
            pupil.api.post(f"{ENTRIES}/upsert", **entry | {"section_id": section_id, "user_answer_images": None})
        failures += failures_after_a_rebuild()
    assert "\n".join(failures) == ""
