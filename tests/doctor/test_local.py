"""Each diagnosis that needs no DeepTutor, by causing its fault on loopback."""

import os
import shutil
import socket
from collections import namedtuple
from datetime import UTC, datetime, timedelta

import pytest
import trustme
from starlette.responses import HTMLResponse, JSONResponse, RedirectResponse, Response
from starlette.routing import Mount, Router

from deeptutor_mcp.upstream.local import ListeningSocket
from tests.support.deeptutor import as_if_running
from tests.support.oauth import oauth_variables
from tests.support.relay import relay_to
from tests.support.service import FAKE_DEEPTUTOR, free_port, in_thread


def public(url):
    return {"DEEPTUTOR_MCP_PUBLIC_URL": url}


def everywhere(response):
    return Router([Mount("", response)])


async def never_answers(scope, receive, send):
    while scope["type"] == "http" and (await receive())["type"] != "http.disconnect":
        pass


def test_the_text_gives_the_layers_in_order_with_the_fix_beside_a_failure(manage, monkeypatch, tmp_path):
    monkeypatch.setattr("deeptutor_mcp.doctor.machine.CONTROLLERS", tmp_path / "none")
    lines = manage("doctor", fails=None, DEEPTUTOR_MCP_LOCAL_URL=FAKE_DEEPTUTOR).splitlines()
    assert [" ".join(line.split()[:2]) for line in lines if line[:1].isalpha()] == [
        *("note settings", "note keys", "ok permissions", "ok writes", "ok machine", "note backup", "FAIL deeptutor"),
        *("skip sign-in", "skip routes", "note retrieval", "note checks", "FAIL service", "note public-url"),
    ]
    assert all(lines[n + 1].split()[0] == "Fix:" for n, line in enumerate(lines) if line.startswith("FAIL"))
    assert (manage.failed, lines[-1][:8]) == (True, "2 failed")


@pytest.mark.parametrize("variable", ["DEEPTUTOR_TIMEOUT", "DEEPTUTOR_MCP_TOOLS", "DEEPTUTOR_MCP_CLIENT_KEYS_FILE"])
def test_a_bad_setting(doctor, variable):
    assert doctor(**{variable: "nonsense"})["settings"].startswith(f"fail: {variable}")


def test_damaged_and_expired_clients(doctor, manage, state):
    manage("add", "old", "--expires", "2020-01-01")
    assert doctor()["keys"].startswith("note: The access of old has expired")
    (state / "clients/old.json").write_text("{")
    assert doctor()["keys"].startswith("fail: The file of old cannot be used")


@pytest.mark.parametrize(
    ("name", "content", "mode", "verdict"),
    [
        (".env", "DEEPTUTOR_TIMEOUT=5", 0o644, "ok"),
        (".env", "DEEPTUTOR_TOKEN=abc", 0o644, "fail: Other users can read .env. `chmod 600 .env`"),
        (".env", "DEEPTUTOR_TIMEOUT=5", 0o666, "fail: Other users can change"),
        ("token", "abc", 0o640, "ok"),
        ("token", "abc", 0o604, "fail: Other users can read token"),
    ],
)
def test_a_files_mode(doctor, tmp_path, name, content, mode, verdict):
    (tmp_path / name).write_text(content)
    (tmp_path / name).chmod(mode)
    assert doctor(DEEPTUTOR_TOKEN_FILE="token" * (name == "token"))["permissions"].startswith(verdict)


def test_a_state_folder_that_is_open_full_foreign_or_a_file(doctor, manage, state, monkeypatch):
    manage("rotate")
    (state / "clients").chmod(0o755)
    (state / "clients/owner.json").chmod(0o644)
    assert doctor()["permissions"].startswith("ok")
    state.chmod(0o755)
    assert f"owner.json. `chmod 700 {state}`" in doctor()["permissions"]
    state.chmod(0o700)
    assert "cannot write" in doctor(DEEPTUTOR_MCP_STATE_DIR=state / "clients/owner.json/state")["permissions"]
    if os.geteuid() == 0:
        os.chown(state / "clients/owner.json", 1, 1)
        assert "belongs to another user" in doctor()["permissions"]
    monkeypatch.setattr(shutil, "disk_usage", lambda _: namedtuple("Usage", "free")(1 << 20))
    assert "only 1 MiB free" in doctor(DEEPTUTOR_MCP_STATE_DIR=state / "new")["permissions"]


def test_deeptutor_down_hanging_or_another_program(doctor):
    assert "does not answer. Start it (`deeptutor serve" in doctor()["deeptutor"]
    assert "has never run" in doctor(DEEPTUTOR_MCP_EMBEDDED="true")["deeptutor"]
    with in_thread(never_answers) as url:
        assert "no answer in 0.2 s" in doctor(DEEPTUTOR_BASE_URL=url, DEEPTUTOR_TIMEOUT=0.2)["deeptutor"]
    for reply in (HTMLResponse("<html>"), JSONResponse([])):
        with in_thread(everywhere(reply)) as url:
            assert "is not DeepTutor's API" in doctor(DEEPTUTOR_BASE_URL=url)["deeptutor"]


