"""What the reports say while DeepTutor hangs."""

import threading

import pytest

from deeptutor_mcp.auth.administration import Administration
from deeptutor_mcp.study.service import call
from tests.support.client import over_http
from tests.support.ledger import begin_an_empty_ledger
from tests.support.relay import relay_to
from tests.support.study import FINISH, MISTAKE, cards

COURSES = "courses, mastery paths, readiness and pace"


@pytest.fixture
def learner(serve, make_settings, state, monkeypatch):
    """Has finished one session, whose result on a point still waits for DeepTutor."""
    for name in ("READ_SECONDS", "READ_AGAIN_SECONDS", "LOOK_SECONDS"):
        monkeypatch.setattr(call, name, 0.1)
    begin_an_empty_ledger(state)
    has_ended = threading.Event()
    with relay_to() as relay:
        relay.behave = lambda exchange: (has_ended.wait(), exchange.hang_up())
        http = serve(DEEPTUTOR_BASE_URL=relay.url)
        with over_http(f"{http.base_url}/mcp", Administration(make_settings()).rotate()) as client:
            results = [{"point": "Limits", "result": "free"}]
            client.write("finish_session", **FINISH, new_cards=cards("a"), mistakes=[MISTAKE], point_results=results)
            yield client
        has_ended.set()
        serve.stop()


def test_the_briefing_has_the_ledgers_part_and_names_what_it_lacks(learner):
    briefing = learner.call("start_session")
    assert set(briefing["missing"]) == {COURSES, "DeepTutor's memory of the learner"}
    assert "DeepTutor does not answer." in briefing["notice"]
    assert briefing["recent_debriefs"][0]["debrief"] == FINISH["debrief"]
    assert briefing["due"]["new_cards"] == 1


def test_progress_has_the_ledgers_part_and_names_what_it_lacks(learner):
    progress = learner.call("get_progress")
    assert progress["missing"] == [COURSES]
    assert progress["cards"]["total"] == 1
    assert learner.call("show_progress")["missing"] == [COURSES]


@pytest.mark.parametrize(
    ("tool", "rows"), [("get_study_history", "sessions"), ("list_misconceptions", "misconceptions")]
)
def test_history_lacks_nothing(learner, tool, rows):
    reply = learner.call(tool)
    assert len(reply[rows]) == 1
    assert "missing" not in reply
