"""What releases 0.1 and 0.2 stored opens whole, and is not stored again."""

import os
import re
import shutil
from contextlib import closing
from functools import partial

import pytest

from tests.support.checks import answered, choice, grader_of, verdicts
from tests.support.client import over_http
from tests.support.deeptutor import ENTRIES, PASSWORD, DeepTutorApi
from tests.support.entries import entry_of, questions_in
from tests.support.ledger import delivered, rows
from tests.support.material import upload
from tests.support.relay import Exchange, down, relay_to
from tests.support.released import SECOND, THIRD, earlier_command, earlier_release, earlier_service
from tests.support.study import DAY, TALK, cards, finish, fronts
from tests.support.upgrades import (
    WHOLE_LESSON,
    assert_unchanged,
    copy_in,
    everything_read,
    kill_the_upgrade_at_each_step,
)

pytestmark = pytest.mark.slow

# This needs each review, which those releases did not keep.
NOT_KEPT = ("recall_by_week",)


@pytest.mark.parametrize("session_id", ["chat-1", pytest.param(None, marks=pytest.mark.exhaustive)])
def test_release_1(pupil, signed_in, state, tmp_path, clock, session_id):
    settings = signed_in | {"DEEPTUTOR_MCP_TIMEZONE": os.environ["TZ"]}
    with earlier_release(tmp_path / "release", state, pupil.api.workspace, **settings) as released:
        released.write("set_study_goal", subject="Spanish", goal="Order a meal", deadline="2040-01-01")
        released.write("log_benchmark", measures=[{"name": "Words", "value": 40}])
        saved = released.write("finish_session", **WHOLE_LESSON, session_id=session_id)
        as_released = everything_read(released, leave_out=NOT_KEPT)
    assert_unchanged(everything_read(pupil), as_released)

    before = copy_in(pupil.api)
    for days_later in (0, 9) if session_id else (0,):
        clock.advance(days_later * DAY)
        again = pupil.write("finish_session", **WHOLE_LESSON, session_id=session_id)
        assert again["session_id"] == saved["session_id"]
        assert again["transcript"]["status"] == "already_saved"
        assert copy_in(pupil.api) == before

    clock.advance(DAY)
    number = str(entry_of(pupil.api, "tres")["id"])
    assert pupil.write("review_card", card=number, result="free")["free_days"] == 2
    longer = WHOLE_LESSON | {"transcript": [*TALK, TALK[0]], "session_id": saved["session_id"]}
    conversation_ids = pupil.write("finish_session", **longer)["transcript"]["conversation_ids"]
    assert [each.split("_study")[0] for each in conversation_ids] == ["imported_chatgpt", "imported_claude_code"]
    forgotten = pupil.write("forget_session", session_id=saved["session_id"])
    assert [row["kind"] for row in forgotten["removed"]] == ["mistake", "card", "transcript", "transcript", "debrief"]
    assert copy_in(pupil.api)["chats"] == []


@pytest.fixture
def second(pupil, signed_in, deeptutor, serve):
    """Settings for release 0.2 and for this one, with `pupil.relay` between them and DeepTutor."""
    serve.stop()
    with relay_to(deeptutor.url) as pupil.relay:
        days = {"DEEPTUTOR_MCP_TIMEZONE": os.environ["TZ"], "DEEPTUTOR_MCP_DAY_STARTS": "4"}
        yield signed_in | grader_of(deeptutor) | days | {"DEEPTUTOR_BASE_URL": pupil.relay.url}


