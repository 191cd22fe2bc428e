"""Each limit of a request and a reply, just under and far over, in a process whose memory is capped."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psutil
import pytest

from deeptutor_mcp.auth.administration import Administration
from deeptutor_mcp.auth.credential import MAX_KEY_CHARS
from deeptutor_mcp.auth.limits import MAX_IN_FLIGHT
from deeptutor_mcp.settings import Settings
from deeptutor_mcp.upstream.http import MAX_REPLY_BYTES
from deeptutor_mcp.web.guard import MAX_BODY_BYTES
from deeptutor_mcp.web.oauth import MAX_FORM_BYTES
from tests.support.deeptutor import unique
from tests.support.load import PROTOCOLS, call, outcome_of, raw_request, socket_to
from tests.support.oauth import REDIRECT, oauth_variables
from tests.support.relay import relay_to
from tests.support.service import (
    LIST_TOOLS,
    bearer,
    call_of,
    http_client,
    knock,
    serving,
    status,
    wait_for,
)

pytestmark = pytest.mark.exhaustive

MEMORY_CAP = 500 * 2**20
RATE_LIMIT = 300
JSON = {"Content-Type": "application/json"}


@pytest.fixture(scope="module")
def capped(tmp_path_factory):
    if not hasattr(psutil, "RLIMIT_DATA"):
        pytest.skip("this system cannot cap another process's memory")
    state = tmp_path_factory.mktemp("capped") / "state"
    with relay_to() as relay, serving(state, DEEPTUTOR_BASE_URL=relay.url, **oauth_variables()) as process:
        psutil.Process(process.popen.pid).rlimit(psutil.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP))
        process.relay, process.state = relay, state
        yield process


@pytest.fixture
def http(capped):
    """With a key of its own. After the test, the service must answer normally."""
    key = Administration(Settings(DEEPTUTOR_MCP_STATE_DIR=capped.state)).add(unique("client"))
    capped.relay.behave = lambda exchange: exchange.answer(b'{"notebooks":[]}')
    with http_client(capped.url, headers=bearer(key)) as http:
        http.key = key
        yield http
        assert http.get("/health").status_code == 200
    assert "Traceback" not in capped.output()


def answer_to_flood(url, start, piece):
    """The answer's start, after more has been sent than the service may hold. Empty if it hung up."""
    with socket_to(url) as flood, suppress(ConnectionError):
        flood.sendall(start)
        for _ in range(MEMORY_CAP // len(piece) + 1):
            flood.sendall(piece)
        return flood.recv(12)
    return b""


@pytest.mark.parametrize(("path", "limit"), [("/mcp", MAX_BODY_BYTES), ("/register", MAX_FORM_BYTES)])
def test_a_body(http, path, limit):
    body = json.dumps(LIST_TOOLS if path == "/mcp" else {"redirect_uris": [REDIRECT]}).encode()
    assert http.post(path, content=body.ljust(limit), headers=JSON).is_success
    assert http.post(path, content=body.ljust(limit + 1), headers=JSON).status_code == 413
    head = raw_request(http.key, {}).replace(b"/mcp", path.encode()).partition(b"Content-Length")[0]
    for framing, piece in (
        (b"Content-Length: %d" % 2**40, b" " * 2**16),
        (b"Transfer-Encoding: chunked", b"10000\r\n" + b" " * 2**16 + b"\r\n"),
    ):
        assert answer_to_flood(http.base_url, head + framing + b"\r\n\r\n", piece) == b"HTTP/1.1 413"


def test_headers_and_a_key(http):
    assert status(http, headers={"X-Padding": "x" * 15_000}) == 200
    assert answer_to_flood(http.base_url, b"POST /mcp HTTP/1.1\r\nX-Padding: ", b"x" * 2**16) == b""
    assert status(http, "k" * 20 * MAX_KEY_CHARS) == 401


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize(
    "units",
    [
        "[" * 150 + "]" * 150,
        "[" * 900 + "]" * 900,
        "[" * 10**6 + "]" * 10**6,
        json.dumps("[" * 10**6),
        "[" + "[]," * 600_000 + "[]]",
        "9" * 10**6,
        json.dumps([{"title": "t", **dict.fromkeys(map(str, range(150_000)), 0)}], separators=(",", ":")),
    ],
    ids=["deep", "deeper", "deepest", "deep in text", "many items", "a long number", "many names"],
)
def test_nesting_and_size_within_a_body(http, units, protocol):
    message = call_of("replace_course_syllabus", course_id="c", confirm=True, units="UNITS")
    head, _, body = raw_request(http.key, message, protocol).decode().partition("\r\n\r\n")
    headers = dict(line.split(": ") for line in head.splitlines()[1:-1])
    refused = http.post("/mcp", content=body.replace('"UNITS"', units), headers=headers)
    assert outcome_of(refused)[0] in ("INVALID_ARGUMENT", -32700)
    assert len(refused.content) < 2000


def test_long_names_are_not_sent_back(http):
    long = "x" * 10**6
    requests = {"tools/call": {"name": long}, "prompts/get": {"name": long}, "resources/read": {"uri": long}}
    for method, params in requests.items():
        assert len(http.post("/mcp", json=LIST_TOOLS | {"method": method, "params": params}).content) < 3000


@pytest.mark.parametrize(
    "item",
    [b'"%b"' % (b"text/" * 400), b'{"id":"0a1b2c3d","title":"A title","output":"%b"}' % ("Words 词。" * 20).encode()],
    ids=["texts", "records"],
)
def test_a_reply_just_under_the_limit(http, capped, item):
    body = b'{"notebooks":[%b]}' % b",".join([item] * ((MAX_REPLY_BYTES - 20) // (len(item) + 1)))
    capped.relay.behave = lambda exchange: exchange.answer(body)
    code, first_page = call(http, "list_notebooks")
    assert (code, first_page["notebooks"][0]) == ("ok", json.loads(item))


def test_many_endless_replies_at_once(http, capped):
    def without_end(exchange):
        exchange.answer(b"[", headers="")
        for _ in range(1000):
            exchange.wfile.write(b"0," * 2**19)

    capped.relay.behave = without_end
    with ThreadPoolExecutor(32) as pool:
        assert {code for code, _ in pool.map(lambda _: call(http, "list_notebooks"), range(32))} == {"REPLY_TOO_LARGE"}


@pytest.mark.parametrize("depth", [190, 210, 900, 10**6])
def test_a_nested_reply(http, capped, depth):
    for first, text in ((b"0", b"/"), (b"0", b"/" * 40_000), (b"NaN", b"/")):
        body = b'{"first":%b,"a":' % first + b'{"a":' * (depth - 1) + b'"%b"' % text + b"}" * depth
        capped.relay.behave = lambda exchange, body=body: exchange.answer(body)
        assert call(http, "list_notebooks")[0] == ("ok" if depth < 200 else "DEEPTUTOR_ERROR")


def test_the_rate(http):
    ping = LIST_TOOLS | {"method": "ping"}
    statuses = [http.post("/mcp", json=ping).status_code for _ in range(4 * RATE_LIMIT)]
    assert statuses == [200] * RATE_LIMIT + [429] * 3 * RATE_LIMIT
    assert f"over {RATE_LIMIT} requests a minute" in knock(http).text


def test_far_more_large_calls_at_once_than_places(http, capped):
    def hold(exchange):
        released.wait(60)
        exchange.answer(b'{"filename":"T.md"}')

    def add(number):
        text = f"{number}{'字' * 490_000}"
        return call(http, "add_reading_material", title="T", text=text, confirm=True)[0]

    released, capped.relay.behave = threading.Event(), hold
    with ThreadPoolExecutor(MAX_IN_FLIGHT) as pool:
        calls = [pool.submit(add, number) for number in range(MAX_IN_FLIGHT)]
        wait_for(lambda: sum(each.done() for each in calls) >= MAX_IN_FLIGHT - 20)
        released.set()
    assert {each.result() for each in calls} == {"ok", "TOO_MANY_REQUESTS"}