def test_the_service_down_hanging_or_another_program(doctor, monkeypatch):
    assert "takes no connection. Start it" in doctor()["service"]
    with in_thread(everywhere(Response(status_code=401))) as url:
        found = doctor("--key-stdin", stdin="a-key", DEEPTUTOR_MCP_LOCAL_URL=url)
    assert (found["service"][:21], found["key"][:4]) == ("fail: Another program", "skip")
    monkeypatch.setattr("deeptutor_mcp.doctor.service.SECONDS", 0.2)
    with in_thread(never_answers) as url:
        assert "no answer in 0.2 s" in doctor(DEEPTUTOR_MCP_LOCAL_URL=url)["service"]


def test_a_service_that_was_not_restarted_or_listens_widely(doctor, serve, monkeypatch):
    local = {"DEEPTUTOR_MCP_LOCAL_URL": serve().base_url}
    found = doctor(**local, **public(f"https://127.0.0.2:{free_port()}"), DEEPTUTOR_MCP_OAUTH="true")
    assert all(part in found["service"] for part in ("not accept the name 127.0.0.2", "has OAuth off", "Restart"))
    monkeypatch.setattr("deeptutor_mcp.upstream.local.listeners_at", lambda _: [ListeningSocket("::", None)])
    assert doctor(**local)["service"].startswith("note: It listens on ::")


def test_a_wrong_key_and_a_right_one_whose_read_fails(doctor, serve, manage):
    key, local = manage("rotate"), {"DEEPTUTOR_MCP_LOCAL_URL": serve().base_url}
    assert doctor("--key-stdin", stdin=key[:-1], **local)["key"].startswith("fail: The key is refused")
    found = doctor("--key-stdin", stdin=key, **local)
    assert "list_courses fails: DeepTutor cannot be reached" in found["key"]
    assert key not in str(found)


@pytest.mark.parametrize("typed", ["", "one\ntwo", "ключ", "k" * 600])
def test_what_is_no_key(manage, typed):
    assert "tandard input" in manage("doctor", "--key-stdin", stdin=typed, fails=True)


@pytest.mark.parametrize(
    ("addresses", "verdict"),
    [
        (None, "fail: The name tutor.test is not found"),
        (["192.168.1.5"], "note: tutor.test is 192.168.1.5, which hosted clients cannot reach"),
        (["2001:4860::1"], "note: tutor.test is 2001:4860::1. Claude needs an IPv4 address"),
        (["2001:4860::1", "93.184.216.34"], "ok"),
    ],
)
def test_dns(doctor, monkeypatch, addresses, verdict):
    resolve, port = socket.getaddrinfo, int(FAKE_DEEPTUTOR.rpartition(":")[2])

    def answer(host, service, *arguments, **options):
        if host != "tutor.test" or service:
            # Whatever connects stays on loopback.
            return resolve("127.0.0.1", service, *arguments, **options)
        if addresses is None:
            raise socket.gaierror
        return [(0, 0, 0, "", (address, 0)) for address in addresses]

    monkeypatch.setattr(socket, "getaddrinfo", answer)
    assert doctor(**public(f"https://tutor.test:{port}"))["dns"].startswith(verdict)


@pytest.mark.parametrize(
    ("name", "days", "verdict"),
    [
        ("127.0.0.1", (-10, 80), "ok"),
        ("127.0.0.1", (-88, 2), "should have been renewed"),
        ("127.0.0.1", (-90, -1), "certificate has expired"),
        ("other.test", (-10, 80), "mismatch"),
    ],
)
def test_a_certificate(doctor, tmp_path, name, days, verdict):
    authority, (start, end) = trustme.CA(), (datetime.now(UTC) + timedelta(count) for count in days)
    authority.cert_pem.write_to_path(tmp_path / "trusted.pem")
    issued = authority.issue_cert(name, not_before=start, not_after=end)
    issued.private_key_and_cert_chain_pem.write_to_path(tmp_path / "server.pem")
    with in_thread(everywhere(Response()), ssl_certfile=tmp_path / "server.pem") as url:
        found = doctor(**public(url.replace("http", "https")), SSL_CERT_FILE=tmp_path / "trusted.pem")
    assert verdict in found["tls"]


def test_a_port_that_is_closed_or_has_no_tls(doctor):
    assert "takes no connection" in doctor(**public(FAKE_DEEPTUTOR.replace("http", "https")))["tls"]
    with in_thread(everywhere(Response())) as url:
        found = doctor(**public(url.replace("http", "https")))
    assert ("no certificate for this name" in found["tls"], found["public-url"][:4]) == (True, "skip")


