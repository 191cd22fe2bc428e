import pytest

from deeptutor_mcp.errors import SetupError
from deeptutor_mcp.settings import load_settings
from tests.support.gateway import PRIVATE_KEYS
from tests.support.service import knock, status


@pytest.fixture
def http(serve, gateway):
    return serve(**gateway.variables, DEEPTUTOR_MCP_PUBLIC_HOST="tutor.example.org")


@pytest.fixture
def no_pause(monkeypatch):
    monkeypatch.setattr("deeptutor_mcp.auth.gateway.FETCH_PAUSE_SECONDS", 0)


def test_only_a_sound_assertion_of_a_known_identity_passes(http, gateway):
    assert status(http, None, gateway.headers("Owner@Example.org")) == 200
    for flaw, says in [
        ({"email": "stranger@example.org"}, "no access"),
        ({"email": None}, "no email claim"),
        ({"email": ["owner@example.org"]}, "no email claim"),
        ({"email_verified": False}, "unverified"),
        ({"exp": 1}, "expired"),
        ({"exp": None}, "malformed"),
        ({"nbf": 2**32}, "clock"),
        ({"aud": ["theirs"]}, "AUDIENCE"),
        ({"aud": None}, "malformed"),
        ({"iss": "https://issuer.example"}, "ISSUER"),
        ({"key": PRIVATE_KEYS["second"]}, "wrongly signed"),
        ({"algorithm": "PS256"}, "another algorithm"),
        ({"algorithm": "HS256", "key": "k" * 32}, "asymmetric"),
        ({"algorithm": "none", "key": None}, "asymmetric"),
    ]:
        response = knock(http, None, gateway.headers(**flaw))
        assert response.status_code == 401, flaw
        assert says in response.text, flaw
    assert status(http, None, gateway.headers() | {"x-mcp-auth-assertion": "a.b.c"}) == 401


def test_assertions_count_only_on_the_gateways_host(http, gateway):
    assert [status(http, None, gateway.headers() | {"Host": host}) for host in ("tutor.example.org", "localhost")] == [
        401
    ] * 2


def test_the_gateways_own_bearer_is_ignored_but_a_dead_key_is_not(http, gateway, manage):
    key = manage("add", "a")
    manage("revoke", "a")
    assert (status(http, "oauth:opaque", gateway.headers()), status(http, key, gateway.headers())) == (200, 401)


def test_another_header_and_claim(serve, gateway, manage):
    manage("add", "robot", "--identity", "abc.access")
    names = {
        "DEEPTUTOR_MCP_PROXY_JWT_HEADER": "Cf-Access-Jwt-Assertion",
        "DEEPTUTOR_MCP_PROXY_JWT_IDENTITY_CLAIM": "common_name",
    }
    headers = gateway.headers(None, common_name="abc.access", sub="")
    http = serve(**gateway.variables, **names)
    assert status(http, None, headers) == 401
    assert status(http, None, headers | {"Cf-Access-Jwt-Assertion": headers["x-mcp-auth-assertion"]}) == 200


def test_service_tokens_come_in_beside_people(http, gateway, manage, refusals):
    manage("add", "robot", "--identity", "abc.access")
    assert status(http, None, gateway.headers()) == 200
    for claims, expected in [
        ({"common_name": "abc.access", "sub": ""}, 200),
        ({"common_name": "other.access", "sub": ""}, 401),
        ({"common_name": "abc.access", "sub": "a-person"}, 401),
        ({"common_name": "owner@example.org", "sub": ""}, 401),
    ]:
        assert status(http, None, gateway.headers(None, **claims)) == expected, claims
    assert refusals()[0].endswith("It is 'other.access'.")


def test_key_rotation(http, gateway, no_pause):
    assert [status(http, None, gateway.headers()) for _ in range(3)] == [200] * 3
    assert gateway.fetches == 1
    gateway.published = ["second"]
    assert (status(http, None, gateway.headers(kid="second")), status(http, None, gateway.headers())) == (200, 401)


def test_unknown_key_ids_do_not_hammer_the_gateway(http, gateway, monkeypatch):
    monkeypatch.setattr("deeptutor_mcp.auth.gateway.FETCH_PAUSE_SECONDS", 600)
    assert {status(http, None, gateway.headers(kid=f"made-up-{number}")) for number in range(20)} == {401}
    assert (status(http, None, gateway.headers()), gateway.fetches) == (200, 1)


def test_an_outage_admits_no_one_new(http, gateway, no_pause, monkeypatch):
    gateway.is_down = True
    refusal = knock(http, "oauth:opaque", gateway.headers())
    assert (refusal.status_code, "cannot be fetched" in refusal.text) == (503, True)
    assert ("retry-after" in refusal.headers, "www-authenticate" in refusal.headers) == (True, False)
    gateway.is_down = False
    assert status(http, None, gateway.headers()) == 200
    gateway.is_down, gateway.published = True, ["first", "second"]
    assert (status(http, None, gateway.headers(kid="second")), status(http, None, gateway.headers())) == (503, 200)
    monkeypatch.setattr("deeptutor_mcp.auth.gateway.STALE_SECONDS", 0)
    assert status(http, None, gateway.headers()) == 503


def test_half_a_configuration_stops_start_up(gateway, monkeypatch):
    for missing in gateway.variables:
        for name, value in (gateway.variables | {missing: ""}).items():
            monkeypatch.setenv(name, value)
        with pytest.raises(SetupError, match=f"set {missing} too"):
            load_settings(use_working_directory=False)


def test_a_withdrawn_key_is_not_honoured_once_more_after_an_idle_spell(http, gateway, no_pause, monkeypatch):
    assert status(http, None, gateway.headers()) == 200
    gateway.published = ["second"]
    monkeypatch.setattr("deeptutor_mcp.auth.gateway.FRESH_SECONDS", 0)
    assert status(http, None, gateway.headers()) == 401


def test_an_identity_cannot_be_both_a_client_and_the_owner(serve, gateway, manage):
    manage("add", "narrow", "--identity", "Owner@example.org", "--read-only")
    with pytest.raises(SetupError, match="identity of the client narrow"):
        serve(**gateway.variables)
