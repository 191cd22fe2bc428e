import asyncio
from contextlib import ExitStack

import httpx
import pytest
from starlette.exceptions import HTTPException
from starlette.requests import Request

from deeptutor_mcp.auth.credential import StoredKey, matches_hash
from deeptutor_mcp.auth.limits import MAX_TRACKED, InFlight, RateLimit
from deeptutor_mcp.auth.sign_in import MAX_WAITING_PER_KEY, KeyCheck, address_of
from tests.support.client import over_http
from tests.support.oauth import OAuthApp, oauth_variables
from tests.support.service import knock, status, wait_for


@pytest.fixture
def hashed(monkeypatch):
    """The keys that Argon2 has been run on."""
    keys = []
    monkeypatch.setattr(
        "deeptutor_mcp.auth.sign_in.matches_hash", lambda *pair: keys.append(pair[0]) or matches_hash(*pair)
    )
    return keys


def test_the_rate_limit_is_per_credential_whichever_way_it_comes_in(serve, manage):
    http = serve(DEEPTUTOR_MCP_RATE_LIMIT=3, **oauth_variables())
    key, other = manage("add", "a", "--url-key"), manage("add", "b")
    token = OAuthApp(http).connect(key)["access_token"]
    assert [status(http, key), status(http, token), status(http, path=f"/mcp/{key}")] == [200] * 3
    refused = knock(http, token)
    assert refused.status_code == 429
    assert 1 <= int(refused.headers["retry-after"]) <= 60
    assert status(http, other) == 200


def test_the_window_slides_and_zero_is_no_limit():
    now = 0
    limit, unlimited = RateLimit(2, "Over.", lambda: now), RateLimit(0, "Over.")
    limit.count("a")
    now = 45
    limit.count("a")
    with pytest.raises(HTTPException) as refusal:
        limit.count("a")
    assert refusal.value.headers == {"Retry-After": "15"}
    now = 60
    limit.count("a")
    assert limit.is_reached("a")
    for _ in range(1000):
        unlimited.count("a")


def test_the_table_of_sources_is_bounded():
    limit = RateLimit(1, "Over.")
    for source in range(MAX_TRACKED + 10):
        limit.count(source)
    assert sum(map(limit.is_reached, range(MAX_TRACKED + 10))) == MAX_TRACKED


def test_places_in_flight_are_shared_and_given_back():
    in_flight = InFlight(8)

    def take_all(stack, holder):
        for taken in range(9):
            try:
                stack.enter_context(in_flight.place_for(holder))
            except HTTPException as refusal:
                return taken, refusal.status_code
        return None

    for _ in range(2):
        with ExitStack() as stack:
            assert [take_all(stack, holder) for holder in "abcde"] == [(4, 429), (2, 429), (1, 429), (1, 503), (0, 503)]


def test_one_clients_slow_calls_leave_room_for_another(serve, manage, upstream, monkeypatch):
    monkeypatch.setattr("deeptutor_mcp.web.app.InFlight", lambda: InFlight(4))
    arrived, released = [], []

    async def hold(request):
        arrived.append(request)
        await asyncio.to_thread(wait_for, lambda: released)
        return httpx.Response(200, json={})

    upstream.route().side_effect = hold
    http, busy, other = serve(), manage("add", "busy"), manage("add", "other")
    with over_http(f"{http.base_url}/mcp", busy) as client:
        calls = [client.portal.start_task_soon(client.client.call_tool, "list_courses", {}) for _ in range(2)]
        wait_for(lambda: len(arrived) == 2)
        refused, served = knock(http, busy), status(http, other)
        released.append(True)
        assert not any(call.result().is_error for call in calls)
    assert (refused.status_code, refused.headers["retry-after"], served) == (429, "1", 200)


def test_failures_count_by_address_and_key_and_never_lock_out_the_right_key(serve, manage, hashed):
    http, key, neighbour = serve(), manage("add", "a"), manage("add", "b")
    assert [status(http, f"{key[:23]}{guess:048x}") for guess in range(12)] == [401] * 10 + [429] * 2
    assert status(http, key[:-1] + "x", {"X-Forwarded-For": "127.0.0.2"}) == 401
    assert status(http, neighbour[:-1] + "x") == 401
    assert [status(http, f"junk-{guess}") for guess in range(11)][-1] == 429
    assert {status(http) for _ in range(12)} == {401}
    assert [status(http, key) for _ in range(3)] == [200] * 3
    assert hashed == [key]


def test_guesses_at_an_imported_key_wait_in_a_bounded_line(hashed):
    stored = StoredKey.of("the right key")

    async def scenario():
        check = KeyCheck()
        guesses = [check.matches(f"guess {number}", stored, suspect=False) for number in range(MAX_WAITING_PER_KEY + 1)]
        *wrong, over = await asyncio.gather(*guesses, return_exceptions=True)
        assert (set(wrong), over.status_code) == ({False}, 503)
        hashed.clear()
        suspects = [check.matches(f"guess {number}", stored, suspect=True) for number in range(100)]
        right = [check.matches("the right key", stored, suspect=False) for _ in range(100)]
        assert await asyncio.gather(*suspects, *right) == [False] * 100 + [True] * 100
        assert not await check.matches("another guess", stored, suspect=False)

    asyncio.run(scenario())
    assert hashed == ["guess 0", "the right key"]


@pytest.mark.parametrize(
    ("peer", "variables", "address"),
    [
        ("127.0.0.1", {}, "192.0.2.2"),
        ("192.0.2.9", {}, "192.0.2.9"),
        ("2001:db8::7", {}, "2001:db8::/64"),
        ("127.0.0.1", {"DEEPTUTOR_MCP_CLIENT_ADDRESS_HEADER": "CF-Connecting-IP"}, "192.0.2.3"),
        ("127.0.0.1", {"DEEPTUTOR_MCP_CLIENT_ADDRESS_HEADER": "X-Junk"}, "127.0.0.1"),
        ("127.0.0.1", {"DEEPTUTOR_MCP_TRUSTED_PROXIES": "192.0.2.0/24"}, "127.0.0.1"),
        ("192.0.2.9", {"DEEPTUTOR_MCP_TRUSTED_PROXIES": "192.0.2.0/24"}, "192.0.2.2"),
    ],
)
def test_forwarded_addresses_count_only_from_a_trusted_proxy(make_settings, peer, variables, address):
    headers = [(b"x-forwarded-for", b"192.0.2.1, 192.0.2.2"), (b"cf-connecting-ip", b"192.0.2.3"), (b"x-junk", b"?")]
    request = Request({"type": "http", "client": (peer, 1), "headers": headers})
    assert address_of(request, make_settings(**variables)) == address


def test_guesses_in_the_form_of_our_keys_cost_no_hash_against_an_imported_one(serve, manage, hashed, tmp_path):
    (tmp_path / "clients.json").write_text('{"poke": "kP3v9-Qw7Zr2_xT5mN8bL1cY6hJ4dF0s"}')
    manage("import-keys", DEEPTUTOR_MCP_CLIENT_KEYS_FILE=tmp_path / "clients.json")
    http = serve()
    assert {status(http, f"dtmcp_{guess:016x}_abc", {"X-Client-Id": "poke"}) for guess in range(20)} == {401}
    assert hashed == []
    assert [status(http, "junk", {"X-Client-Id": f"made-up-{guess}"}) for guess in range(11)][-1] == 429
