"""A learner with an empty DeepTutor begins from the chat."""

import pytest

from tests.support.deeptutor import PATHS, points_of, unique

POINTS = [{"name": "Tones", "type": "memory", "client_ref": "t"}, {"name": "问候", "prerequisite_refs": ["t"]}]
PATH = {
    "name": "Cantonese",
    "goal": "Chat",
    "modules": [{"name": "Start", "knowledge_points": POINTS}],
    "confirm": True,
}


def test_a_course_a_path_and_a_reading(pupil):
    course_id = pupil.write("create_course", name="Cantonese", instructions="Be brief")["course"]["id"]
    notebook_id = pupil.write("create_notebook", name="Phrases")["notebook"]["id"]
    for _ in range(2):
        pupil.call("create_mastery_path", **PATH, course_id=course_id, notebook_id=notebook_id)
    reading = pupil.write("add_reading_material", title="问候", text="# 早晨\n\nGood morning.")
    assert pupil.error("create_course", name="cantonese", confirm=True)["code"] == "CONFLICT"
    (path,) = pupil.api.get(f"{PATHS}/topics")["topics"]
    tones, greetings = points_of(path)
    assert tones["type"] == "memory"
    assert greetings["prerequisite_ids"] == [tones["id"]]
    assert [(source["kind"], source["source_id"]) for source in path["sources"]] == [("notebook", notebook_id)]
    course = pupil.api.course(course_id)
    assert course["instructions"] == "Be brief"
    assert [row["ref_id"] for row in course["resources"]] == [path["path_id"]]
    assert (
        pupil.api.get(f"/api/reading/materials/{reading['material_id']}/units/1")["text"] == "# 早晨\n\nGood morning."
    )


@pytest.mark.parametrize(
    "flaw",
    [
        {"course_id": "missing"},
        {"notebook_id": "missing"},
        {"modules": [{"name": "M", "knowledge_points": [{"name": "熵"}]}]},
        {"modules": [{"name": "M", "knowledge_points": POINTS[1:]}]},
    ],
)
def test_a_refused_path_leaves_nothing_behind(mcp, api, flaw):
    before = api.get(f"{PATHS}/progress")
    assert mcp.error("create_mastery_path", **PATH | flaw)["code"] in ("NOT_FOUND", "INVALID_ARGUMENT")
    assert api.get(f"{PATHS}/progress") == before


@pytest.mark.parametrize(
    ("title", "kept"), [("TCP/IP v1.2", "TCP／IP v1.2"), ('../"a"\n\x00b.pdf', "／”a” b.pdf"), ("😀" * 60, "😀" * 60)]
)
def test_a_readings_title_stays_text(mcp, api, title, kept):
    text = unique("Text")
    saved = mcp.write("add_reading_material", title=title, text=text, format="text")
    assert api.get(f"/api/reading/materials/{saved['material_id']}")["title"] == kept
    again = mcp.write("add_reading_material", title="Another", text=text, format="text")
    assert again["material_id"] == saved["material_id"]
    assert "earlier title" in again["notice"]
