"""What a model is told when DeepTutor misbehaves."""

import asyncio
import json

import httpx
import pytest

from tests.support.client import error_of, structured

UNKNOWN = "WRITE_OUTCOME_UNKNOWN"


def answer(status, **content):
    return lambda _: httpx.Response(status, **content)


async def hang(_):
    await asyncio.Event().wait()


@pytest.mark.parametrize(
    ("fault", "read", "write"),
    [
        (httpx.ConnectError, "DEEPTUTOR_UNREACHABLE", "DEEPTUTOR_UNREACHABLE"),
        (httpx.RemoteProtocolError, "DEEPTUTOR_UNREACHABLE", UNKNOWN),
        (hang, "DEEPTUTOR_TIMEOUT", UNKNOWN),
        (answer(502, html="<h1>Bad gateway</h1>"), "DEEPTUTOR_UNREACHABLE", UNKNOWN),
        (answer(500, json={"detail": "KeyError: sk-secret"}), "DEEPTUTOR_ERROR", UNKNOWN),
        (answer(200, html="<h1>sk-secret</h1>"), "DEEPTUTOR_ERROR", UNKNOWN),
        (answer(200, content=b'{"notebooks": ['), "DEEPTUTOR_ERROR", UNKNOWN),
        (answer(200, content=b"[" * 100_000), "DEEPTUTOR_ERROR", UNKNOWN),
        (answer(200, json="text"), "DEEPTUTOR_ERROR", UNKNOWN),
        (answer(302, headers={"Location": "/login"}), "DEEPTUTOR_ERROR", "DEEPTUTOR_ERROR"),
        (answer(404, html="<h1>Not found</h1>"), "DEEPTUTOR_ERROR", "DEEPTUTOR_ERROR"),
        (answer(404, json={"detail": "Not Found"}), "DEEPTUTOR_ROUTE_MISSING", "DEEPTUTOR_ROUTE_MISSING"),
        (answer(405, json={"detail": "Method Not Allowed"}), "DEEPTUTOR_ROUTE_MISSING", "DEEPTUTOR_ROUTE_MISSING"),
        (answer(404, json={"detail": "Notebook not found"}), "NOT_FOUND", "NOT_FOUND"),
        (answer(403, json={"detail": "No"}), "FORBIDDEN", "FORBIDDEN"),
        (answer(401, json={"detail": "No"}), "DEEPTUTOR_SIGN_IN_FAILED", "DEEPTUTOR_SIGN_IN_FAILED"),
        (answer(409, json={"detail": {"message": "Bad /srv/sk-secret/n.json"}}), "CONFLICT", "CONFLICT"),
        (answer(422, json={"detail": [{"loc": ["body", "name"], "msg": "Bad"}]}), *["INVALID_ARGUMENT"] * 2),
    ],
)
def test_each_fault_has_its_code_and_no_write_is_sent_twice(in_memory, upstream, fault, read, write):
    sent = []

    async def count_then_fail(request):
        sent.append(request.method)
        if isinstance(fault, type):
            raise fault("fault")
        response = fault(request)
        return await response if asyncio.iscoroutine(response) else response

    upstream.route().side_effect = count_then_fail
    with in_memory(DEEPTUTOR_TIMEOUT=0.3) as client:
        errors = [client.error("list_notebooks"), client.error("create_notebook", name="N", confirm=True)]
    assert [error["code"] for error in errors] == [read, write]
    assert sent.count("POST") == 1
    assert "sk-secret" not in json.dumps(errors)


def test_a_read_survives_one_dead_connection(mocked, upstream):
    upstream.route().side_effect = [httpx.ReadError, httpx.Response(200, json={"notebooks": []})]
    assert mocked.call("list_notebooks") == {"notebooks": []}


