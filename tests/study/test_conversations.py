"""Whole conversations with a `study` key, in which no call fails."""

from datetime import datetime

import pytest

from deeptutor_mcp.catalog.cleaning import compact
from tests.support.client import over_http
from tests.support.clock import machine_zone
from tests.support.deeptutor import points_of
from tests.support.ledger import delivered
from tests.support.study import DAY, FINISH, MISTAKE, cards, fronts

TUESDAY = datetime(2031, 3, 4, 12, tzinfo=machine_zone())


@pytest.fixture
def chat(pupil, clock):
    return pupil.another("chat", tools=["study"])


def results(names, result):
    return [{"card": name, "result": result} for name in names]


@pytest.mark.slow
def test_the_first_chat_of_someone_who_has_used_deeptutor(serve, owner, enrol, clock, manage, state):
    key = enrol("pupil", "standard", "--tools", "study,history")
    api = enrol.api
    url = f"{serve(**owner).base_url}/mcp"
    course = api.post("/api/courses", name="微积分 I")["course"]["id"]
    path = api.new_path()
    api.post(f"/api/courses/{course}/resources", kind="mastery_path", ref_id=path["path_id"], label="Path")
    # An imported chat would not count for the course.
    collection = api.post("/api/reading/workspaces", title="Notes")["workspace"]["workspace_id"]
    session = api.post(f"/api/reading/workspaces/{collection}/sessions", title="Quiz me")["session"]["session_id"]
    api.send("PATCH", f"/api/sessions/{session}/organization", json={"course_id": course})
    wrong = {"user_answer": "A", "result": "incorrect"}
    in_course = api.new_question(**wrong, question="lim sin(x)/x?", session_id=session)
    link = {"mastery_path_id": path["path_id"], "knowledge_point_id": points_of(path)[1]["id"]}
    on_path = api.new_question(**wrong, **link, question="(x²)′?")
    api.new_question(**wrong, question="Of another course")
    api.send("PUT", "/api/memory/doc/L3/preferences", json={"content": "# Preferences\n\n- 先举例子，再讲定义\n"})
    clock.advance(DAY - 600)
    api.post("/api/auth/login", username=enrol.username, password=" pass wörd 1 ")
    api.http.headers["Authorization"] = f"Bearer {api.http.cookies['dt_token']}"
    clock.advance(1200)
    with over_http(url, key) as chat:
        offered = chat.call("start_session")
        assert [each["name"] for each in offered["courses"] + offered["paths"]] == ["微积分 I", path["name"]]
        briefing = chat.call("start_session", subject="微积分 i")
        known = briefing["in_deeptutor"]
        assert known["course"]["course_id"] == course
        assert briefing["next_point"]["knowledge_point_name"] == "Limits"
        for part in ("open_mistakes", "due_questions"):
            assert {each["id"] for each in known[part]} == {str(in_course["id"]), str(on_path["id"])}
        assert briefing["memory"] == {"preferences": "先举例子，再讲定义"}
        assert chat.write("review_card", card=known["due_questions"][0]["id"], result="free")["counted"]
        chat.write("finish_session", **FINISH, mistakes=[MISTAKE | {"knowledge_point_id": "导数"}])
    delivered(state)
    assert api.get("/api/question-notebook/entries", course_id=course, **link)["total"] == 1
    with over_http(url, manage("add", "narrow", "--account", "pupil", "--tools", "study")) as narrow:
        assert "memory" not in narrow.call("start_session")


@pytest.mark.slow
def test_a_return_after_a_week(chat, clock):
    clock.set(TUESDAY)
    known = [f"word {n}" for n in range(39)]
    waiting = [f"later {n}" for n in range(11)]
    talk = [{"role": "user", "content": "¿Qué es $x^2$?"}]
    whole = {"new_cards": cards(*known, *waiting), "card_results": results(known, "free"), "transcript": talk}
    chat.write("finish_session", **FINISH, subject="Linear algebra", mistakes=[MISTAKE], **whole)
    chat.write("log_benchmark", measures=[{"name": "Mock", "value": 14, "unit": "of 20"}])
    clock.advance(DAY)
    chat.write("finish_session", report="R", debrief="D", subject="French", mistakes=[MISTAKE])
    clock.advance(7 * DAY)

    assert chat.call("start_session", subject="linalg")["did_you_mean"] == ["Linear algebra"]
    briefing = chat.call("start_session", subject="Linear algebra")
    assert briefing["due"] == {"reviews": 39, "mistakes": 1, "new_cards": 11, "deeptutor_questions": 0}
    assert briefing["due_in_other_subjects"] == [{"subject": "French", "reviews": 0, "mistakes": 1, "new_cards": 0}]
    assert len(briefing["plan"]["review"]) == 6
    assert briefing["plan"]["new"] == []
    assert briefing["latest_benchmark"]["measures"] == [{"name": "Mock", "value": 14, "unit": "of 20"}]
    (tuesday,) = chat.call("get_study_history", since="2031-03-04", until="2031-03-04")["sessions"]
    assert tuesday["weekday"] == "Tuesday"
    assert tuesday["debrief"] == FINISH["debrief"]
    assert [len(tuesday[part]) for part in ("mistakes", "new_cards", "card_results")] == [1, 50, 39]
    assert chat.call("get_study_history", session_id=tuesday["session_id"])["transcript"] == talk
    everything = chat.call("get_study_history", session_id=briefing["session_id"])["sessions"]
    assert [each["subject"] for each in everything] == ["French", "Linear algebra"]


@pytest.mark.slow
def test_a_morning_quiz_across_subjects(chat, clock):
    clock.set(TUESDAY)
    for subject, names in {"Spanish": ["uno", "dos", "tres"], "化学": ["水"]}.items():
        whole = {"new_cards": cards(*names), "card_results": results(names, "free"), "mistakes": [MISTAKE]}
        chat.write("finish_session", **FINISH, subject=subject, **whole)
    chat.api.new_question(user_answer="A", result="incorrect")
    clock.advance(4 * DAY)
    # The service looks at DeepTutor on a timer that the test's clock does not move, and before each report.
    chat.call("get_progress")

    due = chat.call("get_due_cards", all_subjects=True)
    assert [(each["subject"], each["reviews"], each["mistakes"]) for each in due["subjects"]] == [
        ("Spanish", 3, 1),
        ("化学", 1, 1),
    ]
    assert fronts(due["cards"]) == ["uno", "水", "dos", "tres"]
    assert due["questions"][0]["options"] == {"A": "3", "B": "4"}
    assert len(compact(due)) < 1000
    for each in (*due["cards"], *due["mistakes"], *due["questions"]):
        receipt = chat.write("review_card", card=each["id"], result="free")
        assert receipt["counted"] is True
        assert receipt["subject"] == each.get("subject", receipt["subject"])
    after = chat.call("get_due_cards", all_subjects=True)
    assert after["cards"] == []
    assert after["mistakes"] == []
    assert after["questions_due"] == 0
    (spanish,) = chat.call("get_study_history", subject="Spanish", since="2031-03-08")["sessions"]
    assert spanish["debrief"] is None
    assert len(spanish["card_results"]) == 4
