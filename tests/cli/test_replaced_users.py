"""A learner's user is deleted or replaced in DeepTutor's own app, while the service runs."""

import json
from contextlib import ExitStack, closing

import pytest

from deeptutor_mcp.state.learners import learners_with_a_ledger
from tests.support.client import over_http
from tests.support.deeptutor import ENTRIES, PASSWORD, DeepTutorApi, unique
from tests.support.ledger import delivered
from tests.support.material import linked
from tests.support.service import wait_for

pytestmark = [pytest.mark.slow, pytest.mark.versioned]

REFUSED = "DEEPTUTOR_SIGN_IN_FAILED"
CARD = {"front": "private front", "back": "private back"}


@pytest.fixture
def new_learner(serve, signed_in, enrol, state, monkeypatch):
    """Makes a learner who has one card, and returns their client."""
    monkeypatch.setattr("deeptutor_mcp.upstream.accounts.RECONFIRM_SECONDS", 0.2)
    url = f"{serve(**signed_in, DEEPTUTOR_MCP_RATE_LIMIT=0).base_url}/mcp"
    with ExitStack() as stack:

        def make(name):
            client = stack.enter_context(over_http(url, enrol(name)))
            client.url = url
            client.username = enrol.username
            client.write("log_cards", subject="Words", cards=[CARD])
            delivered(state)
            return client

        yield make


@pytest.fixture
def add_account(manage, signed_in):
    def add(name, username, *flags, **options):
        command = ("account", "add", name, "--username", username, "--password-stdin", *flags)
        return manage(*command, stdin=PASSWORD, **signed_in, **options)

    return add


def delete_user(api, username):
    api.send("DELETE", f"/api/auth/users/{username}")


def replace_user(api, username):
    """The new user even has the same password."""
    delete_user(api, username)
    api.post("/api/auth/users", username=username, password=PASSWORD, preset="standard")


def wait_until_shut_out(client):
    wait_for(lambda: client.reply("list_cards").is_error, 10)


def fronts_of(client):
    return [card["front"] for card in client.call("list_cards")["cards"]]


@pytest.mark.parametrize("change", [delete_user, replace_user])
def test_every_way_in_closes_with_no_restart(new_learner, api, manage, state, change):
    pupil = new_learner("pupil")
    (learner,) = learners_with_a_ledger(state)
    picture = learner.media_folder / f"{'0' * 24}.png"
    picture.parent.mkdir(exist_ok=True)
    picture.write_bytes(b"a picture")
    progress = manage("progress-link", "pupil")
    pages = {
        "progress": (progress, {}),
        "picture": (progress, {"media": picture.name}),
        "upload": (pupil.write("add_material")["upload_url"], {}),
        "download": (pupil.call("export_cards", format="csv")["url"], {}),
    }

    def statuses():
        return {name: linked(pupil, link, params=query).status_code for name, (link, query) in pages.items()}

    assert statuses() == dict.fromkeys(pages, 200)
    change(api, pupil.username)
    wait_until_shut_out(pupil)
    assert statuses() == dict.fromkeys(pages, 503)
    assert pupil.error("start_session")["code"] == REFUSED
    assert pupil.error("log_cards", cards=[CARD], confirm=True)["code"] == REFUSED
    assert pupil.error("list_courses")["code"] == REFUSED
    assert pupil.error("search", query="private")["code"] == REFUSED


def test_only_the_named_learner_returns(new_learner, api, manage, add_account, deeptutor):
    ana = new_learner("ana")
    ben = new_learner("ben")
    for pupil in (ana, ben):
        replace_user(api, pupil.username)
        wait_until_shut_out(pupil)

    manage("writes", "retry", "all")
    assert f"account add ana --username {ana.username} --returning" in ana.error("list_cards")["message"]
    assert "add --returning" in add_account("ana", ana.username, fails=True)
    assert ana.error("list_cards")["code"] == REFUSED

    add_account("ana", ana.username, "--returning")
    assert fronts_of(ana) == [CARD["front"]]
    with closing(DeepTutorApi(deeptutor.url, ana.username, PASSWORD)) as anas_api:
        wait_for(lambda: anas_api.get(ENTRIES)["total"] == 1)
    assert ben.error("list_cards")["code"] == REFUSED
    with closing(DeepTutorApi(deeptutor.url, ben.username, PASSWORD)) as new_bens_api:
        assert new_bens_api.get(ENTRIES)["total"] == 0


