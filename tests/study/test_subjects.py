"""Which subject a call is saved under."""

import pytest

from deeptutor_mcp.tools import CATALOG
from tests.study.test_loop import FINISH, MISTAKE, cards
from tests.support.client import over_http


@pytest.mark.parametrize("earlier", [None, "Chemistry"])
@pytest.mark.slow
def test_a_session_with_no_subject_follows_the_first_that_is_named(pupil, earlier):
    if earlier:
        pupil.write("set_study_goal", subject=earlier, goal="Pass")
    session = pupil.call("start_session")["session_id"]
    pupil.write("set_study_goal", subject="Spanish", goal="Order a meal")
    pupil.write("log_cards", subject="French", cards=cards("un"))
    assert pupil.write("finish_session", **FINISH, session_id=session)["subject"] == "Spanish"
    assert pupil.call("start_session", session_id=session)["session_id"] == session


def test_a_session_that_has_saved_something_stays_and_a_refused_write_saves_nothing(pupil):
    pupil.write("log_cards", subject="Chemistry", cards=cards("mole"))
    saving = pupil.call("start_session")["session_id"]
    pupil.write("log_mistake", **MISTAKE, session_id=saving)
    pupil.write("set_study_goal", subject="Spanish", goal="Order a meal")
    assert pupil.write("finish_session", **FINISH, session_id=saving)["subject"] == "Chemistry"

    refused = pupil.call("start_session")["session_id"]
    assert pupil.error("review_card", card="uno", result="free", confirm=True)["code"] == "NOT_FOUND"
    pupil.write("log_cards", subject="Spanish", cards=cards("uno"))
    assert pupil.write("finish_session", **FINISH, session_id=refused)["subject"] == "Spanish"


def test_a_started_subject_outlives_the_process(pupil, serve, signed_in):
    pupil.write("log_cards", subject="Chemistry", cards=cards("mole"))
    session = pupil.call("start_session", subject="Latin")["session_id"]
    with over_http(f"{serve(**signed_in).base_url}/mcp", pupil.key) as restarted:
        assert restarted.call("get_progress", session_id=session)["subject"] == "Latin"
        assert restarted.write("log_cards", cards=cards("amo"))["subject"] == "Latin"


def test_two_chats_on_one_key(pupil):
    for subject in ("Spanish", "Chemistry"):
        pupil.write("set_study_goal", subject=subject, goal=f"Pass {subject}")
    a, b = (pupil.call("start_session", subject=subject)["session_id"] for subject in ("Spanish", "Chemistry"))
    refusal = pupil.error("set_study_goal", goal="Order a meal", confirm=True)
    assert (refusal["field"], "'Spanish'" in refusal["message"]) == ("session_id", True)
    assert pupil.write("set_study_goal", goal="Order a meal", session_id=a)["subject"] == "Spanish"
    assert "notice" not in pupil.write("log_cards", cards=cards("uno"), session_id=a)
    guessed = pupil.write("log_cards", cards=cards("mole"))
    assert (guessed["subject"], "'Chemistry' was taken" in guessed["notice"]) == ("Chemistry", True)
    assert [pupil.call("get_progress", session_id=each)["goal"]["goal"] for each in (a, b)] == [
        "Order a meal",
        "Pass Chemistry",
    ]
    # The repeat of one chat's finish must not pass to the chat that is still open.
    assert [pupil.write("finish_session", **FINISH)["subject"] for _ in range(2)] == ["Chemistry"] * 2
    assert pupil.write("log_mistake", **MISTAKE)["subject"] == "Spanish"


def test_every_study_tool_takes_a_session_id():
    tools = [tool for tool in CATALOG.tools.values() if tool.toolset == "study"]
    assert [tool.name for tool in tools if "session_id" not in tool.input_schema["properties"]] == []
    assert [tool.name for tool in tools if tool.writes and not tool.works_offline] == []


def test_the_word_null_is_an_omitted_argument(pupil):
    pupil.write("set_study_goal", subject="SQL", goal="null", deadline="null", benchmark_weekday="NULL", path_id="None")
    for number in range(3):
        saved = pupil.write("finish_session", report=str(number), debrief="D", subject="null", session_id="null")
        assert saved["subject"] == "SQL"
    progress = pupil.call("get_progress", subject=" Null ")
    assert (progress["sessions"]["total"], progress["goal"]["goal"], progress["other_subjects"]) == (3, "null", [])


def test_an_abandoned_chat_takes_nothing_from_later_ones(pupil, clock):
    pupil.call("start_session", subject="Spanish")
    pupil.write("log_cards", cards=cards("uno"))
    clock.advance(20 * 3600)
    pupil.call("start_session", subject="Chemistry")
    for report in ("Done", "Done, in other words"):
        assert pupil.write("finish_session", report=report, debrief="D")["subject"] == "Chemistry"
    session = pupil.call("start_session")["session_id"]
    pupil.write("set_study_goal", subject="Spanish", goal="Order a meal")
    assert pupil.write("finish_session", **FINISH, session_id=session)["subject"] == "Spanish"


def test_a_chat_that_goes_on_after_its_finish_is_open_again(pupil):
    pupil.write("set_study_goal", subject="Chemistry", goal="Pass")
    session = pupil.call("start_session", subject="Spanish")["session_id"]
    pupil.write("finish_session", **FINISH, session_id=session)
    pupil.write("log_cards", cards=cards("uno"), session_id=session)
    pupil.call("start_session", subject="Chemistry")
    assert pupil.error("set_study_goal", goal="Order a meal", confirm=True)["field"] == "session_id"
