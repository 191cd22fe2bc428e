import pytest


@pytest.fixture
def course_id(api, mcp):
    course_id = api.new_course()
    units = [{"title": "Limits", "topics": ["one-sided"]}, {"title": "Series", "covered": True}, {"title": "Extra"}]
    mcp.write("replace_course_syllabus", course_id=course_id, units=units)
    return course_id


def syllabus(api, course_id):
    return [(unit["title"], unit["topics"], unit["covered"]) for unit in api.course(course_id)["syllabus"]]


def test_a_new_syllabus_is_stored(api, course_id):
    assert syllabus(api, course_id) == [("Limits", ["one-sided"], False), ("Series", [], True), ("Extra", [], False)]


def test_units_that_stay_keep_their_id_topics_and_covered(mcp, api, course_id):
    limits, series, _ = api.course(course_id)["syllabus"]
    mcp.write("set_course_unit_covered", course_id=course_id, unit_id=limits["id"], covered=True)
    units = [
        {"id": series["id"], "title": "Renamed"},
        {"title": "New"},
        {"title": " limits ", "topics": None, "id": ""},
    ]
    mcp.write("replace_course_syllabus", course_id=course_id, units=units)
    assert syllabus(api, course_id) == [("Renamed", [], True), ("New", [], False), ("limits", ["one-sided"], True)]
    assert api.course(course_id)["syllabus"][2]["id"] == limits["id"]


def test_a_syllabus_can_be_sent_back_as_it_was_read(mcp, api, course_id):
    before = api.course(course_id)["syllabus"]
    for units in (before, mcp.call("get_course_state", course_id=course_id)["syllabus"]["units"]):
        assert "notice" not in mcp.write("replace_course_syllabus", course_id=course_id, units=units)
        assert api.course(course_id)["syllabus"] == before


def test_a_covered_value_that_was_not_stored_is_reported(mcp, api, course_id):
    saved = mcp.write("replace_course_syllabus", course_id=course_id, units=[{"title": "Series", "covered": False}])
    assert "set_course_unit_covered" in saved["notice"]
    assert syllabus(api, course_id) == [("Series", [], True)]


@pytest.mark.parametrize(
    "units",
    [[{"title": "x" * 161}], [{"title": " "}], [{"title": "A", "topics": ["t"] * 21}], [{"id": "a", "title": "A"}] * 2],
)
def test_what_deeptutor_would_cut_or_drop_is_refused(mcp, api, course_id, units):
    before = syllabus(api, course_id)
    error = mcp.error("replace_course_syllabus", course_id=course_id, units=units, confirm=True)
    assert error["code"] == "INVALID_ARGUMENT"
    assert syllabus(api, course_id) == before


def test_attach(mcp, api, course_id):
    attach = {"course_id": course_id, "kind": "notebook", "ref_id": api.new_notebook(), "confirm": True}
    mcp.call("attach_course_resource", label="Notes", **attach)
    mcp.call("attach_course_resource", **attach)
    assert mcp.error("attach_course_resource", label="Other", **attach)["code"] == "CONFLICT"
    assert mcp.error("attach_course_resource", **attach | {"ref_id": "missing"})["code"] == "NOT_FOUND"
    assert mcp.error("attach_course_resource", **attach | {"kind": "book"})["code"] == "NOT_FOUND"
    assert [(row["ref_id"], row["label"]) for row in api.course(course_id)["resources"]] == [
        (attach["ref_id"], "Notes")
    ]
