"""Which clients share a ledger."""

import pytest

from deeptutor_mcp.caller import Caller
from deeptutor_mcp.runtime import Runtime
from tests.support.client import over_http
from tests.support.study import cards, fronts


def default_workspace_of(api):
    listed = api.get("/api/settings/workspace/registrations")["workspaces"]
    return next(each["workspace_id"] for each in listed if each["kind"] == "general")


@pytest.mark.versioned
def test_a_key_tied_to_the_default_workspace_shares_the_untied_keys_cards(serve, owner, enrol, manage, connection):
    untied_key = enrol("pupil")
    tied_key = manage("add", "tied", "--account", "pupil", "--workspace", default_workspace_of(enrol.api), **connection)
    url = f"{serve(**owner).base_url}/mcp"
    with over_http(url, untied_key) as untied, over_http(url, tied_key) as tied:
        untied.write("log_cards", subject="Words", cards=cards("one"))
        tied.write("log_cards", subject="Words", cards=cards("two"))
        assert fronts(untied.call("list_cards")["cards"]) == ["two", "one"]


@pytest.mark.versioned
def test_the_owners_default_workspace_is_known_by_its_id(api, make_settings):
    runtime = Runtime(make_settings())
    owner = Caller("owner", "UTC")
    assert runtime.learner_for(owner, default_workspace_of(api)) == runtime.learner_for(owner, None)
