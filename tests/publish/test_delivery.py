"""Study goes on while DeepTutor is away or refuses a copy, and DeepTutor gets everything in the end."""

import json
import sqlite3
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from mcp import StdioServerParameters

from deeptutor_mcp.publish import delivery, destination, publisher
from tests.support.client import connected, over_http
from tests.support.deeptutor import ENTRIES
from tests.support.entries import entry_of, notebook_of, practice_state_of, questions_in
from tests.support.ledger import delivered, ledger_path, rows, undelivered
from tests.support.relay import Exchange, down
from tests.support.service import FAKE_DEEPTUTOR, environment, path_of, serving, wait_for
from tests.support.study import DAY, FINISH, MISTAKE, TALK, cards, fronts


def refuse_when(is_refused):
    def behave(exchange):
        if is_refused(exchange):
            exchange.answer(b'{"detail": "No"}', 400)
        else:
            exchange.pass_on()

    return behave


def failed_write_ids(state):
    wait_for(lambda: set(undelivered(state)) == {"failed"})
    return [write_id for (write_id,) in rows(state, "SELECT write_id FROM changes WHERE has_failed ORDER BY number")]


@pytest.mark.slow
def test_writes_wait_out_an_outage_in_order_and_with_their_own_time(client, relay, clock, state, doctor):
    client.call("start_session", subject="Latin")
    relay.behave = down
    client.write("set_study_goal", goal="First")
    client.write("log_cards", cards=cards("telltale"))
    client.write("review_card", card="telltale", result="missed")
    client.write("set_study_goal", goal="Second")
    client.write("finish_session", **FINISH, transcript=TALK, mistakes=[MISTAKE])
    assert ledger_path(state).stat().st_mode & 0o777 == 0o600
    assert "study write(s) wait" in doctor()["writes"]
    clock.advance(3 * DAY)
    relay.behave = Exchange.pass_on

    records = notebook_of(client.api)["records"]
    assert [each["summary"] for each in records if "goal" in each["title"]] == ["First", "Second"]
    assert max(each["metadata"]["deeptutor_mcp"]["at"] for each in records) < clock.time() - 2 * DAY
    assert questions_in(client.api) == [MISTAKE["question"], "telltale"]
    assert practice_state_of(client.api, "telltale")["lapses"] == 1
    assert len(client.api.get("/api/imports/chat-history")["sessions"]) == 1


@pytest.mark.slow
def test_studying_goes_on_for_days_without_deeptutor(client, relay, clock, state, manage):
    client.write("set_study_goal", subject="Latin", path_id=client.api.new_path()["path_id"])
    client.write("log_cards", cards=cards("amo"))
    delivered(state)
    relay.behave = down
    for day in range(4):
        assert client.write("review_card", card="amo", result="free")["free_days"] == day + 1
        clock.advance(DAY)
    mistake = MISTAKE | {"knowledge_point_id": "Limits"}
    client.write("finish_session", **FINISH, mistakes=[mistake], point_results=[{"point": "导数", "result": "free"}])
    clock.advance(DAY)
    assert "DeepTutor does not answer" in client.call("start_session")["notice"]
    progress = client.call("get_progress")
    assert "readiness" in progress["missing"][0]
    assert progress["cards"]["secure"] == 1
    assert len(client.call("get_due_cards")["mistakes"]) == 1
    assert sum(len(each["card_results"]) for each in client.call("get_study_history")["sessions"]) == 4
    page = client.http.get(path_of(manage("progress-link", "pupil"))).text
    assert "DeepTutor is not answering" in page
    assert "amo" in page

    relay.behave = Exchange.pass_on
    assert practice_state_of(client.api, "amo")["review_count"] == 1
    progress = client.call("get_progress")
    assert "missing" not in progress
    assert [bool(each["observed_in_chats"]) for each in progress["paths"][0]["knowledge_points"]] == [True, True, False]


def test_a_write_that_deeptutor_refuses_blocks_nothing_and_is_shown_retried_and_discarded(
    client, relay, direct, manage, doctor, state
):
    relay.behave = refuse_when(lambda exchange: b"poison" in exchange.body)
    for number in (1, 2):
        client.write("log_cards", cards=cards(f"poison {number}", f"fine {number}"))
    retried, discarded = failed_write_ids(state)
    report = client.call("start_session")["undelivered_writes"]
    assert [each["write_id"] for each in report["latest_failures"]] == [retried, discarded]
    assert report["waiting"] == 0
    assert questions_in(direct) == ["fine 1", "fine 2"]
    assert f"writes retry {discarded}" in doctor()["writes"]
    assert "DeepTutor refused the request: No" in manage("writes")
    assert json.loads(manage("writes", "show", discarded))["waiting"][0]["front"] == "poison 2"

    relay.behave = Exchange.pass_on
    manage("writes", "discard", discarded)
    manage("writes", "retry", retried)
    assert questions_in(client.api) == ["fine 1", "fine 2", "poison 1"]
    briefing = client.call("start_session")
    assert "undelivered_writes" not in briefing
    assert briefing["due"]["new_cards"] == 4
    assert "No undelivered write" in manage("writes", "retry", retried, fails=True)


