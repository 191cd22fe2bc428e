"""A restore never undoes a later decision about access."""

import json
import re
import shutil

import pytest

from deeptutor_mcp.state.installation import INSTALLATION_FILE
from deeptutor_mcp.upstream.accounts import Account
from tests.support.oauth import OAuthApp, oauth_variables
from tests.support.service import path_of, status


def rights(manage, **variables):
    return {row["name"]: row for row in json.loads(manage("list", "--json", **variables))}


def test_a_restore_names_the_learners_whose_data_comes_back_without_an_account(manage, state):
    for name in ("erased", "present", "admin"):
        Account(username=name, password="x", is_administrator=name == "admin").write(state / f"accounts/{name}.json")
    archive = manage("backup", "saved")
    for name in ("erased", "admin"):
        (state / f"accounts/{name}.json").unlink()
    manage("restore", archive)
    assert re.findall("`learner remove (.+?) --erase`", manage.remarks) == ["erased"]


def without_id(archive_of, state, monkeypatch):
    """As release 0.2 made it."""
    (state / INSTALLATION_FILE).unlink()
    with monkeypatch.context() as patch:
        patch.setattr("deeptutor_mcp.backup.making.ensure_installation_id", lambda _: None)
        return archive_of()


@pytest.mark.parametrize("has_id", [True, False])
def test_on_the_same_installation_access_stays_as_it_is(manage, serve, state, tmp_path, monkeypatch, has_id):
    oauth = oauth_variables()
    (tmp_path / ".env").write_text("DEEPTUTOR_MCP_ALLOW_TURNS=true\n")
    old = {"owner": manage("rotate")} | {name: manage("add", name) for name in ("revoked", "rotated", "pupil")}
    link, tokens = path_of(manage("progress-link", "pupil")), OAuthApp(serve(**oauth)).connect(old["revoked"])
    serve.stop()
    archive = manage("backup", "saved") if has_id else without_id(lambda: manage("backup", "saved"), state, monkeypatch)

    manage("revoke", "revoked")
    manage("progress-link", "pupil", "--revoke")
    new = [manage("rotate"), manage("rotate", "rotated"), manage("add", "added")]
    Account(username="pupil", password="secret").write(state / "accounts/pupil.json")
    manage("set", "pupil", "--account", "pupil")
    (tmp_path / ".env").write_text("")
    before, log = rights(manage), manage("log")
    manage("restore", archive)
    assert "stay as they are now" in manage.remarks
    assert (rights(manage), manage("log"), (tmp_path / ".env").read_text()) == (before, log, "")
    assert before["pupil"]["opens_data_of"] == "account pupil"
    http = serve(**oauth)
    ended = (old["owner"], old["revoked"], old["rotated"], tokens["access_token"])
    assert ([status(http, key) for key in ended], http.get(link).status_code) == ([401] * 4, 404)
    assert [status(http, key) for key in new] == [200] * 3


@pytest.mark.parametrize("has_id", [True, False])
def test_on_a_new_machine_they_come_back_once(manage, serve, state, tmp_path, monkeypatch, has_id):
    oauth = oauth_variables()
    old = {"owner": manage("rotate")} | {name: manage("add", name) for name in ("phone", "laptop")}
    link, tokens = path_of(manage("progress-link", "laptop")), OAuthApp(serve(**oauth)).connect(old["phone"])
    serve.stop()
    archive = manage("backup", "saved") if has_id else without_id(lambda: manage("backup", "saved"), state, monkeypatch)

    shutil.rmtree(state)
    first_key, laptop = manage("rotate"), manage("add", "laptop")
    manage("restore", archive)
    assert "These can now come in: owner, laptop, phone." in manage.remarks
    assert "keep their present keys and rights: laptop." in manage.remarks
    http = serve(**oauth)
    assert [status(http, key) for key in (first_key, old["owner"], laptop, tokens["access_token"])] == [200] * 4
    assert (status(http, old["laptop"]), http.get(link).status_code) == (401, 404)
    serve.stop()

    manage("revoke", "phone")
    manage("restore", archive)
    assert "phone" not in rights(manage)


@pytest.mark.parametrize("is_made_anew", [False, True])
def test_deeptutors_users_stay_unless_it_was_made_anew(manage, key, state, is_made_anew):
    home = state / "deeptutor/home"
    files = [home / "password", home / "data/system/auth/users.json", home / "data/user/notes"]
    secret = home / "data/system/auth/auth_secret"

    def write(paths, text):
        for path in paths:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)

    write([*files, secret], "then")
    archive = manage("backup", "saved")
    write([*files, secret] if is_made_anew else files, "now")
    manage("restore", archive)
    assert [path.read_text() for path in files] == (["then"] * 3 if is_made_anew else ["now", "now", "then"])
