"""The deployment as a whole: real Caddy with TLS, the service as its unit starts it, and a real DeepTutor."""

import io
import json
import subprocess
import time
import zipfile
from contextlib import ExitStack
from types import SimpleNamespace

import psutil
import pytest
import uvicorn

from deeptutor_mcp.material.uploads import MAX_FILE_BYTES
from tests.support.anki import Anki
from tests.support.caddy import caddy, free_origin
from tests.support.ledger import delivered
from tests.support.material import words_of
from tests.support.oauth import OAuthApp
from tests.support.programs import program
from tests.support.service import (
    MANAGE,
    ROOT,
    bearer,
    call_of,
    free_port,
    http_client,
    knock,
    run,
    started,
    status,
    wait_for,
)

pytestmark = [pytest.mark.exhaustive, pytest.mark.versioned]


@pytest.fixture(scope="module")
def site(connection, tmp_path_factory):
    folder, origin, port = tmp_path_factory.mktemp("site"), free_origin(), free_port()
    variables = connection | {
        "DEEPTUTOR_MCP_PUBLIC_URL": origin,
        "DEEPTUTOR_MCP_LOCAL_URL": f"http://127.0.0.1:{port}",
        "DEEPTUTOR_MCP_OAUTH": "true",
        "DEEPTUTOR_MCP_CLIENT_ID_HEADER": "X-Poke-User-Id",
    }
    site = SimpleNamespace(variables=variables, state=folder / "state", port=port)
    site.manage = lambda *arguments: run([*MANAGE, *arguments], site.state, **variables).stdout.strip()
    with ExitStack() as stack:

        def start():
            site.service = stack.enter_context(
                started([*MANAGE, "serve", "--port", str(port)], site.state, **variables)
            )
            return site.service.url

        site.start = start
        site.caddy = stack.enter_context(caddy(folder, origin, start()))
        site.http = stack.enter_context(http_client(origin, verify=site.caddy.trust))
        site.key = site.manage("rotate")
        yield site


def courses_through(site, headers):
    reply = site.http.post("/mcp", json=call_of("list_courses"), headers=headers)
    assert reply.status_code == 200, reply.text
    return reply.json()["result"]["structuredContent"]["result"]


def test_a_key(site, api):
    assert courses_through(site, bearer(site.key)) == api.get("/api/courses")
    assert status(site.http) == 401


def test_a_request_as_poke_sends_it(site, api):
    key = site.manage("add", "poke", "--client-id", "user-7")
    request = site.http.build_request("POST", "/mcp", json=call_of("list_courses"), headers=bearer(key))
    del request.headers["Accept"]
    assert site.http.send(request).status_code == 401
    request.headers["X-Poke-User-Id"] = "user-7"
    assert site.http.send(request).json()["result"]["structuredContent"]["result"] == api.get("/api/courses")


def test_oauth_from_the_first_refusal_to_a_refresh(site, api):
    metadata_url = knock(site.http).headers["WWW-Authenticate"].split('"')[1]
    assert site.http.get(metadata_url).json()["authorization_servers"] == [str(site.http.base_url)]
    app = OAuthApp(site.http)
    tokens = app.refresh(app.connect(site.manage("add", "chatgpt"))).json()
    assert courses_through(site, bearer(tokens["access_token"])) == api.get("/api/courses")


def test_the_progress_page(site):
    page = site.http.get(site.manage("progress-link"))
    assert (page.status_code, page.url.scheme, page.headers["Cache-Control"]) == (200, "https", "no-store")
    assert "<svg" in page.text


def package_of_size(size, folder):
    """A deck of one card, filled up with a picture."""
    deck = Anki(folder).package('add("Basic", "gato", "cat")', "legacy=True")

    def filled(picture_bytes):
        package = io.BytesIO(deck)
        with zipfile.ZipFile(package, "a") as archive:
            archive.writestr("0", bytes(picture_bytes))
        return package.getvalue()

    return filled(size - len(filled(0)))


def test_a_file_of_100_mib_comes_through_and_a_larger_one_is_told_the_limit(site, api, tmp_path):
    # The site keeps this workspace's ledger, so the workspace must outlast the test.
    key = site.manage("add", "phone", "--workspace", api.new_workspace())
    reply = site.http.post("/mcp", json=call_of("add_material", subject="Words", confirm=True), headers=bearer(key))
    link = reply.json()["result"]["structuredContent"]["result"]["upload_url"]
    largest = package_of_size(100 * 1024 * 1024, tmp_path / "anki")
    assert site.http.post(link, files={"file": ("a.apkg", largest)}).status_code == 200
    wait_for(lambda: "Cards added: 1" in words_of(site.http.get(link)))
    assert "larger than 100 MiB" in site.http.post(link, files={"file": ("a.apkg", largest + b"x")}).text
    delivered(site.state)


def proxys_ports(site):
    """The ports from which Caddy has a connection to the service open."""
    held = psutil.Process(site.service.popen.pid).net_connections()
    return {each.raddr.port for each in held if each.laddr.port == site.port and each.status == "ESTABLISHED"}


def test_a_post_after_an_idle_pause_finds_its_connection_open(site):
    # On a busy machine Caddy may close a connection that it could have kept.
    before = wait_for(lambda: status(site.http, site.key) == 200 and proxys_ports(site))
    time.sleep(uvicorn.Config(None).timeout_keep_alive + 2)
    assert proxys_ports(site) & before
    assert status(site.http, site.key) == 200


def test_caddy_limits_each_request_so_that_it_cuts_no_reply_short():
    """The Caddyfile describes the fault. The fault is too rare for a test to provoke, so this test reads the routes."""
    command = [program("caddy"), "adapt", "--config", ROOT / "deploy/Caddyfile"]
    config = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    [site_route] = config["apps"]["http"]["servers"]["srv0"]["routes"]
    [route] = site_route["handle"][0]["routes"]
    limit, proxy = route["handle"]
    assert (limit["handler"], proxy["handler"]) == ("request_body", "reverse_proxy")
    assert limit["max_size"] > MAX_FILE_BYTES


def test_the_doctor_finds_it_healthy_once_it_trusts_the_certificate(site, doctor):
    variables = site.variables | {"DEEPTUTOR_MCP_STATE_DIR": site.state}
    found = doctor("--key-stdin", stdin=site.key, SSL_CERT_FILE=site.caddy.authority, **variables)
    remarked_on = {name for name, finding in found.items() if not finding.startswith("ok")}
    assert remarked_on == {"dns", "backup"}
    assert f"at {site.http.base_url}/mcp, and list_courses answers" in found["key"]
    found = doctor("--key-stdin", stdin=site.key, **variables)
    assert (doctor.failures, found["key"][:4]) == (["tls"], "skip")


def test_a_failure_logs_no_secret_and_a_restart_breaks_no_client(site):
    key, link = site.manage("add", "in-url", "--url-key"), site.manage("progress-link")
    assert site.service.stop() == 0
    failing = [knock(site.http, path=f"/mcp/{key}"), knock(site.http, key, {"Referer": link}), site.http.get(link)]
    assert [each.status_code for each in failing] == [502] * 3
    site.start()
    assert status(site.http, path=f"/mcp/{key}") == 200
    log = site.caddy.output()
    assert log.count('"status":502') == 3
    assert [secret for secret in (key, link.rpartition("/")[2]) if secret in log] == []
