from datetime import date, timedelta

import pytest

from tests.support.deeptutor import PATHS, points_of

POINTS = [
    {"name": "Variables", "client_ref": "variables"},
    {"name": "Templates in C++"},
    {"name": "Pointers", "client_ref": "pointers", "prerequisite_refs": ["variables"]},
    {"name": "导数", "prerequisite_refs": ["pointers"]},
]


@pytest.fixture
def pupil(pupil):
    """Has one path, with a mistake on its last point."""
    pupil.path = pupil.write(
        "create_mastery_path", name="Code", goal="G", modules=[{"name": "All", "knowledge_points": POINTS}]
    )
    pupil.today = date.fromisoformat(pupil.call("start_session")["today"])
    pupil.write(
        "set_study_goal",
        subject="Programming",
        path_id=pupil.path["path_id"],
        deadline=str(pupil.today + timedelta(days=4)),
    )
    pupil.mistake = pupil.write(
        "log_mistake", question="Q?", learner_answer="Wrong", correct_answer="Right", knowledge_point_id="导数"
    )
    return pupil


def tasks_in(plan):
    return [[(task["action"], task.get("name"), task["minutes"]) for task in day["tasks"]] for day in plan["days"]]


def test_explaining_brings_points_passages_notes_and_mistakes(pupil):
    pupil.api.new_reading("导数是函数的变化率。")
    pupil.api.new_record(pupil.api.new_notebook(), output="我对导数的理解")
    for topic in ("导数", points_of(pupil.path)[3]["id"]):
        found = pupil.call("explain_topic", topic=topic)
        (point,), (passage,), (note,), (mistake,) = (
            found[part] for part in ("knowledge_points", "passages", "notes", "mistakes")
        )
        assert found["topic"] == "导数"
        assert point["status"] == "new"
        assert point["prerequisites"][0]["name"] == "Pointers"
        assert "变化率" in pupil.bare("fetch", id=passage["id"])["text"]
        assert "我对导数的理解" in note["text"]
        assert mistake["entry_id"] == pupil.mistake["entry_id"]
        assert mistake["user_answer"] == "Wrong"
    assert [point["name"] for point in pupil.call("explain_topic", topic="c++")["knowledge_points"]] == [
        "Templates in C++"
    ]
    assert pupil.call("explain_topic", topic="C")["knowledge_points"] == []


def test_retrieval_does_not_make_up_material_for_an_unknown_topic(mcp, science):
    assert "Chlorophyll absorbs" in mcp.call("explain_topic", topic="chlorophyll")["passages"][0]["text"]
    found = mcp.call("explain_topic", topic="Medieval falconry")
    assert "No passage has the topic's words" in found["notice"]
    assert found["passages"] == []
    assert found["nearest_by_meaning"]


def test_a_plan_from_the_learners_own_data(pupil):
    pupil.api.post(
        f"{PATHS}/topics/{pupil.path['path_id']}/objectives/{points_of(pupil.path)[0]['id']}/override", mastered=True
    )
    plan = pupil.call("create_study_plan", topic="programming", days=90)
    assert "60 was used" in plan["notice"]
    assert "ends on the goal's deadline" in plan["notice"]
    assert [day["date"] for day in plan["days"]] == [str(pupil.today + timedelta(days=n)) for n in range(5)]
    assert tasks_in(plan)[:3] == [
        [("check", "Variables", 10), ("learn", "Pointers", 20)],
        [("review_question", None, 1), ("repair", "导数", 20), ("learn", "Templates in C++", 9)],
        [("mock_exam", None, 20), ("learn", "Templates in C++", 6), ("mixed_check", None, 4)],
    ]
    short = pupil.call("create_study_plan", topic="导数", days=0)
    assert [task["name"] for task in short["does_not_fit"]] == ["导数"]
    assert "prerequisite" in short["days"][0]["tasks"][0]["why"]


