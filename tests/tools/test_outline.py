import pytest

from deeptutor_mcp.tools.support.outline import history_of

POINT = {"id": "p1", "name": "Cells", "type": "concept", "prerequisite_ids": [], "topic_source_ids": ["s1"]}
PROGRESS = {"version": 3, "modules": [{"id": "m", "name": "M", "knowledge_points": [POINT]}]}


@pytest.mark.parametrize(
    ("history", "named"),
    [
        ({"knowledge_types": {"p1": "concept"}, "quiz_attempts": [{"knowledge_point_id": "p10"}]}, []),
        ({"quiz_attempts": [{"knowledge_point_id": "p1"}]}, ["quiz attempts"]),
        ({"mastery_levels": {"p1": 0.4}, "qualitative_mastery": {"p1": False}}, ["assessed mastery"]),
        ({"pending_question": {"questions": [{"knowledge_point_id": "p1"}]}}, ["pending question"]),
        ({"added_later": {"p1": {}}}, ["added later"]),
    ],
)
def test_history_is_found_wherever_deeptutor_keeps_it(history, named):
    assert history_of("p1", PROGRESS | history) == named


def test_a_requirement_that_no_outline_can_carry_counts_as_a_loss(mocked, upstream):
    module = {"id": "m", "name": "M", "knowledge_points": [POINT | {"required_visual_tasks": ["comparison"]}]}
    upstream.get("/api/mastery-paths/progress/p").respond(json=PROGRESS | {"modules": [module]})
    error = mocked.error("replace_mastery_outline", path_id="p", expected_revision=3, modules=[module], confirm=True)
    assert "required visual tasks" in error["message"]
