"""The connections to DeepTutor, against real sockets."""

import asyncio
import socket
import ssl
import struct
import threading
import time

import pytest
import trustme
import uvloop
from starlette.responses import JSONResponse
from starlette.routing import Route, Router

from deeptutor_mcp.errors import ToolError
from deeptutor_mcp.upstream.http import LARGE_BYTES, Connection
from deeptutor_mcp.web.app import create_app
from tests.support.client import over_http
from tests.support.relay import relay_to
from tests.support.service import FAKE_DEEPTUTOR, in_thread, wait_for

pytestmark = pytest.mark.versioned

EMPTY = b'{"notebooks":[]}'


@pytest.fixture
def relay():
    with relay_to() as relay:
        yield relay


@pytest.fixture
def client(in_memory, relay):
    with in_memory(DEEPTUTOR_BASE_URL=f"{relay.url}/under") as client:
        yield client


@pytest.mark.parametrize(
    ("wire", "closes", "connections"),
    [
        (b"200 OK\r\ncontent-length: 16\r\n\r\n" + EMPTY, False, 1),
        (b"200 OK\r\ntransfer-encoding: chunked\r\n\r\n1\r\n{\r\nf\r\n" + EMPTY[1:] + b"\r\n0\r\n\r\n", False, 1),
        (b"103 Early Hints\r\n\r\nHTTP/1.1 200 OK\r\ncontent-length: 16\r\n\r\n" + EMPTY, False, 1),
        (b"200 OK\r\nconnection: close\r\ncontent-length: 16\r\n\r\n" + EMPTY, False, 3),
        (b"200 OK\r\n\r\n" + EMPTY, True, 3),
    ],
    ids=["a length", "chunks", "a hint first", "asks to close", "ends by closing"],
)
def test_each_framing_reads_the_same_and_only_a_clean_connection_is_used_again(
    client, relay, wire, closes, connections
):
    def behave(exchange):
        seen.append((exchange.path, exchange.client_address))
        exchange.wfile.write(b"HTTP/1.1 " + wire)
        exchange.close_connection = closes

    seen, relay.behave = [], behave
    assert [client.call("list_notebooks") for _ in range(3)] == [{"notebooks": []}] * 3
    assert ({path for path, _ in seen}, len(set(seen))) == ({"/under/api/notebooks"}, connections)


@pytest.mark.parametrize(
    "wire",
    [
        b"",
        b"SSH-2.0\r\n\r\n",
        b"HTTP/1.1 200 OK\r\nx: " + b"y" * 10**6,
        b"HTTP/1.1 101 -\r\n\r\n",
        b"HTTP/1.1 200 OK\r\ncontent-length: 99\r\n\r\n{}",
    ],
    ids=["nothing", "not HTTP", "an endless header", "an upgrade", "short of its length"],
)
def test_a_broken_answer_is_never_taken_and_a_write_never_sent_again(client, relay, wire):
    def behave(exchange):
        methods.append(exchange.command)
        exchange.hang_up()
        exchange.wfile.write(wire)

    methods, relay.behave = [], behave
    assert "connection to DeepTutor broke" in client.error("list_notebooks")["message"]
    assert client.error("delete_notebook", notebook_id="n", confirm=True)["code"] == "WRITE_OUTCOME_UNKNOWN"
    assert methods == ["GET", "GET", "DELETE"]


def test_a_late_answer_is_not_given_to_the_next_call(in_memory, relay):
    def behave(exchange):
        if exchange.path == "/api/books":
            time.sleep(1.5)
        exchange.answer(b'{"asked":"%b"}' % exchange.path.encode())

    relay.behave = behave
    with in_memory(DEEPTUTOR_BASE_URL=relay.url, DEEPTUTOR_TIMEOUT=1) as client:
        assert client.error("list_books")["code"] == "DEEPTUTOR_TIMEOUT"
        assert client.call("list_notebooks") == {"asked": "/api/notebooks"}


def test_a_connection_is_not_used_once_deeptutor_may_be_closing_it(in_memory, relay, monkeypatch):
    monkeypatch.setattr("deeptutor_mcp.upstream.http.IDLE_SECONDS", 0)
    ports, relay.behave = set(), lambda exchange: (ports.add(exchange.client_address), exchange.answer(EMPTY))
    with in_memory(DEEPTUTOR_BASE_URL=relay.url) as client:
        assert client.call("list_notebooks") == client.call("list_notebooks")
    assert len(ports) == 2


