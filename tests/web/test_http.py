import json
import socket

import pytest

from deeptutor_mcp.tools import TOOLS
from deeptutor_mcp.web.guard import MAX_BODY_BYTES
from tests.support.client import over_http
from tests.support.service import LIST_TOOLS, bearer

JSON = {"Content-Type": "application/json"}


def test_any_reasonable_request_is_answered_in_json_with_no_handshake(http, key):
    del http.headers["accept"]
    variations = [
        {},
        {"Accept": "*/*"},
        {"Accept": "application/json"},
        {"Accept": "text/event-stream"},
        {"Accept": "application/*;q=0.9"},
        {"Mcp-Session-Id": "from-before-a-restart"},
        {"MCP-Protocol-Version": "2025-03-26"},
        {"Authorization": f"bearer  {key}"},
    ]
    for path in ("/mcp", "/mcp/"):
        for headers in variations:
            response = http.post(path, json=LIST_TOOLS, headers=bearer(key) | headers)
            assert (response.status_code, response.headers["content-type"]) == (200, "application/json"), headers
            assert len(response.json()["result"]["tools"]) == len(TOOLS)
            assert "mcp-session-id" not in response.headers


@pytest.mark.parametrize(("mode", "version"), [("auto", "2026-07-28"), ("legacy", "2025-11-25")])
def test_both_protocol_generations(http, key, upstream, mode, version):
    upstream.route().respond(content=b'{"name": "cut \\ud83d"}')
    with over_http(f"{http.base_url}/mcp", key, mode=mode) as client:
        assert client.client.protocol_version == version
        assert "You do the teaching" in client.client.instructions
        assert client.call("list_courses") == {"name": "cut \ufffd"}


def test_health_is_open_and_leaves_deeptutor_alone(http, upstream):
    assert http.get("/health").json() == {"status": "ok"}
    assert not upstream.calls


def test_every_other_path_is_404(http, key):
    for path in (
        "/",
        "/health/",
        "/mcp/x",
        f"/mcp/{key}",
        "/mcp//",
        "/sse",
        "/docs",
        "/.well-known/oauth-authorization-server",
    ):
        assert http.get(path, headers=bearer(key)).status_code == 404
        assert http.post(path, json=LIST_TOOLS).status_code == 404


def test_no_request_passes_without_the_key(http, key):
    near_miss = key[:-1] + ("0" if key[-1] != "0" else "1")
    for value in (None, "Bearer", key, f"Basic {key}", f"Bearer {near_miss}", f"Bearer {key}x", b"Bearer \xff"):
        for method in ("POST", "GET", "DELETE"):
            response = http.request(method, "/mcp", json=LIST_TOOLS, headers={"Authorization": value} if value else {})
            assert response.status_code == 401
            assert response.headers["www-authenticate"].startswith("Bearer")
    assert http.get("/mcp", headers=bearer(key)).status_code == 405


def test_every_route_checks_host_and_origin(http, key):
    cases = [
        ({"Host": "localhost"}, None),
        ({"Host": "[::1]:8000"}, None),
        ({"Host": "Tutor.Example.org:443"}, None),
        ({"Host": "second.example.org", "Origin": "https://second.example.org"}, None),
        ({"Origin": "http://localhost:6274"}, None),
        ({"Host": "other.example.org"}, 421),
        ({"Host": "tutor.example.org.other.example"}, 421),
        ({"Host": "other.example@localhost"}, 421),
        ({"Host": "other.example", "X-Forwarded-Host": "localhost"}, 421),
        ({"Origin": "https://other.example"}, 403),
        ({"Origin": "http://localhost.other.example"}, 403),
        ({"Origin": "null"}, 403),
    ]
    for method, path, normally in (("POST", "/mcp", 200), ("GET", "/health", 200), ("GET", "/missing", 404)):
        for headers, refusal in cases:
            response = http.request(method, path, json=LIST_TOOLS, headers=bearer(key) | headers)
            assert response.status_code == (refusal or normally), (path, headers)


@pytest.mark.parametrize("chunked", [False, True])
def test_the_body_limit_is_two_mebibytes(http, key, chunked):
    for size, status in ((MAX_BODY_BYTES, 200), (MAX_BODY_BYTES + 1, 413)):
        body = json.dumps(LIST_TOOLS).encode().ljust(size)
        response = http.post("/mcp", content=iter([body]) if chunked else body, headers=bearer(key) | JSON)
        assert response.status_code == status
    assert "2 MiB" in response.json()["error"]["message"]


def test_a_body_that_never_ends_is_given_up_on(http, key, monkeypatch):
    monkeypatch.setattr("deeptutor_mcp.web.guard.BODY_SECONDS", 0.1)
    head = f"POST /mcp HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {key}\r\nContent-Length: 99\r\n\r\n{{"
    with socket.create_connection(("127.0.0.1", http.base_url.port), timeout=30) as slow:
        slow.sendall(head.encode())
        assert slow.recv(100).startswith(b"HTTP/1.1 408")


def test_a_body_that_is_no_request_gets_a_protocol_error(http, key):
    for body in (b"", b"{", b"[]", b"[" * 100_000, b"\xff"):
        response = http.post("/mcp", content=body, headers=bearer(key) | JSON)
        assert response.status_code == 400
        assert response.json()["error"]["code"] in (-32700, -32600)
