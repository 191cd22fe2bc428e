import json
import re

import pytest

from deeptutor_mcp.auth.administration import Administration
from deeptutor_mcp.auth.directory import read_owner_file
from deeptutor_mcp.errors import SetupError
from deeptutor_mcp.web.app import create_app
from tests.support.service import MANAGE, run, status

PLAIN = "kP3v9-Qw7Zr2_xT5mN8bL1cY6hJ4dF0s"


@pytest.mark.slow
def test_rotate_prints_the_key_alone_and_applies_at_once(http, key, state):
    assert status(http, key) == 200
    new = run([*MANAGE, "rotate"], state).stdout
    assert re.fullmatch(r"dtmcp_[0-9a-f]{16}_[0-9a-f]{48}\n", new)
    assert (status(http, key), status(http, new.strip())) == (401, 200)


@pytest.mark.slow
def test_a_key_is_hashed_at_owasps_minimum_cost(state):
    run([*MANAGE, "rotate"], state)
    (file,) = (state / "clients").glob("*.json")
    assert "$m=19456,t=2,p=1$" in file.read_text()


def test_only_a_hash_is_stored(key, state):
    (file,) = (state / "clients").glob("*.json")
    stored = json.loads(file.read_text())
    assert stored["format"] == 1
    assert stored["keys"][0]["hash"].startswith("$argon2id$")
    assert key.rpartition("_")[2] not in file.read_text()
    assert (file.stat().st_mode & 0o777, state.stat().st_mode & 0o777) == (0o600, 0o700)


def test_a_failed_rotation_leaves_the_old_key(http, key, make_settings, state, monkeypatch):
    def full_disk(_):
        raise OSError(28, "No space left on device")

    before = set(state.rglob("*"))
    monkeypatch.setattr("os.fsync", full_disk)
    with pytest.raises(SetupError, match="No space left"):
        Administration(make_settings()).rotate()
    assert set(state.rglob("*")) == before
    assert status(http, key) == 200


def test_a_damaged_or_deleted_file_lets_nobody_in(http, key, state, caplog):
    file = state / "clients" / "owner.json"
    assert status(http, key) == 200
    file.write_text(file.read_text()[:60])
    assert (status(http, key), status(http, key)) == (401, 401)
    assert caplog.text.count("is damaged") == 1
    file.unlink()
    assert status(http, key) == 401


def test_a_plain_key_file_works_until_it_is_rotated(serve, manage, tmp_path):
    (tmp_path / "api-key").write_text(PLAIN + "\n")
    named = {"DEEPTUTOR_MCP_API_KEY_FILE": tmp_path / "api-key"}
    http = serve(**named)
    assert (status(http, PLAIN), status(http, PLAIN[:-1])) == (200, 401)
    second = manage("rotate", "--grace", "1h", **named)
    assert (status(http, PLAIN), status(http, second)) == (200, 200)
    assert PLAIN not in (tmp_path / "api-key").read_text()
    third = manage("rotate", **named)
    assert [status(http, key) for key in (PLAIN, second, third)] == [401, 401, 200]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("layout", ["{}", "{}\r\n", "{}\r", "\n  {}\u00a0\n\n"])
def test_a_key_file_reads_the_same_however_it_was_saved(tmp_path, encoding, layout):
    (tmp_path / "key").write_bytes(layout.format(PLAIN).encode(encoding))
    assert read_owner_file(tmp_path / "key").plain_key.text == PLAIN


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        ("", "is empty"),
        ("hunter2", "too short"),
        ("replace-with-a-long-random-secret-value", "placeholder"),
        ("CHANGE_ME_0123456789abcdefghijklmnop", "placeholder"),
        ("x" * 40, "placeholder"),
        (f'"{PLAIN}"', "no quotes"),
        (f"{PLAIN}\n{PLAIN}", "several lines"),
        ('{"format": 2}', "later release"),
        ('{"format": 1, "keys": [], "unheard_of": true}', "damaged"),
    ],
)
def test_an_unfit_key_file_stops_start_up(make_settings, tmp_path, content, reason):
    (tmp_path / "key").write_text(content)
    with pytest.raises(SetupError, match=reason) as refusal:
        create_app(make_settings(DEEPTUTOR_MCP_API_KEY_FILE=tmp_path / "key"))
    assert PLAIN not in str(refusal.value)


def test_a_linked_key_file_follows_its_link(serve, manage, tmp_path):
    link = tmp_path / "link"
    for name, key in (("old", PLAIN), ("new", PLAIN[::-1])):
        (tmp_path / name).write_text(key)
    link.symlink_to("old")
    http = serve(DEEPTUTOR_MCP_API_KEY_FILE=link)
    link.unlink()
    link.symlink_to("new")
    assert (status(http, PLAIN), status(http, PLAIN[::-1])) == (401, 200)
    assert status(http, manage("rotate", DEEPTUTOR_MCP_API_KEY_FILE=link)) == 200
    assert link.is_symlink()
