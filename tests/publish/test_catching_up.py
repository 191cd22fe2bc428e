"""Whatever reads DeepTutor's copy sees what was just saved, although no delivery is due yet."""

import pytest

from deeptutor_mcp.publish import publisher
from tests.support.client import over_http
from tests.support.entries import questions_in
from tests.support.service import wait_for
from tests.support.study import FINISH, MISTAKE, TALK, cards


@pytest.fixture(autouse=True)
def _no_delivery_falls_due(monkeypatch, _deliver_soon):
    monkeypatch.setattr(publisher, "QUIET_SECONDS", 600)
    monkeypatch.setattr(publisher, "LONGEST_GATHERING_SECONDS", 600)
    monkeypatch.setattr(publisher, "TICK_SECONDS", 600)


@pytest.fixture
def new_user(enrol, in_memory, owner):
    """Connects as a user whose memory is empty. Memory is closed to a client that is tied to a workspace."""
    enrol("pupil")
    signed_in = owner | {"DEEPTUTOR_USERNAME": enrol.username, "DEEPTUTOR_TOKEN": enrol.api.token}
    return lambda **variables: in_memory(**signed_in, **variables)


def test_deeptutors_tools(pupil):
    pupil.write("finish_session", **FINISH, subject="Latin", transcript=TALK)
    assert "Latin" in str(pupil.call("list_notebooks"))
    pupil.write("log_mistake", **MISTAKE)
    assert [row["question"] for row in pupil.call("list_question_entries")["items"]] == [MISTAKE["question"]]


def test_a_tool_in_another_process(pupil, serve, signed_in):
    with over_http(f"{serve(**signed_in).base_url}/mcp", pupil.key) as other:
        other.call("get_progress")
        pupil.write("log_cards", cards=cards("a"))
        assert other.call("list_question_entries")["total"] == 1


def test_search(pupil):
    pupil.write("log_cards", cards=cards("aardvark"))
    assert len(pupil.bare("search", query="aardvark")["results"]) == 1


@pytest.mark.uses_model
@pytest.mark.parametrize("after_the_session", [False, True], ids=["asked for", "after the session"])
@pytest.mark.slow
def test_a_memory_update(new_user, model, after_the_session):
    with new_user(DEEPTUTOR_MCP_MEMORY_AFTER_SESSION=after_the_session) as client:
        client.write("finish_session", report="R", debrief="Mixes up aardvarks")
        if not after_the_session:
            client.write("update_deeptutor_memory")
        wait_for(lambda: "Mixes up aardvarks" in str(model.prompts))


@pytest.mark.uses_model
@pytest.mark.slow
@pytest.mark.parametrize("helpers", [{"DEEPTUTOR_MCP_ALLOW_TURNS": True}], ids=["turns are on"])
def test_a_direct_turn(pupil, direct):
    talker = pupil.another("talker", allow_turns=True)
    talker.call("get_progress")
    talker.write("log_cards", cards=cards("a"))
    assert questions_in(direct) == []
    talker.call("send_message_to_deeptutor", capability="chat", direct_dt_conversation=True, message="Hi")
    assert questions_in(direct) == ["a"]
