"""Study writes while DeepTutor is away, and from two processes at once."""

import json
import sqlite3
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import pytest
from mcp import StdioServerParameters

from deeptutor_mcp.state.journal import Journal, journal_path
from tests.study.test_loop import FINISH, MISTAKE, TALK, cards, notebook_of, practice_of
from tests.support.client import connected, over_http
from tests.support.deeptutor import ENTRIES
from tests.support.relay import Exchange, relay_to
from tests.support.service import FAKE_DEEPTUTOR, environment, serving, wait_for


@pytest.fixture
def relay(deeptutor):
    with relay_to(deeptutor.url) as relay:
        yield relay


@pytest.fixture
def client(pupil, serve, signed_in, relay):
    """The pupil, through a service whose line to DeepTutor can be cut. It alone runs."""
    serve.stop()
    with over_http(f"{serve(**signed_in | {'DEEPTUTOR_BASE_URL': relay.url}).base_url}/mcp", pupil.key) as client:
        client.api = pupil.api
        yield client


def down(exchange):
    exchange.answer(b"", 503)


def everything_in(folder):
    return b"".join(file.read_bytes() for file in folder.rglob("*") if file.is_file())


def test_writes_wait_out_an_outage_in_order_and_with_their_own_time(client, relay, clock, state, doctor):
    relay.behave = down
    assert "is queued" in client.error("start_session", subject="Latin")["message"]
    writes = [
        ("set_study_goal", {"goal": "First"}),
        ("log_cards", {"cards": cards("telltale")}),
        ("review_card", {"card": "telltale", "result": "missed"}),
        ("set_study_goal", {"goal": "Second"}),
        ("finish_session", FINISH | {"transcript": TALK, "mistakes": [MISTAKE]}),
    ]
    replies = [client.write(tool, **arguments) for tool, arguments in writes]
    assert {(each["status"], each["subject"]) for each in replies} == {("queued", "Latin")}
    assert (b"telltale" in everything_in(state), journal_path(state).stat().st_mode & 0o777) == (True, 0o600)
    assert doctor()["writes"].startswith("note: 5 study write(s) wait")
    clock.advance(3 * 86400)
    relay.behave = Exchange.pass_on
    wait_for(lambda: not Journal(state).writes())
    briefing = client.call("start_session")
    assert (briefing["goal"]["goal"], briefing["plan"]["focus"][0]["status"]) == ("Second", "shaky")
    assert briefing["recent_debriefs"][0]["date"] < briefing["today"]
    assert b"telltale" not in everything_in(state)


def test_a_write_that_cannot_be_delivered_is_kept_shown_retried_and_discarded(client, relay, manage, doctor):
    relay.behave = down
    lost, doomed = (client.write("review_card", card=each, result="missed")["write_id"] for each in ("later", "never"))
    client.write("log_cards", cards=cards("later"))
    relay.behave = Exchange.pass_on
    briefing = client.call("start_session")
    report = briefing["undelivered_writes"]
    assert (report["waiting"], [each["write_id"] for each in report["latest_failures"]]) == (0, [lost, doomed])
    assert briefing["plan"]["focus"][0]["status"] == "new"
    assert f"writes retry {doomed}" in doctor()["writes"]
    assert "no card 'never'" in manage("writes")
    assert json.loads(manage("writes", "show", doomed))["arguments"]["card"] == "never"
    manage("writes", "discard", doomed)
    manage("writes", "retry", lost)
    briefing = client.call("start_session")
    assert (briefing["plan"]["focus"][0]["status"], "undelivered_writes" in briefing) == ("shaky", False)
    assert "No undelivered write" in manage("writes", "retry", lost, fails=True)


def test_a_write_that_always_crashes_deeptutor_blocks_nothing(client, relay, state, monkeypatch):
    monkeypatch.setattr("deeptutor_mcp.catalog.delivery.FIRST_PAUSE_SECONDS", 0.01)
    relay.behave = lambda exchange: exchange.answer(b"", 500) if b"poison" in exchange.body else exchange.pass_on()
    assert client.write("log_cards", cards=cards("poison"))["status"] == "queued"
    client.write("log_cards", cards=cards("fine"))
    wait_for(lambda: [each.state for each in Journal(state).writes()] == ["failed"])
    assert [row["question"] for row in client.api.get(ENTRIES)["items"]] == ["fine"]


def test_a_write_that_always_times_out_is_given_up_only_while_deeptutor_is_up(client, relay, state, monkeypatch):
    monkeypatch.setattr("deeptutor_mcp.catalog.delivery.MAX_STALLS", 1)
    monkeypatch.setattr("deeptutor_mcp.catalog.delivery.FIRST_PAUSE_SECONDS", 0.01)
    monkeypatch.setattr("deeptutor_mcp.catalog.delivery.MAX_ATTEMPTS", 1)
    asked, relay.behave = [], lambda exchange: (asked.append(exchange.path), down(exchange))
    client.write("log_cards", cards=cards("poison"))
    wait_for(lambda: asked.count("/health/ready") > 4)
    assert [each.state for each in Journal(state).writes()] == ["waiting"]
    relay.behave = lambda exchange: exchange.answer(b"", 504) if b"poison" in exchange.body else exchange.pass_on()
    wait_for(lambda: [each.state for each in Journal(state).writes()] == ["failed"])


def test_a_write_waits_for_the_deeptutor_that_it_was_meant_for(client, relay, state, serve, signed_in, manage, pupil):
    client.write("set_study_goal", goal="First")
    relay.behave = down
    client.write("set_study_goal", goal="Second")
    with over_http(f"{serve(**signed_in).base_url}/mcp", pupil.key) as elsewhere:
        briefing = elsewhere.call("start_session")
        assert (briefing["goal"]["goal"], briefing["undelivered_writes"]["waiting"]) == ("First", 1)
        manage("writes", "retry", "all")
        assert elsewhere.call("start_session")["goal"]["goal"] == "Second"


