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


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("review_card", {"card": "12345", "result": "free"}),
        ("edit_card", {"card": "id:12345", "delete": True}),
        ("finish_session", {"report": "R", "debrief": "D", "card_results": [{"card": "12345", "result": "free"}]}),
    ],
)
def test_an_unknown_number_is_refused_without_a_look(learner, looks, tool, arguments):
    error = learner.error(tool, confirm=True, **arguments)
    assert "just added in DeepTutor, try again in a minute" in str(error)
    assert looks == []


@pytest.mark.parametrize(("tool", "count"), [("practice_queue", 1), ("practice_summary", 1), ("practice_analytics", 0)])
def test_a_practice_tool_looks_only_for_figures_that_need_it(pupil, looks, tool, count):
    pupil.write("log_cards", cards=[{"front": "uno", "back": "one"}])
    pupil.call(tool)
    assert len(looks) == count