def test_a_checklist_is_weakest_first(pupil):
    card = pupil.write("log_cards", cards=[{"front": "nullptr", "back": "No object"}])["added"][0]
    pupil.write("review_card", card="nullptr", result="missed")
    first, second, *rest = pupil.call("generate_revision_checklist", topic="Code", items=99)["items"]
    assert first["name"] == "导数"
    assert first["entry_ids"] == [pupil.mistake["entry_id"]]
    assert second["entry_id"] == card["id"]
    assert len(rest) == 3
    assert second["evidence"][0].startswith("Missed in 1 of 1")
    assert len(pupil.call("generate_revision_checklist", topic="Code", items=0)["items"]) == 1


def test_topics_that_cannot_be_used(pupil):
    other = pupil.write(
        "create_mastery_path", name="Maths", goal="G", modules=[{"name": "M", "knowledge_points": [{"name": "导数"}]}]
    )
    for tool, more in (("explain_topic", {}), ("create_study_plan", {"days": 3}), ("generate_revision_checklist", {})):
        blank, ambiguous, long = (pupil.error(tool, topic=topic, **more) for topic in (" ", "导数", "x" * 161))
        assert blank["code"] == "EMPTY_TOPIC"
        assert blank["field"] == "topic"
        assert ambiguous["code"] == "AMBIGUOUS_TOPIC"
        assert long["code"] == "INVALID_ARGUMENT"
        assert all(point["id"] in ambiguous["message"] for point in (points_of(other)[0], points_of(pupil.path)[3]))
    assert pupil.error("create_study_plan", topic="Falconry", days=3)["code"] == "NOT_FOUND"
    narrow = pupil.another("narrow", tools=("planning",))
    assert narrow.call("explain_topic", topic="Pointers")["knowledge_points"] == []
    assert narrow.error("generate_revision_checklist", topic="Code")["code"] == "FORBIDDEN"


def test_a_topic_is_found_in_other_words_but_not_by_a_fragment(pupil):
    pupil.write("log_mistake", question="Give the preterite tense of ir", learner_answer="iba", correct_answer="fue")
    assert len(pupil.call("explain_topic", topic="the preterite tenses?")["mistakes"]) == 1
    for topic, matched in (("pointer", ["Pointers"]), ("Pointers in Code", ["Pointers"]), ("Point", [])):
        assert [each["name"] for each in pupil.call("explain_topic", topic=topic)["matched"]] == matched
    assert pupil.error("explain_topic", topic="\u200b")["code"] == "EMPTY_TOPIC"


def test_new_cards_are_planned_and_our_records_are_not_the_learners_notes(pupil):
    pupil.write("log_cards", subject="Spanish", cards=[{"front": str(n), "back": "b"} for n in range(10)])
    plan = pupil.call("create_study_plan", topic="Spanish", days=2)
    assert tasks_in(plan) == [[("learn_card", None, 4)]] * 2
    assert "does not reach 2 new cards. Both minutes_per_day and new_cards_per_day limit" in plan["notice"]
    (item,) = pupil.call("generate_revision_checklist", topic="Spanish")["items"]
    assert item["evidence"] == ["10 cards not begun yet."]
    assert pupil.call("explain_topic", topic="Spanish")["notes"] == []


def test_the_nearest_deadline_counts_through_a_course_too(pupil):
    course, path = pupil.api.new_course(), pupil.path["path_id"]
    pupil.api.post(f"/api/courses/{course}/resources", kind="mastery_path", ref_id=path)
    soon = str(pupil.today + timedelta(days=1))
    pupil.write("set_study_goal", subject="Exam", course_id=course, deadline=soon)
    pupil.write("set_study_goal", subject="Hobby", path_id=path)
    for topic in ("Exam", "Code"):
        plan = pupil.call("create_study_plan", topic=topic, days=10)
        assert plan["deadline"] == soon
        assert len(plan["days"]) == 2
        assert plan["does_not_fit"][0]["name"] == "Variables"
