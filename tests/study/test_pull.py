"""What is done elsewhere reaches the ledger, and what DeepTutor loses is not lost."""

import shutil
import sqlite3
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from deeptutor_mcp.auth.administration import Administration
from deeptutor_mcp.study.ledger.database import LEDGER_FILE
from tests.study.test_cost import requests  # noqa: F401 (a fixture)
from tests.study.test_delivery import client, down, relay  # noqa: F401 (fixtures)
from tests.study.test_loop import FINISH, MISTAKE, TALK, cards, fronts, notebook_of, practice_of
from tests.support.client import over_http
from tests.support.deeptutor import ENTRIES, sign_in_to
from tests.support.entries import review_in_the_app
from tests.support.ledger import delivered, rows
from tests.support.relay import Exchange
from tests.support.service import wait_for

READS = {
    "start_session": {},
    "get_progress": {},
    "list_misconceptions": {},
    "get_due_cards": {"show_answers": True, "limit": 50},
}


def everything_read(reader):
    read = {tool: reader.call(tool, **arguments) | {"session_id": None} for tool, arguments in READS.items()}
    # This needs each review, which only the ledger that saw it has.
    (read["get_progress"].get("card_trend") or {}).pop("recall_by_week", None)
    return read


def study_for_days(learner, clock):
    learner.write("set_study_goal", subject="Spanish", goal="Talk", new_cards_per_day=5)
    learner.write(
        "log_cards", cards=[*cards(*"abcdef"), {"front": "g", "back": "b", "example": 'Tags: ["x"]', "tags": ["t"]}]
    )
    learner.write("log_benchmark", measures=[{"name": "Words", "value": 3}])
    for day in range(3):
        results = [{"card": "a", "result": "free"}, {"card": "b", "result": "missed" if day else "easy"}]
        mistakes = [MISTAKE | {"question": f"Day {day}", "corrected": True}]
        saved = learner.write(
            "finish_session",
            report=f"{day}",
            debrief="D",
            card_results=results,
            mistakes=mistakes,
            transcript=TALK,
            minutes_observed=5,
        )
        clock.advance(86400)
    learner.write("edit_card", card="c", suspended=True)
    learner.write("update_focus", move_on=["d"])
    learner.write("edit_subject", subject="Spanish", name="Español")
    return saved["session_id"]


@pytest.fixture
def second(pupil, serve, signed_in, tmp_path, make_settings):
    """The pupil at another installation, with a state folder of its own."""
    elsewhere = {"DEEPTUTOR_MCP_STATE_DIR": tmp_path / "elsewhere"}
    key = Administration(make_settings(**elsewhere)).add("second", workspace=pupil.api.workspace)
    with over_http(f"{serve(**signed_in, **elsewhere).base_url}/mcp", key) as other:
        yield other


@pytest.fixture
def large_bank(monkeypatch):
    """Makes a few entries count as a large bank of several pages, which the background reads."""
    monkeypatch.setattr("deeptutor_mcp.study.ledger.learners.SMALL_BANK", 3)
    monkeypatch.setattr("deeptutor_mcp.study.sync.scan.PAGE", 2)
    monkeypatch.setattr("deeptutor_mcp.study.sync.service.SWEEP_SECONDS", 0.1)
    monkeypatch.setattr("deeptutor_mcp.study.sync.service.PULL_SECONDS", 0.3)


@pytest.mark.slow
def test_a_lost_ledger_is_rebuilt_whole(pupil, clock, state):
    session = study_for_days(pupil, clock)
    before, history = everything_read(pupil), pupil.call("get_study_history", session_id=session)
    schedules = rows(state, "SELECT number, schedule, due_at FROM items ORDER BY 1")
    (state / LEDGER_FILE).unlink()
    assert everything_read(pupil) == before
    assert rows(state, "SELECT number, schedule, due_at FROM items ORDER BY 1") == schedules
    for result in history["sessions"][0]["card_results"]:
        result["id"] = None
    assert pupil.call("get_study_history", session_id=session) == history


