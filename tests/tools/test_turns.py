import json

import pytest

from deeptutor_mcp.upstream.turns import TurnSocket
from tests.support.client import over_http, structured
from tests.support.deeptutor import unique
from tests.support.service import wait_for

pytestmark = pytest.mark.uses_model

TOOL = "send_message_to_deeptutor"
CHAT = {"capability": "chat", "direct_dt_conversation": True}
ALLOWED = {"DEEPTUTOR_MCP_ALLOW_TURNS": "true"}


@pytest.fixture
def connect(in_memory, owner):
    return lambda **variables: in_memory(**owner, **ALLOWED, **variables)


@pytest.fixture
def client(connect):
    with connect() as client:
        yield client


@pytest.fixture
def start_slow(monkeypatch):
    def start(client):
        with monkeypatch.context() as patch:
            patch.setattr("deeptutor_mcp.catalog.runner.WRAP_UP_SECONDS", 0.5)
            message = unique("[slow]")
            turn = client.call(TOOL, **CHAT, message=message)
            assert client.call(TOOL, **CHAT, message=message)["turn_id"] == turn["turn_id"]
        assert (turn["status"], turn["answer"]) == ("running", "")
        return turn

    return start


def session_of(api, turn):
    return api.get(f"/api/sessions/{turn['session_id']}")


def said(api, turn):
    return [message["content"] for message in session_of(api, turn)["messages"] if message["role"] == "user"]


def test_a_conversation(client, api, science):
    word = unique("word").replace("-", "")
    turn = client.call(TOOL, **CHAT, message=f"Explain {word}", knowledge_base=science)
    assert turn == turn | {"status": "completed", "answer": "Scripted answer.", "errors": []}
    assert set(turn) == {"session_id", "turn_id", "status", "answer", "errors"}
    for message in ("Go on", "And then?", "Go on"):
        client.call(TOOL, **CHAT, message=message, session_id=turn["session_id"])
    assert said(api, turn) == [f"Explain {word}", "Go on", "And then?", "Go on"]
    assert session_of(api, turn)["preferences"]["knowledge_bases"] == [science]
    assert f"conversation:{turn['session_id']}" in [row["id"] for row in client.bare("search", query=word)["results"]]


def test_a_message_waits_for_deeptutor_to_free_the_conversation(client, api, monkeypatch):
    turn, send, refusals = client.call(TOOL, **CHAT, message=unique("First")), TurnSocket.send, []

    async def too_early(socket, kind, **fields):
        if refusals:
            await send(socket, kind, **fields)
            return
        refusals.append({"type": "protocol_error", "message": "Session already has an active or recovering turn"})
        real = socket._connection.recv

        async def refuse():
            socket._connection.recv = real
            return json.dumps(refusals[0])

        socket._connection.recv = refuse

    monkeypatch.setattr(TurnSocket, "send", too_early)
    assert client.call(TOOL, **CHAT, message="Second", session_id=turn["session_id"])["status"] == "completed"
    assert (len(refusals), said(api, turn)[1:]) == (1, ["Second"])


def test_a_repeated_call_starts_no_second_turn(client, api):
    call = (TOOL, CHAT | {"message": unique("Once")})
    turns = [structured(reply)["result"] for reply in client.at_once([call] * 3) + client.at_once([call])]
    assert len({turn["turn_id"] for turn in turns}) == 1
    assert api.get("/api/sessions/search", q=call[1]["message"])["total"] == 1


def test_a_long_turn_is_collected_later_even_after_a_restart(connect, start_slow, model):
    with connect() as client:
        turn = start_slow(client)
    model.released.set()
    with connect() as client:
        collected = client.call(TOOL, **CHAT, message="", turn_id=turn["turn_id"])
    assert (collected["status"], collected["answer"]) == ("completed", "Scripted answer.")


def test_a_turn_can_be_cancelled(client, start_slow, api):
    turn = start_slow(client)
    assert client.call(TOOL, **CHAT, message="", turn_id=turn["turn_id"], cancel=True)["status"] == "cancelled"
    assert session_of(api, turn)["status"] == "cancelled"


@pytest.mark.exhaustive
def test_a_runaway_turn_is_ended_with_nobody_asking(connect, start_slow, api):
    with connect(DEEPTUTOR_TURN_TIMEOUT=5) as client:
        turn = start_slow(client)
        wait_for(lambda: session_of(api, turn)["status"] == "cancelled")
        assert "DEEPTUTOR_TURN_TIMEOUT" in client.error(TOOL, **CHAT, message="", turn_id=turn["turn_id"])["message"]


@pytest.mark.slow
@pytest.mark.versioned
def test_questions_to_the_learner(client, model):
    turn = client.call(TOOL, **CHAT, message="[ask] twice [ask]")
    assert (turn["status"], turn["questions"][0]["prompt"]) == ("waiting_input", "Which level?")
    busy = client.error(TOOL, **CHAT, message="Something else", session_id=turn["session_id"])
    assert busy["code"] == "TURN_REFUSED"
    same = CHAT | {"message": "", "turn_id": turn["turn_id"]}
    assert client.call(TOOL, **same) == turn
    for _ in range(2):
        assert (
            client.call(TOOL, **same, answers=[{"question_id": "level", "text": "Tricky"}])["status"] == "waiting_input"
        )
    done = client.call(TOOL, **same, answers=[{"text": "Gentle"}])
    assert (done["status"], done["answer"].count("Tricky"), "Gentle" in done["answer"]) == ("completed", 1, True)
    assert client.error(TOOL, **same, answers=[{"text": "Late"}])["code"] == "CONFLICT"