@pytest.mark.parametrize("erased", ["to the bin", "for good"])
def test_discarding_a_deletion_does_not_bring_the_card_back(client, relay, manage, state, erased):
    client.write("log_cards", cards=cards("kept"))
    client.write("finish_session", **FINISH, session_id="s", new_cards=cards("deleted"))
    delivered(state)
    relay.behave = refuse_when(lambda exchange: exchange.command == "DELETE" and ENTRIES in exchange.path)
    if erased == "to the bin":
        client.write("edit_card", card="deleted", delete=True)
    else:
        client.write("forget_session", session_id="s")
    manage("writes", "discard", *failed_write_ids(state))
    assert questions_in(client.api) == ["deleted", "kept"]
    client.api.new_question()
    assert client.call("get_progress")["cards"]["total"] == 1
    assert fronts(client.call("list_cards")["cards"]) == ["kept"]


@pytest.mark.parametrize("fault", [down, Exchange.hang_up, Exchange.wait_until_abandoned])
def test_forgetting_says_what_it_erased_whatever_becomes_of_deeptutor(client, relay, state, monkeypatch, fault):
    client.write("finish_session", **FINISH, session_id="s", new_cards=cards("a"), mistakes=[MISTAKE], transcript=TALK)
    delivered(state)
    monkeypatch.setattr("deeptutor_mcp.study.service.call.READ_SECONDS", 0.3)
    monkeypatch.setattr(publisher, "QUIET_SECONDS", 2)
    relay.behave = fault
    removed = client.write("forget_session", session_id="s")["removed"]
    relay.behave = Exchange.pass_on
    assert {"card", "mistake", "transcript"} <= {each["kind"] for each in removed}
    assert questions_in(client.api) == []
    assert client.api.get("/api/imports/chat-history")["sessions"] == []


def test_a_subject_is_deleted_while_deeptutor_hangs_and_its_copy_goes_later(client, relay, state, monkeypatch):
    client.write("finish_session", **FINISH, subject="Latin", new_cards=cards("a"), transcript=TALK)
    client.write("edit_subject", subject="Latin", archived=True)
    delivered(state)
    monkeypatch.setattr("deeptutor_mcp.study.service.call.READ_SECONDS", 0.3)
    monkeypatch.setattr(publisher, "QUIET_SECONDS", 2)
    relay.behave = Exchange.wait_until_abandoned
    deleted = client.write("edit_subject", subject="Latin", delete=True)
    relay.behave = Exchange.pass_on
    assert deleted["removed"]["cards"] == 1
    assert "DeepTutor did not answer" in deleted["notice"]
    assert questions_in(client.api) == []
    assert client.api.get("/api/notebooks")["notebooks"] == []
    assert client.api.get("/api/imports/chat-history")["sessions"] == []


@pytest.mark.parametrize("status", [500, 504])
@pytest.mark.slow
def test_a_write_that_always_crashes_or_times_out_is_given_up_only_while_deeptutor_is_up(
    client, relay, direct, state, monkeypatch, status
):
    monkeypatch.setattr("deeptutor_mcp.study.ledger.changes.FIRST_REST_SECONDS", 0)
    monkeypatch.setattr(destination, "MAX_STALLS", 3)
    client.call("start_session")
    tries = []

    def down_and_counting(exchange):
        tries.append(exchange)
        down(exchange)

    def fail_on_poison(exchange):
        if b"poison" in exchange.body:
            exchange.answer(b"", status)
        else:
            exchange.pass_on()

    relay.behave = down_and_counting
    client.write("log_cards", cards=cards("poison", "fine"))
    wait_for(lambda: len(tries) > 12)
    assert "failed" not in undelivered(state)
    relay.behave = fail_on_poison
    wait_for(lambda: undelivered(state) == ["failed"])
    assert questions_in(direct) == ["fine"]


def test_writes_wait_while_their_workspace_is_missing(client, relay, state):
    client.call("start_session")
    tries = []

    def no_workspace(exchange):
        tries.append(exchange)
        exchange.pass_on(exchange.forward(**{"x-deeptutor-workspace": "ws_gone"}))

    relay.behave = no_workspace
    client.write("log_cards", cards=cards("a"))
    wait_for(lambda: len(tries) > 3 or "failed" in undelivered(state))
    assert set(undelivered(state)) == {"waiting"}
    relay.behave = Exchange.pass_on
    assert questions_in(client.api) == ["a"]