@pytest.mark.parametrize("was_opened_by_release_3", [False, pytest.param(True, marks=pytest.mark.exhaustive)])
def test_release_2(pupil, second, state, tmp_path, serve, manage, was_opened_by_release_3):
    api = pupil.api.after_deliveries_of(None)
    with earlier_release(tmp_path / "release", state, api.workspace, SECOND, **second) as released:
        released.write("set_study_goal", subject="Spanish", goal="Order a meal", path_id=api.new_path()["path_id"])
        released.write("finish_session", **WHOLE_LESSON, session_id="chat-1")
        released.write("log_cards", cards=[{"front": "cinco", "back": "five", "example": "e.g.", "tags": ["number"]}])
        released.write("edit_card", card="dos", suspended=True)
        released.write("update_focus", move_on=["cuatro"])
        released.write("review_card", card="tres", result="with_help", session_id="chat-2")
        released.write("edit_subject", subject="Spanish", name="Español")
        check = released.write("start_check", questions=[choice(n) for n in (1, 2, 3)], title="Mock")["check_id"]
        released.write("answer_check", check_id=check, answers=answered("3"))
        as_released = everything_read(released, leave_out=NOT_KEPT)
        # That release counted the suspended card under its status.
        as_released["get_progress"]["cards"]["shaky"] -= 1
        # That release passed on DeepTutor's word for the next step, and this one gives the plan's.
        briefing = as_released["start_session"]
        briefing["next_point"]["action"] = "repair"
        briefing["in_deeptutor"]["paths"][0]["action"] = "repair"
        due_dates = {row["question"]: (row["practice"] or {}).get("due_at") for row in api.get(ENTRIES)["items"]}
        before_the_outage = shutil.copytree(state, tmp_path / "before")
        number = str(entry_of(api, "cinco")["id"])
        pupil.relay.behave = down
        released.write("log_cards", cards=cards("seis"))
        released.write("review_card", card=number, result="missed")
        released.write("edit_card", card="uno", back="one")
        released.write("answer_check", check_id=check, answers=answered("3", "3"))
        finish(released, 2, transcript=TALK[:2])
    # The backup leaves out DeepTutor's data, which the other tests share.
    backup = earlier_command(tmp_path / "release", state, SECOND, "backup", tmp_path / "saved.tar.gz")
    pupil.relay.behave = Exchange.pass_on

    def upgraded(folder):
        return over_http(f"{serve(**second, DEEPTUTOR_MCP_STATE_DIR=folder).base_url}/mcp", pupil.key)

    with upgraded(before_the_outage) as chat:
        assert_unchanged(everything_read(chat), as_released)
        delivered(before_the_outage)
    serve.stop()
    kept = dict(rows(before_the_outage, "SELECT front, due_at FROM items WHERE NOT is_suspended"))
    assert kept.items() <= due_dates.items()
    texts = [(row["explanation"], row["ai_judgment"]) for row in api.get(ENTRIES)["items"]]
    assert not re.search(r"Reported by|\[study-2|Tags:", str(texts))

    manage("restore", backup)
    if was_opened_by_release_3:
        earlier_command(tmp_path / "third", state, THIRD, "writes", **second)
        assert (state / "ledger.sqlite3").exists()
    else:
        assert kill_the_upgrade_at_each_step(state, tmp_path, most_steps=6) >= 4
    with upgraded(state) as chat:
        delivered(state)
        progress = chat.call("get_progress")
        assert [progress["cards"][name] for name in ("total", "shaky", "suspended")] == [6, 2, 1]
        assert chat.call("start_session")["sessions_finished"] == 2
        reply = chat.write("answer_check", check_id=check, answers=answered("2", "2", "4"))
        assert verdicts(reply) == [("incorrect", "assessed"), ("correct", "assessed"), ("correct", "assessed")]
        assert reply["results"][0]["mistake_id"]
        assert chat.call("get_progress")["mistakes"]["total"] == 2
    assert entry_of(pupil.api, "uno")["correct_answer"] == "one"
    assert entry_of(pupil.api, "cinco")["practice"]["review_count"] == 1
    assert list(state.glob("*.sqlite3")) == []


def test_a_deck_that_release_2_had_half_delivered_arrives_once(pupil, second, state, tmp_path, serve):
    upserts = []

    def go_away_after_three_cards(exchange):
        upserts.extend([exchange.path] * ("/upsert" in exchange.path))
        return down(exchange) if len(upserts) > 3 else exchange.pass_on()

    words = [f"word {number}" for number in range(6)]
    pupil.relay.behave = go_away_after_three_cards
    with (
        earlier_service(tmp_path / "release", state, **second) as service,
        over_http(f"{service.url}/mcp", pupil.key) as released,
    ):
        released.url = service.url
        upload(released, "".join(f"{word},means {word}\n" for word in words).encode(), "a.csv", subject="Words")
    assert len(questions_in(pupil.api)) == 3

    pupil.relay.behave = Exchange.pass_on
    with over_http(f"{serve(**second).base_url}/mcp", pupil.key) as chat:
        assert questions_in(pupil.api) == words
        assert chat.call("list_cards", subject="Words")["total"] == 6


def test_a_named_learner_of_release_2_keeps_their_undelivered_write(
    pupil, second, api, deeptutor, state, tmp_path, serve
):
    """That release did not keep DeepTutor's id for the user, by which their ledger is now found."""
    username, _ = api.new_user()
    manage = partial(earlier_command, tmp_path / "release", state, SECOND, **second)
    manage("account", "add", "ana", "--username", username, "--password-stdin", stdin=PASSWORD)
    key = manage("add", "ana", "--account", "ana")
    with (
        earlier_service(tmp_path / "release", state, **second) as service,
        over_http(f"{service.url}/mcp", key) as released,
    ):
        released.write("log_cards", subject="French", cards=cards("un"))
        pupil.relay.behave = down
        assert released.write("log_cards", subject="French", cards=cards("deux"))["status"] == "queued"

    pupil.relay.behave = Exchange.pass_on
    with over_http(f"{serve(**second).base_url}/mcp", key) as ana:
        ana.call("list_cards")
        delivered(state)
        assert sorted(fronts(ana.call("list_cards")["cards"])) == ["deux", "un"]
    with closing(DeepTutorApi(deeptutor.url, username, PASSWORD)) as anas_api:
        assert questions_in(anas_api) == ["deux", "un"]