def test_a_ledger_outlasts_its_account_and_keys(new_learner, api, manage, add_account):
    pupil = new_learner("pupil")
    manage("revoke", "pupil")
    manage("account", "remove", "pupil")
    assert "add --returning" in add_account("pupil", pupil.username, fails=True)
    replace_user(api, pupil.username)
    assert "add --returning" in add_account("another-name", pupil.username, fails=True)


def test_an_earlier_persons_key_does_not_open_a_new_persons_data(enrol, api, manage, add_account):
    enrol("pupil")
    manage("account", "remove", "pupil")
    replace_user(api, enrol.username)
    assert "data or keys under it" in add_account("pupil", enrol.username, fails=True)


def test_a_new_person_gets_no_search_index_of_an_earlier_one(serve, signed_in, enrol, api, manage, add_account, state):
    url = f"{serve(**signed_in).base_url}/mcp"
    key = enrol("pupil", "standard", "--tools", "search,notebooks")
    enrol.api.new_record(enrol.api.new_notebook(), output="confidential")
    with over_http(url, key) as earlier:
        assert len(earlier.bare("search", query="confidential")["results"]) == 1
    (earlier_index,) = state.glob("index/*.sqlite3")
    content = earlier_index.read_bytes()
    manage("revoke", "pupil")
    manage("account", "remove", "pupil")
    replace_user(api, enrol.username)

    add_account("pupil", enrol.username)
    with over_http(url, manage("add", "pupil", "--account", "pupil")) as later:
        assert later.bare("search", query="confidential")["results"] == []
    assert earlier_index.read_bytes() == content


def test_renewing_a_password_needs_no_flag_and_keeps_the_rest(manage, signed_in, state):
    name = unique("ana")
    manage("learner", "add", name, **signed_in)
    file = state / f"accounts/{name}.json"
    before = json.loads(file.read_text())
    manage("account", "add", name, "--username", name, "--password-stdin", stdin=before["password"], **signed_in)
    assert json.loads(file.read_text()) == before


def test_learner_add_makes_a_deleted_user_again_only_for_a_returning_learner(serve, manage, signed_in, api):
    name = unique("ana")
    key = manage("learner", "add", name, **signed_in).split()[3]
    with over_http(f"{serve(**signed_in).base_url}/mcp", key) as client:
        client.write("log_cards", subject="Words", cards=[CARD])
        delete_user(api, name)
        assert "--returning" in manage("learner", "add", name, fails=True, **signed_in)
        assert name not in [user["username"] for user in api.get("/api/auth/users")]
        manage("learner", "add", name, "--returning", **signed_in)
        assert fronts_of(client) == [CARD["front"]]


def test_learner_add_does_not_take_over_a_user_whose_password_it_lacks(manage, signed_in, api):
    name = unique("ana")
    manage("learner", "add", name, **signed_in)
    replace_user(api, name)
    assert f"account add {name}" in manage("learner", "add", name, "--returning", fails=True, **signed_in)


def test_a_backup_from_before_a_learner_returned_gives_them_their_ledger(serve, manage, signed_in, api, state):
    name = unique("ana")
    key = manage("learner", "add", name, **signed_in).split()[3]
    with over_http(f"{serve(**signed_in).base_url}/mcp", key) as client:
        client.write("log_cards", subject="Words", cards=[CARD])
    serve.stop()
    archive = manage("backup", "saved.tar.gz")
    for _ in range(2):
        delete_user(api, name)
        manage("learner", "add", name, "--returning", **signed_in)
    manage("restore", archive)
    with over_http(f"{serve(**signed_in).base_url}/mcp", key) as client:
        assert fronts_of(client) == [CARD["front"]]


def test_a_learner_returns_although_account_remove_deleted_their_only_password(serve, manage, signed_in):
    name = unique("ana")
    key = manage("learner", "add", name, **signed_in).split()[3]
    with over_http(f"{serve(**signed_in).base_url}/mcp", key) as client:
        client.write("log_cards", subject="Words", cards=[CARD])
        manage("account", "remove", name)
        manage("learner", "add", name, "--returning", **signed_in)
        assert "has a new password" in manage.remarks
        assert fronts_of(client) == [CARD["front"]]
        assert client.bare("search", query="private")["results"]


def test_returning_never_takes_the_user_of_another_learner(manage, enrol, signed_in):
    enrol("pupil")
    assert "is the learner pupil" in manage("learner", "add", enrol.username, "--returning", fails=True, **signed_in)