@pytest.mark.parametrize(
    ("reply", "verdict"),
    [
        (HTMLResponse("Just a moment", 403, {"cf-mitigated": "challenge"}), "A bot block or firewall"),
        (HTMLResponse("Just a moment", 503, {"cf-mitigated": "challenge"}), "A bot block or firewall"),
        (HTMLResponse("Sorry", 403), "A bot block or firewall"),
        (
            RedirectResponse("https://login.test/in?token=secret", 302),
            "redirects to 'https://login.test/in'. That is not",
        ),
        (Response(None, 401, {"WWW-Authenticate": "Basic"}), "a sign-in of its own. That is not the service's 401"),
        (Response(None, 502), "cannot reach the service"),
        (Response(None, 530), "no running tunnel"),
        (JSONResponse({"result": {"tools": []}}), "serves tools to anyone"),
        (JSONResponse({"enabled": False}, 404), "exposes DeepTutor itself"),
        (HTMLResponse("Welcome"), "Something else than the service answers"),
    ],
)
def test_what_answers_in_the_services_place_gets_no_key(doctor, reply, verdict):
    async def stranger(scope, receive, send):
        heard.append(scope["headers"])
        await reply(scope, receive, send)

    heard = []
    with in_thread(everywhere(stranger)) as url:
        found = doctor("--key-stdin", stdin="the-key", **public(url))
    assert found["public-url"].startswith("fail")
    assert verdict in found["public-url"]
    assert heard
    assert "the-key" not in str(heard)


def test_a_redirect_loop(doctor):
    port = free_port()
    with in_thread(everywhere(RedirectResponse(f"http://127.0.0.1:{port}/mcp", 308)), port) as url:
        assert "redirects to itself" in doctor(**public(url))["public-url"]


def test_a_gateways_login_is_expected(doctor, gateway):
    with in_thread(everywhere(RedirectResponse("https://login.test/", 302))) as url:
        found = doctor(**gateway.variables | public(url) | {"DEEPTUTOR_MCP_PROXY_JWT_HOST": "127.0.0.1"})
    assert found["public-url"].startswith("note: The gateway")


def test_a_proxy_that_changes_the_host(doctor, serve):
    with relay_to(serve().base_url) as proxy:
        proxy.behave = lambda exchange: exchange.pass_on(exchange.forward(host="backend"))
        assert "refuses the Host" in doctor(**public(proxy.url))["public-url"]


@pytest.mark.parametrize(("agent", "vendor"), [("Claude-User", "Claude"), ("openai-mcp", "ChatGPT"), ("nobody", None)])
def test_a_proxy_that_blocks_a_vendors_user_agent(doctor, serve, agent, vendor):
    with relay_to(serve().base_url) as proxy:
        proxy.behave = lambda exchange: (
            exchange.answer(b"Blocked", 403) if agent in exchange.headers["user-agent"] else exchange.pass_on()
        )
        found = doctor(**public(proxy.url))
    assert found["public-url"].startswith("ok")
    assert found["user-agents"].startswith(
        f"fail: The proxy lets this check in, but turns away {vendor}" if vendor else "ok"
    )


def test_oauth_off_consistent_outdated_or_cut_off(doctor, serve):
    assert doctor(**public(serve().base_url))["oauth"].startswith("note: It is off")
    variables = oauth_variables()
    url = str(serve(**variables).base_url)
    del variables["port"]
    assert doctor(**variables)["oauth"].startswith("ok")
    found = doctor(**variables | public(url.replace("127.0.0.1", "localhost")))
    assert f"fail: In the OAuth metadata, the 401's resource_metadata is '{url}" in found["oauth"]
    with relay_to(url) as proxy:
        proxy.behave = lambda exchange: exchange.pass_on() if exchange.path == "/mcp" else exchange.answer(b"", 404)
        assert "gives HTTP 404, not the service's metadata" in doctor(**variables | public(proxy.url))["oauth"]


def test_a_demo_behind_the_public_url(manage, state):
    def findings(**variables):
        return manage("doctor", fails=None, DEEPTUTOR_MCP_LOCAL_URL=FAKE_DEEPTUTOR, **variables)

    with as_if_running(state / "deeptutor/demo"):
        assert "note  deeptutor    A service started with --demo" in findings()
        assert "FAIL  deeptutor    A service started with --demo" in findings(**public(FAKE_DEEPTUTOR))


def test_a_misspelt_setting_and_a_pasted_mcp_url(doctor, serve):
    found = doctor(DEEPTUTOR_MCP_READONLY="true", DEEPTUTOR_MCP_LOCAL_URL=f"{serve().base_url}/mcp/secret")
    assert "Is it DEEPTUTOR_MCP_READ_ONLY?" in found["settings"]
    assert (found["service"][:2], "secret" in found["service"]) == ("ok", False)


