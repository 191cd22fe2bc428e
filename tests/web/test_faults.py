"""The service is killed or stopped, or its clients misbehave, while it writes to a real DeepTutor."""

import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from tests.support.ledger import delivered, undelivered
from tests.support.load import PROTOCOLS, call, raw_request, record_for, socket_to, under_load
from tests.support.relay import relay_to
from tests.support.service import bearer, call_of, http_client, is_listening, serving, wait_for
from tests.support.whole_finish import WHOLE, everything_stored

pytestmark = pytest.mark.exhaustive


@pytest.fixture
def relay(deeptutor):
    with relay_to(deeptutor.url) as relay:
        yield relay


@pytest.fixture
def start(state, owner, relay):
    @contextmanager
    def start(key):
        variables = {"DEEPTUTOR_BASE_URL": relay.url, "DEEPTUTOR_MCP_RATE_LIMIT": 0}
        with serving(state, **owner | variables) as process, http_client(process.url, headers=bearer(key)) as http:
            yield process, http
        assert "Traceback" not in process.output()

    return start


@contextmanager
def holding_writes(relay):
    """Yields the list of those that are held."""

    def behave(exchange):
        if "add-record" in exchange.path:
            held.append(exchange)
            released.wait(60)
        exchange.pass_on()

    held = []
    released = threading.Event()
    relay.behave = behave
    try:
        yield held
    finally:
        released.set()


def test_killed_while_a_finish_is_delivered(start, relay, api, new_workspace, manage, connection, state):
    key = manage("add", "pupil")

    def outcome(kill_at):
        """Everything stored in the end, and the number of writes that the first process sent."""
        workspace = new_workspace()
        writes = []
        manage("set", "pupil", "--workspace", workspace, **connection)
        course_id = api.post("/api/courses", workspace, name="Course")["course"]["id"]

        def behave(exchange):
            answer = exchange.forward()
            if exchange.command != "GET":
                writes.append(exchange)
            if len(writes) == kill_at and process.popen.poll() is None:
                process.popen.kill()
                process.popen.wait()
            exchange.pass_on(answer)

        with start(key) as (process, http):
            assert call(http, "set_study_goal", subject="Calculus", course_id=course_id, confirm=True)[0] == "ok"
            delivered(state)
            relay.behave = behave
            assert call(http, "finish_session", **WHOLE)[0] == "ok"
            wait_for(lambda: process.popen.poll() is not None if kill_at else not undelivered(state))
        del relay.behave
        patient = api.within(workspace).after_deliveries_of(state)
        with start(key) as (_, http):
            stored = everything_stored(patient)
            assert call(http, "finish_session", **WHOLE)[0] == "ok"
            assert everything_stored(patient) == stored
        return stored, len(writes)

    whole, count = outcome(None)
    for kill_at in random.Random(8).sample(range(1, count), 3):
        assert outcome(kill_at)[0] == whole, f"killed after write {kill_at}"


def test_sigterm_finishes_the_calls_in_flight_and_an_abandoned_one(start, relay, manage, api):
    key, notebook_id = manage("rotate"), api.new_notebook()
    with start(key) as (process, http), ThreadPoolExecutor(5) as pool:
        assert call(http, "list_courses")[0] == "ok"
        with holding_writes(relay) as held:
            calls = [
                pool.submit(call, http, "add_notebook_record", **record_for(notebook_id, str(n))) for n in range(5)
            ]
            with socket_to(process.url) as leaving:
                leaving.sendall(raw_request(key, call_of("add_notebook_record", **record_for(notebook_id, "5"))))
                wait_for(lambda: len(held) == 6)
            process.popen.terminate()
            wait_for(lambda: not is_listening(http.base_url.port))
        assert [each.result()[0] for each in calls] == ["ok"] * 5
        assert process.popen.wait(60) == 0
    assert sorted(record["title"] for record in api.records(notebook_id)) == list("012345")


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_clients_that_leave_or_send_slowly(start, relay, manage, api, protocol):
    def request(title):
        return raw_request(key, call_of("add_notebook_record", **record_for(notebook_id, title)), protocol)

    key, notebook_id, chance = manage("rotate"), api.new_notebook(), random.Random(8)
    with start(key) as (process, http):
        with holding_writes(relay) as held, socket_to(process.url) as leaving:
            leaving.sendall(request("repeated"))
            wait_for(lambda: held)
            leaving.close()
        assert call(http, "add_notebook_record", **record_for(notebook_id, "repeated"))[0] == "ok"
        with under_load(process.url, manage("add", "steady"), api.new_notebook(), clients=2) as load:
            # More than the places in flight, each of which must be given back.
            for _ in range(150):
                with socket_to(process.url) as leaving:
                    leaving.sendall(request("cut")[: -chance.randrange(1, len(request("cut")))])
            with socket_to(process.url) as slow:
                for start_at in range(0, len(whole := request("slow")), 20):
                    slow.sendall(whole[start_at : start_at + 20])
                    time.sleep(0.03)
                assert slow.recv(100).startswith(b"HTTP/1.1 200")
            load.wait_for(5)
    assert load.errors == set()
    load.check_against(api)
    assert [record["title"] for record in api.records(notebook_id)] == ["repeated", "slow"]
