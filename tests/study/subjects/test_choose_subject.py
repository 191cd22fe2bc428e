"""Which subject a call is saved under."""

import pytest

from deeptutor_mcp.tools import CATALOG
from tests.support.client import over_http
from tests.support.study import FINISH, MISTAKE, cards


def test_which_subject_a_call_is_for(learner):
    for subject in ("Latin", "Chemistry"):
        learner.write("log_cards", subject=subject, cards=cards("same front"))
    latin = learner.call("start_session", subject=" latin ")
    assert latin["subject"] == "Latin"
    assert latin["other_subjects"] == ["Chemistry"]
    assert learner.call("start_session")["subject"] == "Chemistry"
    assert learner.write("log_mistake", **MISTAKE, session_id=latin["session_id"])["subject"] == "Latin"
    assert learner.call("start_session")["subject"] == "Latin"
    assert [learner.call("get_progress", subject=each)["cards"]["total"] for each in ("Latin", "Chemistry")] == [1, 1]


@pytest.mark.parametrize("earlier", [None, "Chemistry"])
def test_a_session_with_no_subject_follows_the_first_that_is_named(learner, earlier):
    if earlier:
        learner.write("set_study_goal", subject=earlier, goal="Pass")
    session = learner.call("start_session")["session_id"]
    learner.write("set_study_goal", subject="Spanish", goal="Order a meal")
    learner.write("log_cards", subject="French", cards=cards("un"))
    assert learner.write("finish_session", **FINISH, session_id=session)["subject"] == "Spanish"
    assert learner.call("start_session", session_id=session)["session_id"] == session


def test_a_session_that_has_saved_something_stays_and_a_refused_write_saves_nothing(learner):
    learner.write("log_cards", subject="Chemistry", cards=cards("mole"))
    saving = learner.call("start_session")["session_id"]
    learner.write("log_mistake", **MISTAKE, session_id=saving)
    learner.write("set_study_goal", subject="Spanish", goal="Order a meal")
    assert learner.write("finish_session", **FINISH, session_id=saving)["subject"] == "Chemistry"

    refused = learner.call("start_session")["session_id"]
    assert learner.error("review_card", card="uno", result="free", confirm=True)["code"] == "NOT_FOUND"
    learner.write("log_cards", subject="Spanish", cards=cards("uno"))
    assert learner.write("finish_session", **FINISH, session_id=refused)["subject"] == "Spanish"


def test_a_started_subject_outlives_the_process(learner, serve):
    learner.write("log_cards", subject="Chemistry", cards=cards("mole"))
    session = learner.call("start_session", subject="Latin")["session_id"]
    with over_http(f"{serve().base_url}/mcp", learner.key) as restarted:
        assert restarted.call("get_progress", session_id=session)["subject"] == "Latin"
        assert restarted.write("log_cards", cards=cards("amo"))["subject"] == "Latin"


def test_two_chats_on_one_key(learner):
    for subject in ("Spanish", "Chemistry"):
        learner.write("set_study_goal", subject=subject, goal=f"Pass {subject}")
    a, b = (learner.call("start_session", subject=subject)["session_id"] for subject in ("Spanish", "Chemistry"))
    refusal = learner.error("set_study_goal", goal="Order a meal", confirm=True)
    assert refusal["field"] == "session_id"
    assert "'Spanish'" in refusal["message"]
    assert learner.write("set_study_goal", goal="Order a meal", session_id=a)["subject"] == "Spanish"
    assert "notice" not in learner.write("log_cards", cards=cards("uno"), session_id=a)
    guessed = learner.write("log_cards", cards=cards("mole"))
    assert guessed["subject"] == "Chemistry"
    assert "'Chemistry' was assumed" in guessed["notice"]
    assert [learner.call("get_progress", session_id=each)["goal"]["goal"] for each in (a, b)] == [
        "Order a meal",
        "Pass Chemistry",
    ]
    # The repeat of one chat's finish must not pass to the chat that is still open.
    assert [learner.write("finish_session", **FINISH)["subject"] for _ in range(2)] == ["Chemistry"] * 2
    assert learner.write("log_mistake", **MISTAKE)["subject"] == "Spanish"


