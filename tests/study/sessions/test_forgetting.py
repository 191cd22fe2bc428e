"""Forgetting a session erases it, except what has been used since."""

import pytest

from tests.support.deeptutor import ENTRIES
from tests.support.entries import (
    entry_of,
    questions_in,
    review_in_the_app,
)
from tests.support.study import FINISH, MISTAKE, TALK, cards, finish


def test_forgetting_a_session_leaves_others_and_what_was_used(pupil):
    finish(pupil, 1, session_id="s1", transcript=TALK, mistakes=[MISTAKE], new_cards=cards("used", "unused"))
    finish(
        pupil,
        10,
        session_id="s10",
        transcript=TALK,
        mistakes=[MISTAKE],
        card_results=[{"card": "used", "result": "free"}],
    )
    pupil.write("log_cards", subject="Other", cards=cards("elsewhere"))
    forgotten = pupil.write("forget_session", session_id="s1")
    assert [row["kind"] for row in forgotten["removed"]] == ["mistake", "card", "transcript", "debrief"]
    assert [row["text"] for row in forgotten["kept"]] == ["used"]
    progress = pupil.call("get_progress", subject="General")
    assert [row["session_id"] for row in progress["sessions"]["recent"]] == ["s10"]
    assert progress["mistakes"]["total"] == 1
    assert progress["cards"]["total"] == 1
    assert len(pupil.api.get("/api/imports/chat-history")["sessions"]) == 1
    assert pupil.error("forget_session", session_id="s2", confirm=True)["code"] == "NOT_FOUND"


def test_what_was_just_reviewed_or_bookmarked_in_deeptutors_app_is_kept(pupil):
    finish(pupil, 1, session_id="s", new_cards=cards("reviewed", "bookmarked", "unused"))
    review_in_the_app(pupil.api, "reviewed", "good")
    pupil.api.send("PATCH", f"{ENTRIES}/{entry_of(pupil.api, 'bookmarked')['id']}", json={"bookmarked": True})
    assert [row["text"] for row in pupil.write("forget_session", session_id="s")["kept"]] == ["bookmarked", "reviewed"]
    assert questions_in(pupil.api) == ["bookmarked", "reviewed"]


def test_while_deeptutor_is_away_the_reply_says_what_could_not_be_asked(learner):
    finish(learner, 1, session_id="s", transcript=TALK, mistakes=[MISTAKE])
    forgotten = learner.write("forget_session", session_id="s")
    assert [row["kind"] for row in forgotten["removed"]] == ["mistake", "transcript", "debrief"]
    assert "even if the learner had bookmarked them" in forgotten["notice"]
    assert "memory could not be read" in forgotten["notice"]


@pytest.mark.uses_model
@pytest.mark.slow
def test_a_continued_chat_is_not_forgotten(in_memory, owner, api):
    with in_memory(**owner, DEEPTUTOR_MCP_ALLOW_TURNS="true") as client:
        saved = client.write("finish_session", **FINISH, subject="Continued", transcript=TALK)
        (chat,) = saved["transcript"]["conversation_ids"]
        client.call(
            "send_message_to_deeptutor", capability="chat", message="More", session_id=chat, direct_dt_conversation=True
        )
        assert client.write("finish_session", **FINISH, transcript=TALK)["transcript"]["status"] == "already_saved"
        assert [row["id"] for row in client.write("forget_session", session_id=saved["session_id"])["kept"]] == [chat]
    assert len(api.get(f"/api/sessions/{chat}")["messages"]) == 6
