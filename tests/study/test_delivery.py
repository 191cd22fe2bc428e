"""Study writes while DeepTutor is away, and from two processes at once."""

import json
import sqlite3
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import pytest
from mcp import StdioServerParameters

from deeptutor_mcp.study.ledger.database import LEDGER_FILE
from tests.study.test_loop import FINISH, MISTAKE, TALK, cards, notebook_of, practice_of
from tests.support.client import connected, over_http
from tests.support.deeptutor import ENTRIES
from tests.support.ledger import delivered, outbox
from tests.support.relay import Exchange, relay_to
from tests.support.service import FAKE_DEEPTUTOR, environment, path_of, serving, wait_for


@pytest.fixture
def relay(deeptutor):
    with relay_to(deeptutor.url) as relay:
        yield relay


@pytest.fixture
def client(pupil, serve, signed_in, relay):
    """The pupil, through a service whose line to DeepTutor can be cut. It alone runs."""
    serve.stop()
    http = serve(**signed_in | {"DEEPTUTOR_BASE_URL": relay.url})
    with over_http(f"{http.base_url}/mcp", pupil.key) as client:
        client.api, client.http = pupil.api, http
        yield client


def down(exchange):
    exchange.answer(b"", 503)


def everything_in(folder):
    return b"".join(file.read_bytes() for file in folder.rglob("*") if file.is_file())


@pytest.mark.slow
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
    assert (replies[2]["card_status"], replies[4]["mistakes"][0]["status"]) == ("shaky", "saved")
    assert (state / LEDGER_FILE).stat().st_mode & 0o777 == 0o600
    assert doctor()["writes"].startswith("note: 5 study write(s) wait")
    clock.advance(3 * 86400)
    relay.behave = Exchange.pass_on
    delivered(state)
    briefing = client.call("start_session")
    assert (briefing["goal"]["goal"], briefing["plan"]["focus"][0]["status"]) == ("Second", "shaky")
    assert briefing["recent_debriefs"][0]["date"] < briefing["today"]
    assert [each["summary"] for each in notebook_of(client.api)["records"] if "goal" in each["title"]] == [
        "First",
        "Second",
    ]
    # DeepTutor owns conversations, so their text does not stay.
    assert TALK[0]["content"].encode() not in everything_in(state)
    held = replies[1]["added"][0]["id"]
    assert client.write("review_card", card=held, result="free")["id"] == briefing["plan"]["focus"][0]["id"] != held


@pytest.mark.slow
def test_studying_goes_on_for_days_without_deeptutor(client, relay, clock, state, manage, serve):
    path = client.api.new_path()
    client.write("set_study_goal", subject="Latin", path_id=path["path_id"])
    card = client.write("log_cards", cards=cards("amo"))["added"][0]["id"]
    relay.behave = down
    for day in range(4):
        assert client.write("review_card", card="amo", result="free")["free_days"] == day + 1
        clock.advance(86400)
    client.write(
        "finish_session",
        **FINISH,
        mistakes=[MISTAKE | {"knowledge_point_id": "Limits"}],
        point_results=[{"point": "导数", "result": "free"}],
    )
    clock.advance(86400)
    replies = {
        tool: client.call(tool)
        for tool in ("start_session", "get_due_cards", "get_progress", "get_study_history", "list_misconceptions")
    }
    assert all("DeepTutor does not answer" in each["notice"] and each["missing"] for each in replies.values())
    assert "readiness" in replies["get_progress"]["missing"][0]
    assert (replies["get_progress"]["cards"]["secure"], len(replies["get_due_cards"]["mistakes"])) == (1, 1)
    assert sum(len(each["card_results"]) for each in replies["get_study_history"]["sessions"]) == 4
    page = client.http.get(path_of(manage("progress-link", "pupil")))
    assert (page.status_code, "DeepTutor is not answering" in page.text, "amo" in page.text) == (200, True, True)
    assert client.error("edit_card", card="amas", delete=True, confirm=True)["code"] == "NOT_FOUND"

    relay.behave = Exchange.pass_on
    delivered(state)
    progress = client.call("get_progress")
    assert ("missing" in progress, progress["cards"]["secure"], practice_of(client.api, card)["review_count"]) == (
        False,
        1,
        1,
    )
    assert [bool(each["observed_in_chats"]) for each in progress["paths"][0]["knowledge_points"]] == [True, True, False]


