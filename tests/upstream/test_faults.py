"""DeepTutor fails under load. Afterwards the service answers, and each acknowledged write is stored exactly once."""

import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from deeptutor_mcp.embedded.instance import EmbeddedDeepTutor
from deeptutor_mcp.upstream.http import CONNECTIONS
from tests.support.deeptutor import owners_api, sign_in_to
from tests.support.load import call, record_for, under_load
from tests.support.relay import relay_to
from tests.support.service import bearer, wait_for

pytestmark = pytest.mark.exhaustive

UNKNOWN = "WRITE_OUTCOME_UNKNOWN"


def hang(exchange):
    exchange.wait_until_abandoned()


def drip(exchange):
    exchange.answer(b"", headers="content-length: 1000\r\n")
    for _ in range(600):
        exchange.wfile.write(b" ")
        time.sleep(0.1)


def html(exchange):
    exchange.answer(b"<!doctype html><h1>Maintenance</h1>")


def half_a_body(exchange):
    exchange.answer(b'{"success": true, "rec')


def without_end(exchange):
    exchange.answer(b"[", headers="")
    for _ in range(500):
        exchange.wfile.write(b"0," * 2**19)


@pytest.mark.parametrize(
    ("fault", "seconds", "code", "cause"),
    [
        (hang, 3, "DEEPTUTOR_TIMEOUT", "did not answer within 3 seconds"),
        (drip, 3, "DEEPTUTOR_TIMEOUT", "did not answer within 3 seconds"),
        (html, 20, "DEEPTUTOR_ERROR", "was not DeepTutor's JSON"),
        (half_a_body, 20, "DEEPTUTOR_ERROR", "was not DeepTutor's JSON"),
        (without_end, 20, "REPLY_TOO_LARGE", "larger than 32 MiB"),
    ],
)
def test_a_bad_answer_now_and_then(serve, manage, owner, api, deeptutor, fault, seconds, code, cause):
    chance = random.Random(8)

    def behave(exchange):
        if is_over or "/auth/" in exchange.path or chance.random() > 0.15:
            return exchange.pass_on()
        # Half the time DeepTutor has done the work.
        if chance.random() < 0.5:
            exchange.forward()
        return fault(exchange)

    is_over, key = False, manage("rotate")
    with relay_to(deeptutor.url) as relay:
        relay.behave = behave
        http = serve(**owner | {"DEEPTUTOR_BASE_URL": relay.url}, DEEPTUTOR_TIMEOUT=seconds, DEEPTUTOR_MCP_RATE_LIMIT=0)
        with under_load(http.base_url, key, api.new_notebook()) as load:
            load.wait_for(4, UNKNOWN)
            wait_for(lambda: code in dict(load.reads))
            is_over = True
            load.wait_for(10)
    assert {each for each, _ in load.errors} == {code, UNKNOWN}
    assert [message for _, message in load.errors if cause not in message] == []
    load.check_against(api)


def test_killed_and_restarted(serve, manage, deeptutor_python, tmp_path):
    key = manage("rotate")
    with EmbeddedDeepTutor(deeptutor_python, tmp_path / "home") as deeptutor, closing(owners_api(deeptutor)) as api:
        http = serve(**sign_in_to(deeptutor), DEEPTUTOR_MCP_RATE_LIMIT=0)
        with under_load(http.base_url, key, api.new_notebook()) as load:
            for _ in range(2):
                load.wait_for(20)
                deeptutor.process.kill()
                load.wait_for(1, "DEEPTUTOR_UNREACHABLE")
            load.wait_for(20)
        assert {code for code, _ in load.errors} <= {"DEEPTUTOR_UNREACHABLE", UNKNOWN}
        assert all("cannot be reached" in message or "broke" in message for _, message in load.errors)
        load.check_against(api)


@pytest.mark.parametrize("as_pupil", [False, True])
def test_a_token_that_expires_under_fifty_waiting_calls(serve, manage, owner, api, deeptutor, enrol, as_pupil):
    key = enrol("pupil") if as_pupil else manage("rotate")
    api = enrol.api if as_pupil else api
    notebook_id, sign_ins, waiting, released = api.new_notebook(), [], [], threading.Event()

    with relay_to(deeptutor.url) as relay, ThreadPoolExecutor(50) as pool:
        http = serve(**owner | {"DEEPTUTOR_BASE_URL": relay.url})
        http.headers.update(bearer(key))
        tokens = set()
        relay.behave = lambda exchange: (tokens.add(exchange.headers["authorization"]), exchange.pass_on())
        assert call(http, "list_courses")[0] == "ok"
        # Tokens from the same second are equal.
        time.sleep(1.1)

        def expire(exchange):
            if exchange.path == "/api/auth/login":
                sign_ins.append(exchange)
            elif exchange.headers["authorization"] in tokens:
                waiting.append(exchange)
                released.wait(60)
                return exchange.pass_on(exchange.forward(authorization="Bearer expired"))
            return exchange.pass_on()

        relay.behave = expire
        calls = [pool.submit(call, http, "add_notebook_record", **record_for(notebook_id, str(n))) for n in range(50)]
        wait_for(lambda: len(waiting) == CONNECTIONS)
        released.set()
        assert {each.result()[0] for each in calls} == {"ok"}
    assert len(sign_ins) == 1
    assert sorted(int(record["title"]) for record in api.records(notebook_id)) == list(range(50))