def test_no_proxy_variable_redirect_or_cookie_is_followed(in_memory, relay, monkeypatch):
    def behave(exchange):
        seen.append((exchange.path, exchange.headers["cookie"]))
        exchange.answer(b"", 307, "location: /elsewhere\r\nset-cookie: dt_token=theirs\r\ncontent-length: 0\r\n")

    seen, relay.behave = [], behave
    for name in ("HTTP_PROXY", "ALL_PROXY", "http_proxy"):
        monkeypatch.setenv(name, FAKE_DEEPTUTOR)
    with in_memory(DEEPTUTOR_BASE_URL=relay.url) as client:
        assert {client.error("list_notebooks")["code"] for _ in range(2)} == {"DEEPTUTOR_ERROR"}
    assert seen == [("/api/notebooks", None)] * 2


def test_it_serves_under_uvloop(make_settings, manage, relay):
    key, loops = manage("rotate"), []
    app = create_app(make_settings(DEEPTUTOR_BASE_URL=relay.url))

    async def noting_the_loop(scope, receive, send):
        loops.append(type(asyncio.get_running_loop()).__module__)
        await app(scope, receive, send)

    relay.behave = lambda exchange: exchange.answer(EMPTY)
    with in_thread(noting_the_loop, loop="uvloop") as url, over_http(f"{url}/mcp", key) as client:
        assert client.call("list_notebooks") == {"notebooks": []}
    assert set(loops) == {"uvloop"}


@pytest.mark.parametrize("run", [asyncio.run, uvloop.run], ids=["asyncio", "uvloop"])
@pytest.mark.parametrize("turns", range(4))
def test_a_reset_at_any_turn_of_the_loop_while_connecting_means_unreachable(run, turns):
    async def reset(listener):
        accepted, _ = await asyncio.get_running_loop().sock_accept(listener)
        for _ in range(turns):
            await asyncio.sleep(0)
        # Closing with no time to linger sends a reset, as the kernel does for a killed DeepTutor.
        accepted.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        accepted.close()

    async def ask(listener):
        listener.setblocking(False)
        connection = Connection(f"http://127.0.0.1:{listener.getsockname()[1]}", 20)
        await asyncio.gather(reset(listener), connection.exchange("GET", "/", {}))

    with socket.create_server(("127.0.0.1", 0)) as listener, pytest.raises(ToolError) as raised:
        run(ask(listener))
    assert raised.value.code == "DEEPTUTOR_UNREACHABLE"


def test_tls_is_verified(in_memory, tmp_path, monkeypatch):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "trusted.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "server.pem")
    app = Router([Route("/api/notebooks", JSONResponse({"notebooks": []}))])
    with in_thread(app, ssl_certfile=tmp_path / "server.pem") as plain:
        url = plain.replace("http", "https")
        with in_memory(DEEPTUTOR_BASE_URL=url) as client:
            assert "certificate is not trusted" in client.error("list_notebooks")["message"]
        monkeypatch.setenv(ssl.get_default_verify_paths().openssl_cafile_env, str(tmp_path / "trusted.pem"))
        with in_memory(DEEPTUTOR_BASE_URL=url) as client:
            assert client.call("list_notebooks") == client.call("list_notebooks") == {"notebooks": []}
        with in_memory(DEEPTUTOR_BASE_URL=url.replace("127.0.0.1", "localhost")) as client:
            assert "certificate is not trusted" in client.error("list_notebooks")["message"]


def test_stalled_large_answers_do_not_hold_up_another(client, relay):
    def behave(exchange):
        if exchange.path.endswith("/books"):
            exchange.answer(b" " * 2 * LARGE_BYTES, headers="")
            stalled.append(exchange)
            released.wait(60)
            return exchange.hang_up()
        return exchange.answer(EMPTY.ljust(2 * LARGE_BYTES))

    stalled, released, relay.behave = [], threading.Event(), behave
    calls = [client.portal.start_task_soon(client.client.call_tool, "list_books", {}) for _ in range(3)]
    wait_for(lambda: len(stalled) == 3)
    assert client.call("list_notebooks") == {"notebooks": []}
    assert not any(each.done() for each in calls)
    released.set()
    assert all(each.result().is_error for each in calls)


def test_a_token_that_cannot_be_sent_is_not_logged(in_memory, relay, tmp_path, caplog):
    cookie = "set-cookie: dt_token=SECRET ;\r\ncontent-length: 2\r\n"
    relay.behave = lambda exchange: exchange.answer(b"{}", 200 if "login" in exchange.path else 401, cookie)
    (tmp_path / "password").write_text("password")
    sign_in = {"DEEPTUTOR_USERNAME": "owner", "DEEPTUTOR_PASSWORD_FILE": tmp_path / "password"}
    with in_memory(DEEPTUTOR_BASE_URL=relay.url, **sign_in) as client:
        assert "nothing was changed" in client.error("create_notebook", name="N", confirm=True)["message"]
    assert "SECRET" not in caplog.text