def test_a_write_that_deeptutor_refuses_blocks_nothing_and_is_shown_retried_and_discarded(
    client, relay, manage, doctor
):
    def refuse_poison(exchange):
        exchange.answer(b'{"detail": "No"}', 400) if b"poison" in exchange.body else exchange.pass_on()

    relay.behave = refuse_poison
    lost, doomed = (client.write("log_cards", cards=cards(f"poison {n}", f"fine {n}")) for n in (1, 2))
    assert "DeepTutor did not take its copy" in lost["notice"]
    briefing = client.call("start_session")
    report = briefing["undelivered_writes"]
    assert [each["write_id"] for each in report["latest_failures"]] == [lost["write_id"], doomed["write_id"]]
    assert (report["waiting"], briefing["due"]["new_cards"], client.api.get(ENTRIES)["total"]) == (0, 4, 2)
    assert f"writes retry {doomed['write_id']}" in doctor()["writes"]
    assert "DeepTutor refused the request: No" in manage("writes")
    assert json.loads(manage("writes", "show", doomed["write_id"]))["waiting"][0]["front"] == "poison 2"
    relay.behave = Exchange.pass_on
    manage("writes", "discard", doomed["write_id"])
    manage("writes", "retry", lost["write_id"])
    briefing = client.call("start_session")
    assert ("undelivered_writes" in briefing, briefing["due"]["new_cards"], client.api.get(ENTRIES)["total"]) == (
        False,
        4,
        3,
    )
    assert "No undelivered write" in manage("writes", "retry", lost["write_id"], fails=True)


@pytest.mark.parametrize("status", [500, 504])
@pytest.mark.slow
def test_a_write_that_always_crashes_or_times_out_is_given_up_only_while_deeptutor_is_up(
    client, relay, state, monkeypatch, status
):
    for name, value in {"FIRST_RETRY_SECONDS": 0, "MAX_STALLS": 3}.items():
        monkeypatch.setattr(f"deeptutor_mcp.study.sync.courier.{name}", value)
    relay.behave = down
    client.write("log_cards", cards=cards("poison", "fine"))
    for _ in range(4):
        client.call("start_session")
    assert "failed" not in outbox(state)
    relay.behave = lambda exchange: exchange.answer(b"", status) if b"poison" in exchange.body else exchange.pass_on()
    wait_for(lambda: outbox(state) == ["failed"])
    assert [row["question"] for row in client.api.get(ENTRIES)["items"]] == ["fine"]


def test_a_slow_deeptutor_costs_a_call_only_a_moment(client, relay, state, monkeypatch):
    client.write("log_cards", cards=cards("amo"))
    for name in ("LOOK_SECONDS", "LOOK_AGAIN_SECONDS"):
        monkeypatch.setattr(f"deeptutor_mcp.study.sync.link.{name}", 0.2)
    relay.behave = Exchange.wait_until_abandoned
    assert client.write("review_card", card="amo", result="missed")["status"] == "queued"
    assert client.call("get_progress")["cards"]["shaky"] == 1


@pytest.mark.parametrize("fault", ["damaged", "from a later release", "full"])
@pytest.mark.slow
def test_with_no_usable_ledger_a_write_fails_and_saves_nothing(client, state, doctor, fault):
    client.write("log_cards", cards=cards("amo"))
    with closing(sqlite3.connect(state / LEDGER_FILE)) as db:
        fails_late = "CREATE TRIGGER full BEFORE INSERT ON records BEGIN SELECT raise(FAIL, 'disk full'); END"
        db.execute(fails_late if fault == "full" else "PRAGMA user_version = 99")
    if fault == "damaged":
        (state / LEDGER_FILE).write_bytes(b"not a database" * 100)
    error = client.error("finish_session", **FINISH, new_cards=cards("amas"), confirm=True)
    assert (error["message"].startswith("Nothing was saved"), client.api.get(ENTRIES)["total"]) == (True, 1)
    if fault == "full":
        assert client.call("get_progress")["cards"]["total"] == 1
    else:
        assert doctor()["writes"].startswith("fail")


@pytest.mark.exhaustive
def test_a_queued_write_survives_a_kill_and_goes_to_the_account_that_sent_it(enrol, owner, state, serve, api):
    key = enrol("pupil")
    with serving(state) as service, over_http(f"{service.url}/mcp", key) as client:
        assert client.write("log_cards", subject="Theirs alone", cards=cards("word"))["status"] == "queued"
        service.popen.kill()
    serve(**owner)
    delivered(state)
    assert (notebook_of(enrol.api)["name"], enrol.api.get(ENTRIES)["total"]) == ("Theirs alone", 1)
    assert "Theirs alone" not in json.dumps(api.get("/api/notebooks"))


def test_the_demo_is_never_given_the_owners_writes(in_memory, state, signed_in, api):
    with in_memory(DEEPTUTOR_BASE_URL=FAKE_DEEPTUTOR) as client:
        client.write("set_study_goal", subject="Not for the demo", goal="G")
    with in_memory(**signed_in, DEEPTUTOR_HOME=state / "deeptutor/demo") as demo:
        assert "Not for the demo" not in json.dumps(demo.call("start_session"))
    assert set(outbox(state)) == {"waiting"}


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
    assert outbox(state) == []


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
    progress = pupil.call("get_progress")
    assert (progress["cards"]["shaky"], progress["mistakes"]["open_misconceptions"]) == (100, 50)
