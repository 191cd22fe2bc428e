import pytest

from tests.support.client import error_of
from tests.support.deeptutor import PATHS, points_of
from tests.support.pages import reassemble


@pytest.fixture
def path(api):
    """Three points, of which the learner has declared the second mastered."""
    created = api.new_path()
    route = f"{PATHS}/topics/{created['path_id']}"
    api.post(f"{route}/objectives/{points_of(created)[1]['id']}/override", mastered=True, note="From school")
    return api.get(route)


def stored(api, path):
    return api.get(f"{PATHS}/topics/{path['path_id']}")


def outline(path, points, **more):
    modules = [{"name": "Basics", "knowledge_points": points}]
    base = {"path_id": path["path_id"], "expected_revision": path["path_revision"], "confirm": True}
    return base | {"modules": modules} | more


def test_the_list_is_a_summary(mcp, path):
    listed = mcp.call("list_mastery_paths")
    assert listed["total"] == len(listed["topics"])
    assert {
        "path_id": path["path_id"],
        "name": path["name"],
        "counts": {"mastered": 1, "learning": 0, "new": 2, "total": 3},
        "due_reviews": 0,
        "next": {
            "action": "probe",
            "knowledge_point_id": points_of(path)[0]["id"],
            "knowledge_point_name": "Limits",
            "module_name": "Basics",
        },
        "path_revision": 2,
        "updated_at": path["updated_at"],
    } in listed["topics"]


def test_an_outline_sent_back_as_read_or_by_name_alone_loses_nothing(mcp, api, path):
    mcp.call("replace_mastery_outline", **outline(path, [], modules=path["map"]["modules"]))
    assert stored(api, path)["map"] == path["map"]
    by_name = [{"name": point["name"]} for point in points_of(path)]
    mcp.call("replace_mastery_outline", **outline(stored(api, path), by_name))
    assert stored(api, path)["map"] == path["map"]


@pytest.mark.parametrize(
    ("edit", "why"), [({"name": "Derivatives"}, "renamed"), ({"type": "design"}, "type changed"), (None, "dropped")]
)
def test_losing_history_needs_consent(mcp, api, path, edit, why):
    first, second, third = points_of(path)
    points = [first, second | edit, third] if edit else [first, third]
    error = mcp.error("replace_mastery_outline", **outline(path, points))
    assert error["code"] == "HISTORY_WOULD_BE_LOST"
    assert f"'导数' ({second['id']}, {why}): the learner's own mastery mark" in error["message"]
    assert "Limits" not in error["message"]
    assert stored(api, path) == path
    mcp.call("replace_mastery_outline", **outline(path, points, allow_history_loss=True))
    assert stored(api, path)["map"]["counts"]["mastered"] == 0


def test_linked_questions_count_as_history(mcp, api, path):
    first, second, third = points_of(path)
    api.new_question(mastery_path_id=path["path_id"], knowledge_point_id=third["id"])
    assert "links to questions (1)" in mcp.error("replace_mastery_outline", **outline(path, [first, second]))["message"]


def test_points_without_history_change_freely_and_prerequisites_follow(mcp, api, path):
    first, second, _ = points_of(path)
    points = [
        {"id": first["id"], "name": "Limits, revisited"},
        {"name": "导数"},
        {"id": "mine", "name": "Series"},
        {"name": "Taylor", "prerequisite_ids": ["mine"]},
    ]
    mcp.call("replace_mastery_outline", **outline(path, points))
    renamed, kept, series, taylor = points_of(stored(api, path))
    assert renamed["name"] == "Limits, revisited"
    assert renamed["type"] == "memory"
    assert kept["id"] == second["id"]
    assert kept["status"] == "mastered"
    assert kept["prerequisite_ids"] == [renamed["id"]]
    assert taylor["prerequisite_ids"] == [series["id"]]


def test_of_edits_to_one_revision_only_one_wins(mcp, api, path):
    edits = [outline(path, [*points_of(path), {"name": f"Added {number}"}]) for number in range(5)]
    replies = mcp.at_once([("replace_mastery_outline", edit) for edit in edits])
    assert [error_of(reply)["code"] for reply in replies if reply.is_error] == ["CONFLICT"] * 4
    assert stored(api, path)["path_revision"] == path["path_revision"] + 1


def test_a_large_reply_to_a_write_is_paged_without_writing_again(mcp, api):
    path = api.new_path()
    modules = [
        {"name": f"Module {m}", "knowledge_points": [{"name": f"Point {m}.{p}"} for p in range(7)]} for m in range(20)
    ]
    pages = mcp.pages("replace_mastery_outline", **outline(path, [], modules=modules))
    assert len(pages) > 1
    assert reassemble(pages) == stored(api, path)
    assert stored(api, path)["path_revision"] == 2


def test_review_settings(mcp, api, path):
    mcp.write("set_mastery_review_settings", path_id=path["path_id"], desired_retention="0.8")
    assert stored(api, path)["review_settings"]["desired_retention"] == 0.8
    error = mcp.error("set_mastery_review_settings", path_id=path["path_id"], desired_retention=90, confirm=True)
    assert error["field"] == "desired_retention"


def test_an_override_keeps_its_note_until_cleared(mcp, api, path):
    def override(**arguments):
        point = {"path_id": path["path_id"], "knowledge_point_id": points_of(path)[1]["id"]}
        saved = mcp.write("set_mastery_learner_override", **point, **arguments)
        now = points_of(stored(api, path))[1]
        return now["status"], now["override_note"], "notice" in saved

    assert override(mastered=True, note="") == ("mastered", "From school", False)
    assert override(mastered=True, clear=["note"]) == ("mastered", "", False)
    assert override(mastered=False, note="Forgot it") == ("new", "", True)


def test_a_note_that_deeptutor_would_drop_is_refused(mcp, path):
    point = {"path_id": path["path_id"], "knowledge_point_id": points_of(path)[0]["id"]}
    error = mcp.error("set_mastery_learner_override", **point, mastered=False, note="Struggling", confirm=True)
    assert error["field"] == "note"


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("set_mastery_learner_override", {"knowledge_point_id": "p", "mastered": True}),
        ("set_mastery_review_settings", {"desired_retention": 0.8}),
        ("replace_mastery_outline", outline({"path_id": "", "path_revision": 0}, [{"name": "Point"}])),
    ],
)
def test_a_write_to_an_unknown_path_does_not_create_it(mcp, api, tool, arguments):
    assert mcp.error(tool, **arguments | {"path_id": "typo", "confirm": True})["code"] == "NOT_FOUND"
    assert api.status_of(f"{PATHS}/progress/typo") == 404