def test_a_paused_turn_can_be_cancelled(client):
    turn = client.call(TOOL, **CHAT, message="[ask]")
    assert client.call(TOOL, **CHAT, message="", turn_id=turn["turn_id"], cancel=True)["status"] == "cancelled"


def test_a_turn_that_was_left_unfinished_is_not_repeated_for_ever(client, monkeypatch):
    message = unique("[ask]")
    first = client.call(TOOL, **CHAT, message=message)
    assert client.call(TOOL, **CHAT, message=message)["turn_id"] == first["turn_id"]
    monkeypatch.setattr("deeptutor_mcp.upstream.turns.UNFINISHED_SECONDS", 0)
    later = client.call(TOOL, **CHAT, message=message)
    assert later["turn_id"] != first["turn_id"]
    for turn in (first, later):
        client.call(TOOL, **CHAT, message="", turn_id=turn["turn_id"], cancel=True)


def test_a_failed_turn_is_an_error_and_is_not_run_again(client, api):
    message = unique("[fail]")
    first, second = (client.error(TOOL, **CHAT, message=message) for _ in range(2))
    assert (first["code"], second) == ("TURN_FAILED", first)
    assert api.get("/api/sessions/search", q=message)["total"] == 1


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        ({"session_id": "missing"}, "NOT_FOUND"),
        ({"knowledge_base": "missing"}, "NOT_FOUND"),
        ({"turn_id": "missing"}, "NOT_FOUND"),
        ({"capability": "missing"}, "INVALID_ARGUMENT"),
        ({"message": " "}, "INVALID_ARGUMENT"),
        ({"cancel": True}, "INVALID_ARGUMENT"),
        ({"direct_dt_conversation": False}, "CONFIRMATION_REQUIRED"),
    ],
)
@pytest.mark.slow
def test_a_bad_request_starts_nothing(client, api, arguments, code):
    before = api.get("/api/sessions", limit=1)
    assert client.error(TOOL, **CHAT | {"message": "Hello"} | arguments)["code"] == code
    assert api.get("/api/sessions", limit=1) == before


def test_turns_need_the_owners_consent(serve, owner, manage, model):
    ssh = {"DEEPTUTOR_SSH_TARGET": "unused", "DEEPTUTOR_REMOTE_CLI": "deeptutor", "DEEPTUTOR_REMOTE_HOME": "~"}
    off, on = (f"{serve(**owner, **variables).base_url}/mcp" for variables in (ssh, ALLOWED))
    plain, allowed = manage("add", "plain"), manage("add", "allowed", "--allow-turns")
    reader = manage("add", "reader", "--allow-turns", "--read-only")
    for url, key, says in [
        (off, manage("rotate"), "DEEPTUTOR_MCP_ALLOW_TURNS=true"),
        (off, allowed, "DEEPTUTOR_MCP_ALLOW_TURNS=true"),
        (on, plain, "set plain --allow-turns"),
        (on, reader, "read-only"),
    ]:
        with over_http(url, key) as client:
            assert (TOOL in client.tool_names()) == (key != reader)
            assert says in client.error(TOOL, **CHAT, message="Hello")["message"]
    assert model.prompts == []
    with over_http(on, allowed) as client:
        assert client.call("send_message_to_deeptutor", **CHAT, message="Hello")["status"] == "completed"


@pytest.mark.slow
@pytest.mark.versioned
def test_a_turn_runs_as_the_callers_account_and_in_its_workspace(serve, owner, enrol, api, manage, connection, client):
    url = f"{serve(**owner, **ALLOWED).base_url}/mcp"
    owners = client.call(TOOL, **CHAT, message="The owner's")
    with over_http(url, enrol("pupil", "standard", "--allow-turns")) as pupil:
        assert pupil.error(TOOL, **CHAT, message="Hello")["code"] == "TURN_REFUSED"
        route = f"/api/multi-user/users/{enrol.user_id}/grants"
        models = {"models": {"llm": [{"profile_id": "p", "model_ids": ["m"]}]}}
        api.send("PUT", route, json={"grant": api.get(route)["grant"] | models})
        turn = pupil.call(TOOL, **CHAT, message="Hello")
        assert pupil.error(TOOL, **CHAT, message="", turn_id=owners["turn_id"])["code"] == "NOT_FOUND"
    assert (said(enrol.api, turn), api.status_of(f"/api/sessions/{turn['session_id']}")) == (["Hello"], 404)
    workspace = api.new_workspace()
    with over_http(
        url, manage("add", "tied", "--as-owner", "--allow-turns", "--workspace", workspace, **connection)
    ) as tied:
        turn = tied.call(TOOL, **CHAT, message="Hello")
    assert [row["id"] for row in api.get("/api/sessions", workspace)["sessions"]] == [turn["session_id"]]
