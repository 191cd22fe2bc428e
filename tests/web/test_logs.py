import json
import sys

import pytest
from mcp import MCPError

from deeptutor_mcp.state.audit import AuditLog
from tests.support.client import over_http
from tests.support.oauth import OAuthApp, answer_in, oauth_variables
from tests.support.service import MANAGE, http_client, path_of, started, status

UVICORN = [sys.executable, "-m", "uvicorn", "remote_mcp:app", "--log-level", "debug"]


@pytest.mark.parametrize("command", [UVICORN, [*MANAGE, "serve"]], ids=["uvicorn", "serve"])
@pytest.mark.exhaustive
def test_no_secret_reaches_a_log(command, state, manage):
    variables, key = oauth_variables(), manage("add", "a", "--url-key")
    port = str(variables.pop("port"))
    with started([*command, "--port", port], state, **variables) as process, http_client(process.url) as http:
        app = OAuthApp(http)
        code = answer_in(app.consent(key))["code"]
        tokens = app.refresh(app.exchange(code).json()).json()
        paths = [f"/mcp/{key}", f"/MCP/{key}", f"/mcp/{key}/sse", f"/{key}", f"/mcp?key={key}", f"/token?code={code}"]
        assert [status(http, path=path) for path in paths] == [200, 404, 404, 404, 401, 401]
        assert status(http, None, {"Host": "other.example"}, f"/mcp/{key}") == 421
        link = path_of(manage("progress-link", "a"))
        assert http.get(link).status_code == 503
        review_link = path_of(manage("review-link", "a"))
        assert http.get(review_link).status_code == 200
        assert http.post(review_link, json={"name": "list_cards", "arguments": {}}).status_code == 422
        upgrade = {"Connection": "Upgrade", "Upgrade": "websocket", "Sec-WebSocket-Version": "13"}
        assert http.get(f"/mcp/{key}", headers=upgrade | {"Sec-WebSocket-Key": "a" * 22 + "=="}).is_client_error
        assert status(http, key, {"X-Client-Id": key}) == 200
        with over_http(f"{process.url}/mcp", tokens["access_token"]) as client:
            client.error("get_notebook", notebook_id=key)
            with pytest.raises(MCPError):
                client.reply(key)
    logged = process.output() + manage("log", "--json") + manage("list", "--json")
    assert command != UVICORN or '"POST /token HTTP/1.1" 200' in logged
    secrets = [key, link, review_link, code, app.secret, tokens["access_token"], tokens["refresh_token"]]
    assert [secret for secret in secrets if secret[-32:] in logged] == []


def test_the_audit_log_has_ids_and_outcomes_but_no_learning_text(serve, manage, upstream, state):
    upstream.route().respond(json={"output": "private words"})
    url = f"{serve().base_url}/mcp"
    with (
        over_http(url, manage("add", "writer")) as writer,
        over_http(url, manage("add", "reader", "--read-only")) as reader,
    ):
        writer.write("update_notebook_record", notebook_id="n1", record_id=7, output="private words")
        writer.call("get_notebook", notebook_id="private words")
        reader.error("delete_notebook", notebook_id="n1", confirm=True)

    def log(*filters):
        entries = json.loads(manage("log", "--json", *filters))
        return [(entry["client"], entry["tool"], entry["targets"], entry["outcome"]) for entry in entries]

    update, read, refused = log()
    assert update == ("writer", "update_notebook_record", {"notebook_id": "n1", "record_id": "7"}, "ok")
    assert refused == ("reader", "delete_notebook", {"notebook_id": "n1"}, "FORBIDDEN")
    assert (log("--writes"), log("--client", "writer"), log("--last", 1)) == (
        [update, refused],
        [update, read],
        [refused],
    )
    assert "notebook_id=n1 record_id=7" in manage("log")
    assert "private" not in (state / "audit.log").read_text()


def add_entry(log, number):
    log.add(client="c", tool="t", write=False, targets={}, outcome="ok", ms=number)


def test_the_audit_log_is_bounded_and_survives_a_cut_line(state, monkeypatch):
    monkeypatch.setattr("deeptutor_mcp.state.audit.MAX_FILE_BYTES", 2000)
    log = AuditLog(state)
    for number in range(500):
        add_entry(log, number)
    with (state / "audit.log").open("a") as file:
        file.write('{"time": "20')
    kept = [entry.ms for entry in log.entries()]
    assert kept == list(range(kept[0], 500))
    assert 2000 < sum(file.stat().st_size for file in state.iterdir()) < 4400


def test_an_audit_log_that_cannot_be_written_is_reported_once(state, caplog):
    (state / "audit.log").mkdir(parents=True)
    log = AuditLog(state)
    for number in range(3):
        add_entry(log, number)
    assert caplog.text.count("going unrecorded") == 1
