"""What the first release stored opens whole, and is not stored again."""

import pytest

from tests.study.test_loop import FINISH, MISTAKE, TALK, cards, notebook_of
from tests.support.deeptutor import ENTRIES
from tests.support.released import first_release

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
READS = {"start_session": {}, "get_progress": {}, "list_misconceptions": {}, "get_due_cards": {"show_answers": True}}


def everything_read(client):
    return {tool: client.call(tool, **arguments) | {"session_id": None} for tool, arguments in READS.items()}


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
def test_format_1(pupil, signed_in, state, tmp_path, clock, session_id):
    with first_release(tmp_path / "release", state, pupil.api.workspace, **signed_in) as released:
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