def test_a_weak_entry_in_the_client_keys_file(doctor, tmp_path):
    (tmp_path / "keys.json").write_text('{"poke": "short"}')
    assert "'poke' is too short" in doctor(DEEPTUTOR_MCP_CLIENT_KEYS_FILE="keys.json")["keys"]


def test_another_users_state_folder(doctor, manage, state, monkeypatch):
    manage("rotate")
    access = os.access
    monkeypatch.setattr(os, "access", lambda path, mode: access(path, mode) and (path != state or mode == os.F_OK))
    found = doctor()
    assert (found["keys"][:4], "sudo chown" in found["permissions"]) == ("skip", True)


def test_an_embedded_deeptutor_that_is_stopped(doctor, state):
    as_if_running(state / "deeptutor/home")
    assert "The embedded DeepTutor does not answer" in doctor(DEEPTUTOR_MCP_EMBEDDED="true")["deeptutor"]


def test_a_deeptutor_with_an_untrusted_certificate(doctor, tmp_path):
    trustme.CA().issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "server.pem")
    with in_thread(everywhere(Response()), ssl_certfile=tmp_path / "server.pem") as url:
        assert "not trusted" in doctor(DEEPTUTOR_BASE_URL=url.replace("http", "https"))["deeptutor"]


def test_a_deeptutor_with_no_openapi_on_every_interface_and_a_damaged_account(doctor, state, monkeypatch):
    monkeypatch.setattr("deeptutor_mcp.upstream.local.listeners_at", lambda _: [ListeningSocket("0.0.0.0", None)])
    (state / "accounts").mkdir(parents=True)
    (state / "accounts/pupil.json").write_text("{")
    with in_thread(everywhere(JSONResponse({"enabled": True}))) as url:
        found = doctor(DEEPTUTOR_BASE_URL=url)
    assert found["deeptutor"].startswith("note: It answers, and listens on 0.0.0.0")
    assert found["routes"].startswith("note: DeepTutor serves no usable /openapi.json")
    assert "pupil.json is damaged" in found["sign-in"]


def test_a_proxy_that_hangs_up(doctor):
    with relay_to() as relay:
        relay.behave = lambda exchange: exchange.hang_up()
        assert "broke the connection" in doctor(**public(relay.url))["public-url"]


@pytest.mark.parametrize(
    ("with_a_key", "verdict"),
    [
        (lambda exchange: exchange.pass_on(exchange.forward(authorization="")), "drops the Authorization header"),
        (lambda exchange: exchange.answer(b"Sorry", 403), "gave no tool list (HTTP 403)"),
        (lambda exchange: exchange.hang_up(), "broke the connection"),
        (lambda exchange: exchange.pass_on(), "None is a plain read"),
    ],
)
def test_a_key_through_a_proxy_that_looks_like_cloudflare(doctor, serve, manage, with_a_key, verdict):
    def behave(exchange):
        if "authorization" in exchange.headers:
            return with_a_key(exchange)
        body = exchange.forward().content
        return exchange.answer(body, 401, f"cf-ray: 1\r\ncontent-length: {len(body)}\r\n")

    key = manage("add", "narrow", "--tools", "search")
    with relay_to(serve().base_url) as relay:
        relay.behave = behave
        found = doctor("--key-stdin", stdin=key, **public(relay.url))
    assert found["public-url"].startswith("note: Cloudflare can block")
    assert verdict in found["key"]


def test_a_web_app_that_is_on_needs_node(doctor, tmp_path):
    (node := tmp_path / "node").touch(0o755)
    app = {"DEEPTUTOR_MCP_EMBEDDED": "true", "DEEPTUTOR_MCP_APP": "true", "DEEPTUTOR_MCP_NODE": node}
    node.write_text("#!/bin/sh\necho v18.19.0")
    assert "needs Node 20.9 or later" in doctor(**app)["machine"]
    assert "machine" in doctor.failures
    node.write_text("#!/bin/sh\necho v20.10.0")
    doctor(**app)
    assert "machine" not in doctor.failures


def test_a_32_bit_system_and_a_memory_cap_that_does_not_count(doctor, monkeypatch, tmp_path):
    monkeypatch.setattr("deeptutor_mcp.doctor.machine.CONTROLLERS", controllers := tmp_path / "controllers")
    controllers.write_text("cpuset cpu io memory pids\n")
    assert doctor()["machine"].startswith("ok")
    controllers.write_text("cpuset cpu io pids\n")
    assert "cgroup_enable=memory" in doctor()["machine"]
    monkeypatch.setattr("deeptutor_mcp.doctor.machine.IS_64_BIT", False)
    assert doctor(DEEPTUTOR_MCP_EMBEDDED="true")["machine"].startswith("fail: This is a 32-bit system")
