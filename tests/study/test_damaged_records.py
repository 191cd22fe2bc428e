"""Whatever becomes of a stored study record, the subject still opens and can be saved to."""

import copy
import re

import pytest
from deeptutor_mcp.study.sync.notebook_format import METADATA_KEY

from tests.support.deeptutor import PRACTICE, unique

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


def fill(pupil, api):
    pupil.write("set_study_goal", **GOAL, course_id=api.new_course(), path_id=api.new_path()["path_id"])
    pupil.write("finish_session", **FINISH)
    pupil.write("log_benchmark", measures=[{"name": "Speed", "value": 3}])
    return api.get("/api/notebooks")["notebooks"][0]["id"]


def failures_of(pupil):
    calls = {
        "start_session": {},
        "get_progress": {},
        "create_study_plan": {"topic": "General", "days": 3},
        "review_card": {"card": "a", "result": "free", "confirm": True},
    }
    return [(tool, reply.content[0].text) for tool in calls if (reply := pupil.reply(tool, **calls[tool])).is_error]


def test_each_field_of_each_record(pupil):
    api, failures = pupil.api, []
    notebook_id = fill(pupil, api)
    for record in api.records(notebook_id):
        route, data = (
            f"/api/notebooks/{notebook_id}/records/{record['id']}",
            copy.deepcopy(record["metadata"][METADATA_KEY]),
        )
        for holder, key in list(places_in(data)):
            usual = holder[key]
            for holder[key] in extremes_like(usual):
                api.send("PUT", route, json={"metadata": {METADATA_KEY: data}})
                failures += [(data["kind"], key, holder[key], *each) for each in failures_of(pupil)]
            holder[key] = usual
        api.send("PUT", route, json={"metadata": record["metadata"]})
    assert "\n".join(map(str, failures)) == ""


def test_a_tally_at_the_ends_of_time(pupil):
    api = pupil.api
    fill(pupil, api)
    (card,) = (each for each in api.get("/api/question-notebook/entries")["items"] if each["question"] == "a")
    for day in ("0001-01-01", "9999-12-31"):
        version = api.get(f"/api/question-notebook/entries/{card['id']}")["practice"]["version"]
        answer = f"[study-1 day={day} promoted={day} free_days=99999 today=odd unsessioned=]"
        review = {"request_id": unique("a-request-id"), "rating": "good", "self_report": True}
        api.post(f"{PRACTICE}/questions/{card['id']}/review", version=version, answer=answer, **review)
        assert failures_of(pupil) == []