def test_a_slow_deeptutor_and_a_full_queue(client, relay, state, monkeypatch):
    monkeypatch.setattr("deeptutor_mcp.catalog.delivery.WAIT_SECONDS", 0)
    assert client.write("set_study_goal", goal="Slow")["status"] == "queued"
    assert client.call("start_session")["goal"]["goal"] == "Slow"
    monkeypatch.setattr("deeptutor_mcp.state.journal.MAX_WRITES", 1)
    relay.behave = down
    client.write("set_study_goal", goal="Fits")
    assert "Nothing was saved" in client.error("set_study_goal", goal="Does not", confirm=True)["message"]


@pytest.mark.parametrize("fault", ["damaged", "from a later release"])
def test_with_no_usable_journal_writes_go_straight_to_deeptutor(client, relay, state, doctor, fault):
    with closing(sqlite3.connect(journal_path(state))) as db:
        db.execute("PRAGMA user_version = 2")
    if fault == "damaged":
        journal_path(state).write_bytes(b"not a database" * 100)
    before = journal_path(state).read_bytes()
    client.call("start_session", subject="Latin")
    assert client.write("log_cards", cards=cards("amo"))["subject"] == "Latin"
    relay.behave = down
    assert client.error("log_cards", cards=cards("amas"), confirm=True)["code"] == "DEEPTUTOR_UNREACHABLE"
    assert (doctor()["writes"][:4], journal_path(state).read_bytes()) == ("fail", before)


@pytest.mark.exhaustive
def test_a_queued_write_survives_a_kill_and_goes_to_the_account_that_sent_it(enrol, owner, state, serve, api):
    key = enrol("pupil")
    with serving(state) as service, over_http(f"{service.url}/mcp", key) as client:
        assert client.write("log_cards", subject="Theirs alone", cards=cards("word"))["status"] == "queued"
        service.popen.kill()
    serve(**owner)
    wait_for(lambda: not Journal(state).writes())
    assert (notebook_of(enrol.api)["name"], enrol.api.get(ENTRIES)["total"]) == ("Theirs alone", 1)
    assert "Theirs alone" not in json.dumps(api.get("/api/notebooks"))


def test_the_demo_is_never_given_the_owners_writes(in_memory, state, signed_in, api):
    with in_memory(DEEPTUTOR_BASE_URL=FAKE_DEEPTUTOR) as client:
        client.write("set_study_goal", subject="Not for the demo", goal="G")
    with in_memory(**signed_in, DEEPTUTOR_HOME=state / "deeptutor/demo") as demo:
        assert "Not for the demo" not in json.dumps(demo.call("start_session"))
    assert [each.state for each in Journal(state).writes()] == ["waiting"]


@contextmanager
def two_processes(in_memory, state, signed_in):
    stdio = StdioServerParameters(
        command=sys.executable, args=["-m", "deeptutor_mcp"], env=environment(state, **signed_in)
    )
    with in_memory(**signed_in) as one, connected(stdio) as other, ThreadPoolExecutor(2) as pool:

        def at_once(first, second):
            calls = [
                pool.submit(each.reply, tool, confirm=True, **sent)
                for each, (tool, sent) in ((one, first), (other, second))
            ]
            return [each.result() for each in calls]

        yield one, at_once


@pytest.mark.exhaustive
def test_two_processes_lose_nothing_to_each_other(in_memory, state, signed_in, api):
    subject = {"subject": "Two processes"}
    with two_processes(in_memory, state, signed_in) as (one, at_once):
        for number in range(6):
            changes = ({"goal": f"Goal {number}"}, {"mission": f"Mission {number}"})
            replies = at_once(*(("set_study_goal", subject | each) for each in changes))
            assert [each.structured_content["result"]["status"] for each in replies] == ["saved"] * 2
            assert (changes[0] | changes[1]).items() <= one.call("start_session", **subject)["goal"].items()

        ids = [row["id"] for row in one.write("log_cards", **subject, cards=cards(*"abcd"))["added"]]
        for card in ids[:2]:
            row = api.get(f"{ENTRIES}/{card}")
            edit = {"question_id": row["question_id"], "origin_ref": row["origin_ref"], "question": f"Edited {card}"}
            at_once(("review_card", subject | {"card": card, "result": "missed"}), ("upsert_question_entry", edit))
            assert (api.get(f"{ENTRIES}/{card}")["question"], practice_of(api, card)["lapses"]) == (f"Edited {card}", 1)
        for card in ids[2:]:
            at_once(
                ("review_card", subject | {"card": card, "result": "missed"}),
                ("delete_question_entry", {"entry_id": card}),
            )
        assert one.call("get_progress", **subject)["cards"]["total"] == 2
    assert Journal(state).writes() == []


@pytest.mark.exhaustive
def test_a_finish_at_the_schemas_limits_needs_no_second_call(pupil, state):
    names = [f"card {number}" for number in range(100)]
    pupil.write(
        "finish_session",
        **FINISH,
        transcript=[{"role": "user", "content": f"Line {number}"} for number in range(1000)],
        mistakes=[MISTAKE | {"question": f"Q{number}", "misconception": f"Label {number}"} for number in range(50)],
        new_cards=cards(*names),
        card_results=[{"card": name, "result": "missed"} for name in names],
    )
    wait_for(lambda: not Journal(state).writes(), 300)
    progress = pupil.call("get_progress")
    assert (progress["cards"]["shaky"], progress["mistakes"]["open_misconceptions"]) == (100, 50)
