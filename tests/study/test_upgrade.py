"""What earlier releases stored opens whole, and is not stored again."""

import os
import re
import shutil
from functools import partial

import pytest

from tests.study.test_loop import FINISH, MISTAKE, TALK, cards, notebook_of
from tests.support.checks import answered, choice, grader_of, verdicts
from tests.support.client import over_http
from tests.support.deeptutor import ENTRIES
from tests.support.ledger import delivered, rows
from tests.support.relay import down, relay_to
from tests.support.released import SECOND, earlier_release

RESULTS = [("uno", "missed"), ("uno", "free"), ("dos", "with_help"), ("tres", "free")]
WHOLE = FINISH | {
    "subject": "Spanish",
    "next_priorities": ["Next"],
    "minutes_observed": 20,
    "transcript": TALK,
    "mistakes": [MISTAKE],
    "new_cards": cards("uno", "dos", "tres", "cuatro"),
    "card_results": [{"card": card, "result": result} for card, result in RESULTS],
}
# The last needs each review, which only the ledger that saw it has.
NOT_STORED = ("rules", "evidence", "recall_by_week")
READS = {"start_session": {}, "get_progress": {}, "list_misconceptions": {}, "get_due_cards": {"show_answers": True}}


def without_wording(result):
    if isinstance(result, dict):
        return {name: without_wording(each) for name, each in result.items() if name not in NOT_STORED}
    return list(map(without_wording, result)) if isinstance(result, list) else result


def everything_read(client):
    return {
        tool: without_wording(client.call(tool, **arguments) | {"session_id": None})
        for tool, arguments in READS.items()
    }


def as_far_as(result, released):
    """A result without the fields that have been added since."""
    if isinstance(result, dict) and isinstance(released, dict):
        return {name: as_far_as(each, released[name]) for name, each in result.items() if name in released}
    if isinstance(result, list) and isinstance(released, list) and len(result) == len(released):
        return list(map(as_far_as, result, released))
    return result


def everything_stored(api):
    records = [each for each in notebook_of(api)["records"] if each["title"] != "Bookkeeping"]
    return api.get(ENTRIES)["items"], records, api.get("/api/imports/chat-history")["sessions"]


@pytest.mark.parametrize("session_id", ["chat-1", pytest.param(None, marks=pytest.mark.exhaustive)])
@pytest.mark.slow
def test_format_1(pupil, signed_in, state, tmp_path, clock, session_id):
    settings = signed_in | {"DEEPTUTOR_MCP_TIMEZONE": os.environ["TZ"]}
    with earlier_release(tmp_path / "release", state, pupil.api.workspace, **settings) as released:
        released.write("set_study_goal", subject="Spanish", goal="Order a meal", deadline="2040-01-01")
        released.write("log_benchmark", measures=[{"name": "Words", "value": 40}])
        saved = released.write("finish_session", **WHOLE, session_id=session_id)
        as_released = everything_read(released)
    assert as_far_as(everything_read(pupil), as_released) == as_released

    before = everything_stored(pupil.api)
    for days_later in (0, 9) if session_id else (0,):
        clock.advance(days_later * 86400)
        again = pupil.write("finish_session", **WHOLE, session_id=session_id)
        assert (again["session_id"], again["transcript"]["status"]) == (saved["session_id"], "already_saved")
        assert everything_stored(pupil.api) == before

    clock.advance(86400)
    assert pupil.write("review_card", card="tres", result="free")["free_days"] == 2
    longer = pupil.write("finish_session", **WHOLE | {"transcript": [*TALK, TALK[0]]}, session_id=saved["session_id"])
    assert [each.split("_study")[0] for each in longer["transcript"]["conversation_ids"]] == [
        "imported_chatgpt",
        "imported_claude_code",
    ]
    forgotten = pupil.write("forget_session", session_id=saved["session_id"])
    assert [row["kind"] for row in forgotten["removed"]] == ["mistake", "card", "transcript", "transcript", "debrief"]


@pytest.mark.slow
def test_format_2(pupil, signed_in, state, tmp_path, clock, deeptutor, serve):
    serve.stop()
    path, release = (
        pupil.api.new_path(),
        partial(earlier_release, tmp_path / "release", state, pupil.api.workspace, SECOND),
    )
    settings = (
        signed_in | grader_of(deeptutor) | {"DEEPTUTOR_MCP_TIMEZONE": os.environ["TZ"], "DEEPTUTOR_MCP_DAY_STARTS": "4"}
    )
    with relay_to(deeptutor.url) as relay, release(**settings | {"DEEPTUTOR_BASE_URL": relay.url}) as released:
        released.write("set_study_goal", subject="Spanish", goal="Order a meal", path_id=path["path_id"])
        released.write("finish_session", **WHOLE, session_id="chat-1")
        released.write("log_cards", cards=[{"front": "cinco", "back": "five", "example": "e.g.", "tags": ["number"]}])
        released.write("edit_card", card="dos", suspended=True)
        released.write("update_focus", move_on=["cuatro"])
        released.write("review_card", card="tres", result="with_help", session_id="chat-2")
        released.write("edit_subject", subject="Spanish", name="Español")
        check = released.write("start_check", questions=[choice(n) for n in (1, 2, 3)], title="Mock")["check_id"]
        released.write("answer_check", check_id=check, answers=answered("3"))
        as_released = everything_read(released)
        # That release counted the suspended card under its status.
        as_released["get_progress"]["cards"]["shaky"] -= 1
        due_dates = {str(row["id"]): (row["practice"] or {}).get("due_at") for row in pupil.api.get(ENTRIES)["items"]}
        shutil.copytree(state, before_the_outage := tmp_path / "before")
        relay.behave = down
        released.write("log_cards", cards=cards("seis"))
        released.write("review_card", card="cinco", result="missed")
        released.write("answer_check", check_id=check, answers=answered("3", "3"))

    def upgraded(folder):
        return over_http(f"{serve(**settings, DEEPTUTOR_MCP_STATE_DIR=folder).base_url}/mcp", pupil.key)

    with upgraded(before_the_outage) as chat:
        assert as_far_as(everything_read(chat), as_released) == as_released
    kept = {
        str(number): due
        for number, due in rows(before_the_outage, "SELECT number, due_at FROM items WHERE NOT is_suspended")
    }
    assert kept.items() <= due_dates.items()
    assert not re.search(
        r"Reported by|\[study-2|Tags:",
        str([(row["explanation"], row["ai_judgment"]) for row in pupil.api.get(ENTRIES)["items"]]),
    )
    serve.stop()

    with upgraded(state) as chat:
        delivered(state)
        counts = chat.call("get_progress")["cards"]
        assert (counts["total"], counts["shaky"], counts["suspended"]) == (6, 2, 1)
        reply = chat.write("answer_check", check_id=check, answers=answered("2", "2", "4"))
        assert verdicts(reply) == [("incorrect", "assessed"), ("correct", "assessed"), ("correct", "assessed")]
        assert (bool(reply["results"][0]["mistake_id"]), chat.call("get_progress")["mistakes"]["total"]) == (True, 2)
    assert [each.name for each in state.glob("*.sqlite3")] == ["ledger.sqlite3"]
