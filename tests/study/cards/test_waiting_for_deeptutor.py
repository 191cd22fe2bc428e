"""How often a call waits for a look at what was done in DeepTutor's app."""

import pytest

from deeptutor_mcp.publish.publisher import Publisher


@pytest.fixture
def looks(monkeypatch):
    """Gets an entry for each look that a call asks for."""
    asked = []
    real_look = Publisher.look

    async def look(publisher, seconds):
        asked.append(seconds)
        await real_look(publisher, seconds)

    monkeypatch.setattr(Publisher, "look", look)
    return asked


@pytest.mark.parametrize("name", ["uno", "1945"])
def test_a_card_of_ours_is_reviewed_without_a_look(learner, looks, name):
    learner.write("log_cards", cards=[{"front": name, "back": "its meaning"}])
    learner.write("review_card", card=name, result="free")
    assert looks == []


def test_a_finish_finds_a_question_that_was_just_added_in_deeptutor(pupil):
    pupil.write("log_cards", cards=[{"front": "uno", "back": "one"}])
    results = [{"card": str(pupil.api.new_question()["id"]), "result": "free"}]
    receipt = pupil.write("finish_session", report="R", debrief="D", card_results=results)
    assert receipt["card_results"][0]["counted"]


@pytest.mark.parametrize(("tool", "count"), [("practice_queue", 1), ("practice_summary", 1), ("practice_analytics", 0)])
def test_a_practice_tool_looks_only_for_figures_that_need_it(pupil, looks, tool, count):
    pupil.write("log_cards", cards=[{"front": "uno", "back": "one"}])
    pupil.call(tool)
    assert len(looks) == count