def test_every_study_tool_takes_a_session_id():
    tools = [tool for tool in CATALOG.tools.values() if tool.toolset == "study"]
    assert [tool.name for tool in tools if "session_id" not in tool.input_schema["properties"]] == []
    assert [tool.name for tool in tools if tool.writes and not tool.works_offline] == []


def test_the_word_null_is_an_omitted_argument(learner):
    learner.write(
        "set_study_goal", subject="SQL", goal="null", deadline="null", benchmark_weekday="NULL", path_id="None"
    )
    for number in range(3):
        saved = learner.write("finish_session", report=str(number), debrief="D", subject="null", session_id="null")
        assert saved["subject"] == "SQL"
    progress = learner.call("get_progress", subject=" Null ")
    assert progress["sessions"]["total"] == 3
    assert progress["goal"]["goal"] == "null"
    assert progress["other_subjects"] == []


def test_an_abandoned_chat_takes_nothing_from_later_ones(learner, clock):
    learner.call("start_session", subject="Spanish")
    learner.write("log_cards", cards=cards("uno"))
    clock.advance(20 * 3600)
    learner.call("start_session", subject="Chemistry")
    for report in ("Done", "Done, in other words"):
        assert learner.write("finish_session", report=report, debrief="D")["subject"] == "Chemistry"
    session = learner.call("start_session")["session_id"]
    learner.write("set_study_goal", subject="Spanish", goal="Order a meal")
    assert learner.write("finish_session", **FINISH, session_id=session)["subject"] == "Spanish"


def test_a_chat_that_goes_on_after_its_finish_is_open_again(learner):
    learner.write("set_study_goal", subject="Chemistry", goal="Pass")
    session = learner.call("start_session", subject="Spanish")["session_id"]
    learner.write("finish_session", **FINISH, session_id=session)
    learner.write("log_cards", cards=cards("uno"), session_id=session)
    learner.call("start_session", subject="Chemistry")
    assert learner.error("set_study_goal", goal="Order a meal", confirm=True)["field"] == "session_id"


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("log_cards", {"cards": cards("acid")}),
        ("log_mistake", MISTAKE),
        ("finish_session", FINISH),
        ("set_study_goal", {"goal": "Pass"}),
        ("log_benchmark", {"measures": [{"name": "Mock", "value": 3}]}),
        ("add_material", {}),
    ],
)
def test_a_write_to_a_new_name_that_is_close_to_a_subjects_says_how_to_merge(learner, tool, arguments):
    learner.write("log_cards", subject="Chemistry", cards=cards("base"))
    notice = learner.write(tool, subject="chem", **arguments)["notice"]
    assert "edit_subject with subject 'chem' and merge_into 'Chemistry'" in notice


@pytest.mark.parametrize("tool", ["get_progress", "show_progress", "get_due_cards", "list_cards"])
def test_a_read_of_a_misspelt_subject_names_the_likely_one(learner, tool):
    learner.write("log_cards", subject="Biology", cards=cards("cell"))
    assert "Did you mean 'Biology'?" in learner.call(tool, subject="Biolgy")["notice"]


def test_the_merge_that_the_warning_advises_joins_the_two(learner):
    learner.write("log_cards", subject="Chemistry", cards=cards("base"))
    learner.write("log_cards", subject="chem", cards=cards("acid"))
    learner.write("edit_subject", subject="chem", merge_into="Chemistry")
    assert learner.write("log_cards", subject="chem", cards=cards("salt"))["subject"] == "Chemistry"
    assert learner.call("get_progress")["cards"]["total"] == 3


def test_a_new_name_that_is_like_no_subjects_gets_no_warning(learner):
    learner.write("log_cards", subject="Chemistry", cards=cards("base"))
    assert "notice" not in learner.write("log_cards", subject="History", cards=cards("1066"))