@pytest.mark.slow
def test_two_installations_keep_one_record(pupil, second, clock):
    study_for_days(pupil, clock)
    assert everything_read(second) == everything_read(pupil)
    assert second.write("review_card", card="b", result="free")["status"] == "learning"
    second.write("edit_card", card="a", back="new", tags=["x"])
    second.write("edit_card", card="e", delete=True)
    second.write("finish_session", **FINISH, subject="General", new_cards=cards("z"), mistakes=[MISTAKE])
    assert pupil.call("get_progress", subject="General")["sessions"]["total"] == 1
    second.write("edit_subject", subject="General", merge_into="Español")
    clock.advance(86400)
    assert pupil.write("review_card", card="b", result="free", subject="Spanish")["free_days"] == 2
    pupil.write("finish_session", report="Last", debrief="Last", subject="Spanish")
    assert everything_read(pupil) == everything_read(second)
    assert pupil.call("get_progress")["other_subjects"] == []


def test_what_was_saved_before_the_first_pull_joins_what_deeptutor_has(client, relay, state):  # noqa: F811
    client.write("set_study_goal", subject="Latin", goal="Read Virgil")
    client.write("log_cards", cards=cards("amo"))
    (state / LEDGER_FILE).unlink()
    relay.behave = down
    assert client.error("get_due_cards")["code"] == "DEEPTUTOR_UNREACHABLE"
    client.write("set_study_goal", subject="latin", deadline="2040-01-01")
    client.write("log_cards", subject="latin", cards=cards("amo", "amas"))
    assert client.call("get_due_cards")["not_counted_yet"]
    relay.behave = Exchange.pass_on
    briefing = client.call("start_session")
    assert (briefing["goal"]["goal"], briefing["goal"]["deadline"], briefing["other_subjects"]) == (
        "Read Virgil",
        "2040-01-01",
        [],
    )
    delivered(state)
    assert (briefing["due"]["new_cards"], client.api.get(ENTRIES)["total"], notebook_of(client.api)["name"]) == (
        2,
        2,
        "Latin",
    )


def data_folder_of(api):
    listed = api.get("/api/settings/workspace/registrations")["workspaces"]
    return Path(next(each["path"] for each in listed if each["workspace_id"] == api.workspace))


def snapshot_of(folder, to):
    """Returns a function that puts the workspace's entries and notebooks back as they are now."""
    (bank,) = folder.rglob("chat_history.db")
    (notebooks,) = (each for each in folder.rglob("notebook") if each.is_dir())
    shutil.copytree(notebooks, to / "notebooks")

    def copy(source, target):
        with ExitStack() as stack:
            one, other = (stack.enter_context(closing(sqlite3.connect(each))) for each in (source, target))
            one.backup(other)

    def put_back():
        copy(to / "bank", bank)
        shutil.rmtree(notebooks)
        shutil.copytree(to / "notebooks", notebooks)

    copy(bank, to / "bank")
    return put_back


@pytest.mark.parametrize("left", ["nothing", "its first day"])
@pytest.mark.slow
def test_a_deeptutor_that_has_lost_data_is_given_it_again(pupil, clock, state, deeptutor, tmp_path, left):
    pupil.call("start_session")
    if left != "nothing":
        pupil.write("finish_session", **FINISH, subject="Spanish", new_cards=cards("a", "first"))
    lose = snapshot_of(data_folder_of(pupil.api), tmp_path)
    study_for_days(pupil, clock)
    before, held = pupil.call("get_progress"), pupil.call("get_due_cards")["mistakes"][0]
    entries, records = pupil.api.get(ENTRIES)["total"], len(notebook_of(pupil.api)["records"])
    lose()
    assert pupil.api.get(ENTRIES)["total"] < entries
    assert pupil.call("get_progress") == before
    delivered(state)
    assert (pupil.api.get(ENTRIES)["total"], len(notebook_of(pupil.api)["records"])) == (entries, records)
    reply = pupil.reply("review_card", card=held["id"], result="missed", confirm=True)
    # It still means that mistake, or else the error offers it.
    assert (held["front"] in reply.content[0].text, reply.is_error) == (True, "could mean" in reply.content[0].text)
    (state / LEDGER_FILE).unlink()
    assert pupil.call("get_progress")["cards"] == before["cards"]


