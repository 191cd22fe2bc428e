"""Two installations, each with a state folder of its own, write to one DeepTutor."""

import pytest

from deeptutor_mcp.auth.administration import Administration
from tests.support.client import over_http
from tests.support.entries import entry_of, notebook_of, practice_state_of, questions_in
from tests.support.ledger import undelivered
from tests.support.service import wait_for
from tests.support.study import FINISH, TALK, cards, fronts


@pytest.fixture
def second(pupil, serve, signed_in, tmp_path, make_settings):
    """The pupil at another installation. It begins after the first has saved a session with the cards a and b."""
    pupil.write("finish_session", **FINISH, session_id="first", new_cards=cards("a", "b"), transcript=TALK)
    assert questions_in(pupil.api) == ["a", "b"]
    elsewhere = {"DEEPTUTOR_MCP_STATE_DIR": tmp_path / "elsewhere"}
    key = Administration(make_settings(**elsewhere)).add("second", workspace=pupil.api.workspace)
    with over_http(f"{serve(**signed_in, **elsewhere).base_url}/mcp", key) as client:
        client.state = tmp_path / "elsewhere"
        yield client


def settle(pupil, second, state):
    """Let each installation deliver, and see what the other has done."""
    for _ in range(2):
        for client, folder in ((second, second.state), (pupil, state)):
            client.call("get_progress")
            wait_for(lambda folder=folder: "waiting" not in undelivered(folder))


def cards_of(client):
    return sorted(fronts(client.call("list_cards")["cards"]))


def test_each_keeps_its_own_cards_and_both_briefings_say_what_to_do(pupil, second, state):
    second.write("log_cards", cards=cards("second's"))
    pupil.write("log_cards", cards=cards("first's"))
    settle(pupil, second, state)
    assert questions_in(pupil.api) == ["a", "b", "first's", "second's"]
    assert cards_of(pupil) == ["a", "b", "first's"]
    assert "second's" in cards_of(second)
    for client in (pupil, second):
        notice = client.call("start_session")["notice"]
        assert "Another installation" in notice
        assert "point every app at one installation" in notice


@pytest.mark.parametrize("is_known", [False, True], ids=["at once", "after they have met"])
def test_the_second_cannot_delete_or_reword_what_the_first_made(pupil, second, state, is_known):
    if is_known:
        settle(pupil, second, state)
    second.write("edit_card", card="a", delete=True)
    second.write("edit_card", card="b", back="overwritten")
    settle(pupil, second, state)
    assert cards_of(pupil) == ["a", "b"]
    assert questions_in(pupil.api) == ["a", "b"]
    assert entry_of(pupil.api, "b")["correct_answer"] == "b means"
    assert cards_of(second) == ["b"]


def test_the_second_cannot_forget_the_firsts_session(pupil, second, state):
    second.write("forget_session", session_id="first")
    settle(pupil, second, state)
    assert cards_of(pupil) == ["a", "b"]
    assert questions_in(pupil.api) == ["a", "b"]
    assert [record["summary"] for record in notebook_of(pupil.api)["records"]] == [FINISH["debrief"]]
    assert len(pupil.api.get("/api/imports/chat-history")["sessions"]) == 1


def test_the_first_goes_on_with_its_own_entries(pupil, second, state):
    settle(pupil, second, state)
    pupil.write("edit_card", card="a", delete=True)
    pupil.write("edit_card", card="b", back="new")
    pupil.write("review_card", card="b", result="missed")
    settle(pupil, second, state)
    assert questions_in(pupil.api) == ["b"]
    assert entry_of(pupil.api, "b")["correct_answer"] == "new"
    assert practice_state_of(pupil.api, "b")["review_count"] == 1
    assert cards_of(second) == ["a", "b"]


def test_an_installation_that_uses_only_plain_tools_is_no_second_writer(pupil, second):
    second.write("upsert_question_entry", question_id="q", question="Plain")
    assert second.call("list_question_entries")["total"] == 3
    assert "notice" not in pupil.call("start_session")
