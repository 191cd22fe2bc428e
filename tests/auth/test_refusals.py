"""What the owner is told about a client that was turned away."""

import json

from deeptutor_mcp.auth.credential import generate_key
from tests.support.service import status

PLAIN = "kP3v9-Qw7Zr2_xT5mN8bL1cY6hJ4dF0s"


def test_a_known_clients_refusal_names_its_cause_and_no_secret(serve, manage, refusals, tmp_path, state, caplog):
    (tmp_path / "keys.json").write_text(json.dumps({"user-9": PLAIN}))
    http = serve(DEEPTUTOR_MCP_CLIENT_KEYS_FILE=tmp_path / "keys.json", DEEPTUTOR_MCP_RATE_LIMIT=1)
    poke, pasted = manage("add", "poke", "--client-id", "user-1"), manage("add", "pasted", "--client-id", "user-3")
    old, rotated = manage("add", "old", "--expires", "2020-01-01"), manage("add", "rotated")
    assert [status(http, rotated) for _ in range(2)] == [200, 429]
    manage("rotate", "rotated")
    for key, client_id in [(poke, "user-2"), (pasted, pasted), (PLAIN, "user-8"), (None, "user-1"), ("x", "user-1")]:
        assert status(http, key, {"X-Client-Id": client_id}) == 401
    assert [status(http, key) for key in (old, old[:-2], rotated)] == [401] * 3
    assert status(http, path=f"/mcp/{old}") == 404
    assert refusals() == [
        "rotated: It went over DEEPTUTOR_MCP_RATE_LIMIT.",
        "poke: This key works only beside its own X-Client-Id header. It said 'user-2'.",
        "pasted: This key works only beside its own X-Client-Id header. It held a key.",
        "user-9: This key works only beside its own X-Client-Id header. It said 'user-8'.",
        "poke: Its client id came with no key.",
        "poke: Its client id came with a wrong key.",
        "old: This access has expired. The owner can extend it: `set old --expires`.",
        "old: Its key came mistyped or cut short.",
        "rotated: Its key has been rotated or revoked.",
        "old: Its key came in the URL, which needs `set NAME --url-key`.",
    ]
    assert "REFUSED  0   This access has expired" in manage("log", "--client", "old")
    assert "dtmcp_" not in (state / "audit.log").read_text() + caplog.text.replace(f"/mcp/{old}", "")


def test_a_plain_key_in_the_id_header_is_not_written_down(serve, refusals, tmp_path, state):
    (tmp_path / "keys.json").write_text(json.dumps({"user-9": PLAIN}))
    assert status(serve(DEEPTUTOR_MCP_CLIENT_KEYS_FILE=tmp_path / "keys.json"), PLAIN, {"X-Client-Id": PLAIN}) == 401
    assert refusals()[0].endswith("It held a key.")
    (tmp_path / "key").write_text(PLAIN)
    assert status(serve(DEEPTUTOR_MCP_API_KEY_FILE=tmp_path / "key"), PLAIN, {"X-Client-Id": PLAIN}) == 200
    assert PLAIN not in (state / "usage/owner.json").read_text()


def test_a_flood_leaves_one_line_and_strangers_none(serve, manage, refusals):
    http, key = serve(), manage("add", "poke", "--client-id", "user-1")
    for number in range(100):
        status(http, key, {"X-Client-Id": f"guess-{number}"})
        status(http, generate_key(), {"X-Client-Id": f"guess-{number}"})
    assert len(refusals()) == 1