@pytest.mark.slow
def test_another_user_is_given_nothing_until_the_owner_says_so(in_memory, enrol, deeptutor, state, manage, doctor):
    def new_user(name):
        enrol(name)
        return sign_in_to(deeptutor) | {"DEEPTUTOR_USERNAME": enrol.username, "DEEPTUTOR_TOKEN": enrol.api.token}

    first, other, others_api = new_user("one"), new_user("other"), enrol.api
    with in_memory(**first) as owner:
        owner.write("log_cards", cards=cards("private"))
    with in_memory(**other) as owner:
        assert owner.write("log_cards", cards=cards("later"))["status"] == "queued"
        due = owner.call("get_due_cards")
        assert (fronts(due["cards"]), "another DeepTutor or user" in due["notice"]) == (["private", "later"], True)
        assert (others_api.get(ENTRIES)["total"], "writes retry all" in doctor()["writes"]) == (0, True)
        manage("writes", "retry", "all")
        owner.call("get_due_cards")
        delivered(state)
    assert others_api.get(ENTRIES)["total"] == 2


def test_mistakes_outlive_their_conversation_in_the_recycle_bin(pupil, deeptutor):
    pupil.write("set_study_goal", subject="Calculus", course_id=pupil.api.new_course())
    mistake = pupil.write("log_mistake", **MISTAKE)["entry_id"]
    (bank,) = data_folder_of(pupil.api).rglob("chat_history.db")
    with closing(sqlite3.connect(bank)) as db, db:
        db.execute("UPDATE sessions SET deleted_at = 1")
    assert (pupil.api.get(ENTRIES)["total"], pupil.call("get_progress")["mistakes"]["total"]) == (0, 1)
    assert "write_id" not in pupil.write("review_card", card=mistake, result="missed")


@pytest.mark.slow
def test_a_large_bank_is_followed_in_the_background(large_bank, pupil, requests, state):  # noqa: F811
    saved = pupil.write("finish_session", **FINISH, new_cards=cards(*"abcdef"), mistakes=[MISTAKE])
    ids = [each["id"] for each in saved["new_cards"]["added"]]
    pupil.call("get_progress")
    wait_for(lambda: rows(state, "SELECT 1 FROM learners WHERE signs LIKE '%resolved%'"))

    def counts():
        progress = pupil.call("get_progress")
        assert "not_counted_yet" not in str(progress)
        return progress["cards"]["total"], progress["cards"]["shaky"], progress["mistakes"]["resolved_misconceptions"]

    review_in_the_app(pupil.api, ids[0], "again")
    wait_for(lambda: counts() == (6, 1, 0))
    pupil.api.send("DELETE", f"{ENTRIES}/{ids[1]}")
    wait_for(lambda: counts() == (5, 1, 0))
    pupil.api.send("PATCH", f"{ENTRIES}/{saved['mistakes'][0]['entry_id']}", json={"resolved": True})
    wait_for(lambda: counts() == (5, 1, 1))
    question = pupil.api.new_question()["id"]
    assert pupil.write("review_card", card=str(question), result="missed")["counted"]
    assert practice_of(pupil.api, question)["lapses"] == 1


def test_a_first_pull_that_is_cut_off_says_so_and_goes_on(large_bank, client, relay, state):  # noqa: F811
    client.write("log_cards", cards=cards(*"abcdefg"))
    client.call("get_progress")
    relay.behave = lambda exchange: down(exchange) if "offset=4" in exchange.path else exchange.pass_on()
    (state / LEDGER_FILE).unlink()
    due = client.call("get_due_cards")
    assert (due["due"]["new_cards"], due["not_counted_yet"], "not whole" in due["notice"]) == (4, 3, True)
    client.write("log_cards", cards=cards("g"))
    client.write("review_card", card="g", result="missed")
    relay.behave = Exchange.pass_on
    wait_for(lambda: "not_counted_yet" not in client.call("get_due_cards"))
    delivered(state)
    assert (client.call("get_progress")["cards"]["shaky"], client.api.get(ENTRIES)["total"]) == (1, 7)
    assert client.api.get(ENTRIES, search="g means")["items"][0]["practice"]["lapses"] == 1