def test_the_deadline_holds_whatever_the_timeout(in_memory, upstream, monkeypatch):
    monkeypatch.setattr("deeptutor_mcp.catalog.runner.DEADLINE_SECONDS", 0.1)
    upstream.route().side_effect = hang
    with in_memory(DEEPTUTOR_TIMEOUT=600) as client:
        assert client.error("learning_overview")["code"] == "DEEPTUTOR_TIMEOUT"
        assert client.error("create_notebook", name="N", confirm=True)["code"] == UNKNOWN
        # This one was still reading the entry that it meant to merge with.
        error = client.error("upsert_question_entry", question_id="q", question="Q", confirm=True)
        assert error["code"] == "DEEPTUTOR_TIMEOUT"


def test_a_crash_is_logged_and_not_sent(mocked, upstream, caplog):
    upstream.route().respond(json={})
    error = mocked.error("list_mastery_paths")
    assert error["code"] == "INTERNAL_ERROR"
    assert "topics" not in error["message"]
    assert "KeyError: 'topics'" in caplog.text
    record = {"notebook_id": "n", "title": "T", "user_query": "", "output": "", "summary": "S", "confirm": True}
    assert mocked.error("add_notebook_record", **record)["code"] == UNKNOWN


def test_what_json_cannot_carry_is_replaced(mocked, upstream):
    upstream.route().respond(content=b'{"name": "cut \\ud83d", "score": NaN}')
    assert mocked.call("list_notebooks") == {"name": "cut \ufffd", "score": None}


def test_independent_reads_run_together(mocked, upstream):
    all_arrived = asyncio.Barrier(3)

    async def wait_for_the_others(_):
        await all_arrived.wait()
        return httpx.Response(200, json={"courses": []})

    upstream.route().side_effect = wait_for_the_others
    assert mocked.call("learning_overview")["courses"] == []


def test_analytics_say_which_span_their_sources_cover(mocked, upstream):
    daily = [{"date": f"2026-01-0{day}", "reviews": day} for day in range(1, 8)]
    upstream.route().respond(json={"days": 7, "daily": daily, "totals": {"reviews": 28}, "sources": []})
    report = mocked.call("practice_analytics", days=2)
    assert (report["start_date"], report["totals"], report["sources_days"]) == ("2026-01-06", {"reviews": 13}, 7)


@pytest.fixture
def with_password(in_memory, tmp_path):
    (tmp_path / "password").write_text("password\n")
    with in_memory(DEEPTUTOR_USERNAME="owner", DEEPTUTOR_PASSWORD_FILE=tmp_path / "password") as client:
        yield client


def test_waiting_calls_share_one_sign_in_each_time_the_token_dies(with_password, upstream):
    valid = "first"

    async def log_in(_):
        await asyncio.sleep(0.05)
        return httpx.Response(200, json={}, headers={"Set-Cookie": f"dt_token={valid}; HttpOnly"})

    def check_token(request):
        assert "cookie" not in request.headers
        return httpx.Response(200 if request.headers.get("authorization") == f"Bearer {valid}" else 401, json={})

    login = upstream.post("/api/auth/login").mock(side_effect=log_in)
    upstream.route().side_effect = check_token
    for sign_ins in (1, 2):
        assert all(map(structured, with_password.at_once([("list_notebooks", {})] * 50)))
        assert login.call_count == sign_ins
        valid = "second"


def test_a_wrong_password_is_tried_once_for_a_burst(with_password, upstream, monkeypatch):
    monkeypatch.setattr("deeptutor_mcp.upstream.login.RETRY_SIGN_IN_SECONDS", 600)
    login = upstream.post("/api/auth/login").respond(401, json={})
    upstream.route().respond(401, json={})
    replies = with_password.at_once([("list_notebooks", {})] * 20)
    assert {error_of(reply)["code"] for reply in replies} == {"DEEPTUTOR_SIGN_IN_FAILED"}
    assert login.call_count == 1


def test_a_broken_sign_in_leaves_no_doubt_about_the_write(with_password, upstream):
    upstream.post("/api/auth/login").side_effect = httpx.ReadError
    upstream.route().respond(401, json={})
    assert with_password.error("create_notebook", name="N", confirm=True)["code"] == "DEEPTUTOR_UNREACHABLE"
