"""Several learners, and several workspaces, on one real DeepTutor."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from deeptutor_mcp.embedded.home import _ENFORCED
from deeptutor_mcp.embedded.instance import EmbeddedDeepTutor
from deeptutor_mcp.tools import TOOLS
from tests.support.client import over_http, structured
from tests.support.deeptutor import PASSWORD
from tests.support.relay import relay_to

NEEDING_NO_ID = [tool for tool in TOOLS if not tool.writes and "required" not in tool.input_schema]


@pytest.fixture
def url(serve, owner):
    return f"{serve(**owner).base_url}/mcp"


def everything_listed(client):
    visible = client.tool_names()
    pages = [
        client.pages(tool.name, **{"all_workspaces": True} if "all_workspaces" in tool.model.model_fields else {})
        for tool in NEEDING_NO_ID
        # An export is a link, and lists nothing.
        if tool.name in visible and tool.name != "export_cards"
    ]
    return json.dumps(pages)


@pytest.mark.exhaustive
def test_two_learners_at_once_never_see_each_others_data(url, enrol, api, state):
    keys = {name: enrol(name) for name in ("first", "second")}

    def study(name):
        with over_http(url, keys[name]) as client:
            # The same call from both, so that one's result could pass for the other's repeat.
            twin = client.write("create_notebook", name="Same name")["notebook"]["id"]
            question = {"question_id": "same-id", "question": f"{name}-secret", "confirm": True}
            calls = [("create_notebook", {"name": f"{name}-secret {n}", "confirm": True}) for n in range(10)]
            assert all(map(structured, client.at_once([*calls, ("upsert_question_entry", question)])))
            return twin

    with ThreadPoolExecutor(2) as pool:
        twins = dict(zip(keys, pool.map(study, keys), strict=True))
    for name, other in (("first", "second"), ("second", "first")):
        with over_http(url, keys[name]) as client:
            seen = everything_listed(client)
            assert client.call("list_notebooks")["total"] == 11
            assert client.error("get_notebook", notebook_id=twins[other])["code"] == "NOT_FOUND"
        assert f"{name}-secret" in seen
        assert f"{other}-secret" not in seen
        assert "(sample)" not in seen
    assert "-secret" not in json.dumps(api.get("/api/notebooks"))
    assert (state / "accounts" / "first.json").stat().st_mode & 0o777 == 0o600


def test_the_learner_preset_is_warned_of_and_its_403_explained(url, enrol):
    key = enrol("pupil", "learner")
    assert "sees only the cards and mistakes" in enrol.remarks
    with over_http(url, key) as client:
        assert client.call("learning_overview")["courses"] == []
        assert client.call("get_due_cards")["cards"] == []
        assert client.call("deeptutor_status")["health"] == {"status": "ready"}
        error = client.error("list_notebooks")
    assert error["code"] == "FORBIDDEN"
    assert "learner preset" in error["message"]


@pytest.mark.parametrize("fault", ["removed", "damaged", "wrong password", "user deleted", "name reused"])
@pytest.mark.exhaustive
def test_a_failed_account_never_falls_back_to_the_owners(url, enrol, api, manage, state, connection, fault):
    file = state / "accounts" / "pupil.json"
    with over_http(url, enrol("pupil")) as client:
        assert client.call("list_courses")["courses"] == []
        match fault:
            case "removed":
                manage("account", "remove", "pupil")
            case "damaged":
                file.write_text("{}")
            case "wrong password":
                file.write_text(json.dumps(json.loads(file.read_text()) | {"password": "changed since"}))
            case "name reused":
                manage("account", "remove", "pupil")
                add = ("account", "add", "pupil", "--username", api.new_user()[0], "--password-stdin")
                manage(*add, stdin=PASSWORD, **connection)
            case "user deleted":
                api.send("DELETE", f"/api/auth/users/{enrol.username}")
        error = client.error("list_courses")
    assert error["code"] == "DEEPTUTOR_SIGN_IN_FAILED"
    assert ("another user" if fault == "name reused" else "account add pupil") in error["message"]


@pytest.fixture
def without_sign_in(deeptutor_python, tmp_path, monkeypatch):
    """A second real DeepTutor, whose sign-in is off."""
    monkeypatch.setitem(_ENFORCED, "auth.json", {"enabled": False})
    with EmbeddedDeepTutor(deeptutor_python, tmp_path / "open") as instance:
        yield instance


@pytest.mark.exhaustive
def test_turning_sign_in_off_does_not_hand_a_learner_the_owners_data(serve, owner, enrol, deeptutor, without_sign_in):
    key = enrol("pupil")
    with relay_to(deeptutor.url) as relay:
        service = serve(**owner | {"DEEPTUTOR_BASE_URL": relay.url})
        with over_http(f"{service.base_url}/mcp", key) as client:
            assert client.call("list_courses")["courses"] == []
            relay.deeptutor.base_url = without_sign_in.url
            assert "sign-in is turned off" in client.error("list_courses")["message"]
            assert "sign-in is turned off" in client.error("list_cards")["message"]
        serve.stop()


def test_an_account_is_stored_only_if_deeptutor_accepts_it(enrol, manage, connection, deeptutor):
    enrol("pupil")
    add = ("account", "add", "--password-stdin", "--username", "owner")
    assert "refused the user name or password" in manage(*add, "other", stdin="wrong", fails=True, **connection)
    password = (deeptutor.home / "password").read_text()
    assert "Choose another name" in manage(*add, "pupil", stdin=password, fails=True, **connection)
    assert manage("account", "list").splitlines()[1].split() == ["pupil", enrol.username, "pupil"]
    assert "is a DeepTutor administrator" in manage(*add, "second", stdin=password, fails=True, **connection)
    manage(*add, "second", "--as-owner", stdin=password, **connection)
    manage("add", "laptop", "--account", "second")
    assert "the owner, through account second" in manage("list")


@pytest.mark.slow
@pytest.mark.versioned
def test_a_caller_tied_to_a_workspace_reaches_no_other(url, api, manage, connection):
    own, other = api.new_workspace(), api.new_workspace()
    for workspace, text in ((own, "inside"), (other, "outside"), (None, "outside")):
        api.new_question(workspace, question=text)
        api.post("/api/notebooks", workspace, name=text)
        api.new_knowledge_base({"a.md": text.encode()}, workspace, name=f"base{own}")
    elsewhere = {
        "get_notebook": {"notebook_id": api.new_notebook()},
        "get_course_state": {"course_id": api.new_course()},
        "get_mastery_path": {"path_id": api.new_path()["path_id"]},
        "get_reading_material": {"material_id": api.new_reading()},
        "get_book_spine": {"book_id": "sample_calculus"},
        "get_deeptutor_session": {"session_id": api.new_session("outside")},
    }
    with over_http(url, manage("add", "tied", "--workspace", own, **connection)) as client:
        seen = everything_listed(client)
        assert "inside" in seen
        assert [word for word in ("outside", "(sample)", "Rates of change", other) if word in seen] == []
        assert {client.error(tool, **ids)["code"] for tool, ids in elsewhere.items()} == {"NOT_FOUND"}
        assert client.call("get_question_entry", entry_id=1, workspace_id=own)["question"] == "inside"
        assert client.error("get_question_entry", entry_id=1, workspace_id=other)["code"] == "FORBIDDEN"
        for name in (f"base{own}", client.call("list_knowledge_bases")[0]["id"]):
            assert client.call("read_knowledge_file", kb_name=name, filename="a.md")["text"] == "inside"
        for name in (f"workspace:{other}:kb:base{own}", f"account:kb:base{own}"):
            assert client.error("read_knowledge_file", kb_name=name, filename="a.md")["code"] == "FORBIDDEN"
            assert client.error("list_knowledge_files", kb_name=name)["code"] == "FORBIDDEN"
