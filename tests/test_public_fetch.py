"""Refusals are tested as values, with no connection possible. Fetches go to a server on loopback."""

import asyncio
import socket

import pytest
from starlette.responses import RedirectResponse, Response, StreamingResponse

from deeptutor_mcp import public_fetch
from deeptutor_mcp.public_fetch import FetchError, PublicFetcher, is_public

pytestmark = pytest.mark.versioned

URL = "https://app.example.org/file?x=1"


def fetch(url=URL, fetcher=None, **limits):
    limits = {"requester": "someone", "max_bytes": 100, "seconds": 20} | limits
    return asyncio.run((fetcher or PublicFetcher()).fetch(url, **limits))


@pytest.fixture
def answers(monkeypatch):
    """What every name resolves to. Nothing can connect."""

    async def connect(*_, **__):
        pytest.fail("a connection was attempted")

    addresses = []
    monkeypatch.setattr(public_fetch, "_get", connect)
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: [(0, 0, 0, "", (each, 443)) for each in addresses])
    return addresses


def test_which_addresses_are_public():
    special = """
        0.0.0.0 0.1.2.3 10.0.0.1 100.64.0.1 127.0.0.1 127.8.9.1 169.254.1.1 172.16.0.1 192.0.0.9 192.0.0.100 192.0.2.1
        192.88.99.1 192.168.1.1 198.18.0.1 198.51.100.1 203.0.113.1 224.0.0.1 233.1.1.1 240.0.0.1 255.255.255.255
        :: ::1 ::ffff:127.0.0.1 ::ffff:93.184.216.34 ::10.0.0.1 64:ff9b::a00:1 64:ff9b:1::1 100::1 2001::1 2001:db8::1
        2002:7f00:1:: 3fff::1 5f00::1 fc00::1 fd00::1 fe80::1 fe80::1%eth0 fec0::1 ff02::1 ff0e::1
    """
    assert [address for address in special.split() if is_public(address)] == []
    assert all(map(is_public, ("93.184.216.34", "100.128.0.1", "172.32.0.1", "2001:4860::1", "2606:4700::1")))


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("http://app.example.org/", "https://"),
        ("file:///tmp/x", "https://"),
        ("https:///path", "host name"),
        ("https://a b/", "host name"),
        ("https://user:secret@app.example.org/", "user name"),
        ("https://app.example.org:0/", "port"),
        ("https://app.example.org:99999/", "port"),
        ("https://app.example.org/\r\nHost: x", "not a URL"),
        ("https://app.example.org/\ud800", "not a URL"),
        ("https://[::1", "not a URL"),
        ("https://app.example.org/" + "x" * 4000, "longer"),
    ],
)
def test_a_refused_url(answers, url, cause):
    answers.append("93.184.216.34")
    with pytest.raises(FetchError, match=cause):
        fetch(url)


@pytest.mark.parametrize("addresses", [[], ["127.0.0.1"], ["93.184.216.34", "10.0.0.1"], ["::ffff:10.0.0.1"]])
def test_a_name_must_lead_to_public_addresses_only(answers, addresses):
    answers += addresses
    with pytest.raises(FetchError, match="does not lead to a public host"):
        fetch()


def test_the_rate_is_capped_for_each_requester_and_for_all(answers):
    fetcher = PublicFetcher()

    def is_limited(requester):
        with pytest.raises(FetchError) as refusal:
            fetch(fetcher=fetcher, requester=requester)
        return "too many" in str(refusal.value)

    assert [is_limited("one") for _ in range(12)] == [False] * 10 + [True] * 2
    assert [is_limited(str(number)) for number in range(51)] == [False] * 50 + [True]


def test_it_connects_to_the_checked_address_under_the_name_and_sends_nothing_else(internet, monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", "http://127.0.0.1:1")
    internet.pages[URL] = Response(b"x" * 100, headers={"Set-Cookie": "a=b"})
    fetcher = PublicFetcher()
    assert [fetch(fetcher=fetcher).body for _ in range(2)] == [b"x" * 100] * 2
    assert internet.lookups == ["app.example.org"] * 2
    assert set(internet.requests[1].headers) == {"host", "user-agent", "accept", "accept-encoding"}


def test_the_next_address_is_tried(internet, monkeypatch):
    internet.pages[URL], look_up = Response(b"here"), socket.getaddrinfo
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        dead = [(0, 0, 0, "", closed.getsockname())]
        monkeypatch.setattr(
            socket, "getaddrinfo", lambda host, *a, **k: dead * (host == "app.example.org") + look_up(host, *a, **k)
        )
        assert fetch().body == b"here"


async def drip():
    for _ in range(100):
        yield b"x"
        await asyncio.sleep(0.1)


@pytest.mark.parametrize(
    ("page", "cause"),
    [
        (Response(b"x" * 101), "more than 100 bytes"),
        (RedirectResponse("https://claude.ai/elsewhere", 302), "HTTP 302"),
        (Response(status_code=204), "HTTP 204"),
    ],
)
def test_a_refused_answer(internet, page, cause):
    internet.pages[URL] = page
    with pytest.raises(FetchError, match=cause):
        fetch()
    assert len(internet.requests) == 1


def test_a_slow_answer_and_another_names_certificate(internet):
    internet.pages[URL] = StreamingResponse(drip())
    with pytest.raises(FetchError, match="no whole answer"):
        fetch(seconds=0.5)
    with pytest.raises(FetchError, match="certificate"):
        fetch("https://other.example.org/")