def test_the_log_says_what_deeptutor_did_not_take(client, relay, state, caplog, monkeypatch):
    monkeypatch.setattr(delivery, "PAUSE_SECONDS", 0)
    relay.behave = refuse_when(lambda exchange: b"has sent no debrief" in exchange.body)
    client.write("log_cards", cards=cards("a"))
    client.write("review_card", card="a", result="free")
    wait_for(lambda: "DeepTutor did not take" in caplog.text)
    assert "DeepTutor did not take a change (record, INVALID_ARGUMENT)." in caplog.text


@pytest.mark.parametrize("fault", ["damaged", "from a later release", "full"])
@pytest.mark.slow
def test_with_no_usable_ledger_a_write_fails_and_saves_nothing(pupil, serve, signed_in, direct, state, doctor, fault):
    pupil.write("log_cards", cards=cards("amo"))
    serve.stop()
    fails_late = "CREATE TRIGGER full BEFORE INSERT ON records BEGIN SELECT raise(FAIL, 'disk full'); END"
    with closing(sqlite3.connect(ledger_path(state))) as db:
        db.execute(fails_late if fault == "full" else "PRAGMA user_version = 99")
    if fault == "damaged":
        ledger_path(state).write_bytes(b"not a database" * 100)
    with over_http(f"{serve(**signed_in).base_url}/mcp", pupil.key) as client:
        error = client.error("finish_session", **FINISH, new_cards=cards("amas"), confirm=True)
        assert error["message"].startswith("Nothing was saved")
        if fault == "full":
            assert client.call("get_progress")["cards"]["total"] == 1
        else:
            assert doctor()["writes"].startswith("fail")
    assert questions_in(direct) == ["amo"]


@pytest.mark.exhaustive
def test_an_undelivered_write_survives_a_kill_and_goes_to_the_account_that_sent_it(enrol, owner, state, serve, api):
    key = enrol("pupil")
    with serving(state) as service, over_http(f"{service.url}/mcp", key) as client:
        client.write("log_cards", subject="Theirs alone", cards=cards("word"))
        service.popen.kill()
    serve(**owner)
    delivered(state)
    assert notebook_of(enrol.api)["name"] == "Theirs alone"
    assert questions_in(enrol.api) == ["word"]
    assert "Theirs alone" not in json.dumps(api.get("/api/notebooks"))


def test_the_demo_is_never_given_the_owners_writes(in_memory, state, signed_in, api):
    with in_memory(DEEPTUTOR_BASE_URL=FAKE_DEEPTUTOR) as client:
        client.write("set_study_goal", subject="Not for the demo", goal="G")
    with in_memory(**signed_in, DEEPTUTOR_HOME=state / "deeptutor/demo") as demo:
        assert "Not for the demo" not in json.dumps(demo.call("start_session"))
    assert "Not for the demo" not in json.dumps(api.get("/api/notebooks"))
    assert set(undelivered(state)) == {"waiting"}


@pytest.mark.exhaustive
def test_two_processes_lose_nothing_to_each_other(in_memory, state, owner, enrol):
    enrol("pupil")
    signed_in = owner | {"DEEPTUTOR_USERNAME": enrol.username, "DEEPTUTOR_TOKEN": enrol.api.token}
    api = enrol.api.after_deliveries_of(state)
    stdio = StdioServerParameters(
        command=sys.executable, args=["-m", "deeptutor_mcp"], env=environment(state, **signed_in)
    )
    with in_memory(**signed_in) as one, connected(stdio) as other, ThreadPoolExecutor(2) as pool:

        def at_once(first, second):
            calls = [
                pool.submit(client.reply, tool, confirm=True, **arguments)
                for client, (tool, arguments) in ((one, first), (other, second))
            ]
            return [each.result() for each in calls]

        for number in range(6):
            goal = {"goal": f"Goal {number}"}
            mission = {"mission": f"Mission {number}"}
            at_once(("set_study_goal", goal), ("set_study_goal", mission))
            assert (goal | mission).items() <= one.call("start_session")["goal"].items()

        one.write("log_cards", cards=cards(*"abcd"))
        for front in "ab":
            row = entry_of(api, front)
            edit = {"question_id": row["question_id"], "origin_ref": row["origin_ref"], "question": f"Edited {front}"}
            at_once(("review_card", {"card": row["question_id"], "result": "missed"}), ("upsert_question_entry", edit))
            assert practice_state_of(api, f"Edited {front}")["lapses"] == 1
        for front in "cd":
            deletion = {"entry_id": entry_of(api, front)["id"]}
            at_once(("review_card", {"card": front, "result": "missed"}), ("delete_question_entry", deletion))
        assert one.call("get_progress")["cards"]["total"] == 2
        assert questions_in(api) == ["Edited a", "Edited b"]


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
    delivered(state, 300)
    assert pupil.api.get(ENTRIES)["total"] == 150
    progress = pupil.call("get_progress")
    assert progress["cards"]["shaky"] == 100
    assert progress["mistakes"]["open_misconceptions"] == 50
