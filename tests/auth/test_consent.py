import json
import threading
import tomllib

import pytest

from tests.support.oauth import OAuthApp, answer_in, consent_form, error_of, oauth_variables
from tests.support.service import ROOT, http_client, status, wait_for

POKE, CHATGPT = "https://poke.com/api/v1/mcp/callback", "https://chatgpt.com/connector/oauth/1"


def connections(manage):
    return [each for row in json.loads(manage("list", "--json")) for each in row["connections"]]


def test_a_double_tap_makes_one_connection_and_the_page_says_so(oauth, app_key, manage):
    app, answers = OAuthApp(oauth), []
    form = consent_form(oauth, app.authorize()) | {"key": app_key}
    code = answer_in(oauth.post("/consent", data=form))["code"]
    redeemer = threading.Timer(1, lambda: answers.append(app.exchange(code)))
    redeemer.start()
    second = oauth.post("/consent", data=form, headers={"Accept": "text/html"})
    redeemer.join()
    assert "code" not in answer_in(second)
    assert "is connected" in oauth.get(second.headers["location"]).text
    assert (status(oauth, answers[0].json()["access_token"]), len(connections(manage))) == (200, 1)


@pytest.mark.parametrize("order", [1, -1])
def test_a_slow_app_gets_a_second_code_and_keeps_the_first_that_it_redeems(oauth, app_key, manage, monkeypatch, order):
    monkeypatch.setattr("deeptutor_mcp.auth.oauth.provider.DOUBLE_TAP_SECONDS", 0.2)
    app = OAuthApp(oauth)
    form = consent_form(oauth, app.authorize()) | {"key": app_key}
    codes = [answer_in(oauth.post("/consent", data=form))["code"] for _ in range(2)]
    redeemed, refused = (app.exchange(code) for code in codes[::order])
    assert error_of(refused) == (400, "invalid_grant")
    assert (status(oauth, redeemed.json()["access_token"]), len(connections(manage))) == (200, 1)


def test_a_changed_mind_ends_the_first_code(oauth, app_key):
    app = OAuthApp(oauth)
    form = consent_form(oauth, app.authorize()) | {"key": app_key}
    first, changed = (answer_in(oauth.post("/consent", data=form | more))["code"] for more in ({}, {"read_only": "on"}))
    assert error_of(app.exchange(first)) == (400, "invalid_grant")
    tokens = app.exchange(changed).json()
    assert "is connected" in oauth.post("/consent", data=form).text
    assert (tokens["scope"], status(oauth, tokens["access_token"])) == ("read", 200)


def test_allow_after_cancel_does_not_revive_the_cancelled_code(oauth, app_key):
    app = OAuthApp(oauth)
    form = consent_form(oauth, app.authorize()) | {"key": app_key}
    cancelled = answer_in(oauth.post("/consent", data=form))["code"]
    oauth.post("/consent", data=form | {"decision": "deny"})
    code = answer_in(oauth.post("/consent", data=form))["code"]
    assert [app.exchange(each).status_code for each in (cancelled, code)] == [400, 200]


def test_cancel_after_allow_ends_that_code_alone(oauth, app_key, refusals):
    app = OAuthApp(oauth)
    other, form = app.connect(app_key), consent_form(oauth, app.authorize())
    code = answer_in(oauth.post("/consent", data=form | {"key": app_key}))["code"]
    assert answer_in(oauth.post("/consent", data=form | {"decision": "deny"}))["error"] == "access_denied"
    assert (app.exchange(code).status_code, status(oauth, other["access_token"])) == (400, 200)
    assert refusals() == ["chatgpt: An OAuth connection ended: Cancel was pressed on the consent page."]


def test_cancel_works_after_the_link_expires_but_only_in_the_browser_that_allowed(oauth, app_key, monkeypatch):
    monkeypatch.setattr("deeptutor_mcp.auth.oauth.provider.CONSENT_SECONDS", 3)
    app = OAuthApp(oauth)
    link = app.authorize()
    with http_client(oauth.base_url) as stranger:
        form, strangers = consent_form(oauth, link), consent_form(stranger, link)
        tokens = app.exchange(answer_in(oauth.post("/consent", data=form | {"key": app_key}))["code"]).json()
        assert stranger.post("/consent", data=strangers | {"decision": "deny"}).status_code == 303
    wait_for(lambda: oauth.get(link.headers["location"]).status_code == 400)
    assert status(oauth, tokens["access_token"]) == 200
    oauth.post("/consent", data=form | {"decision": "deny"})
    assert status(oauth, tokens["access_token"]) == 401


@pytest.mark.parametrize(
    ("redirect", "header", "says_it_sends", "is_allowed"),
    [
        (POKE, "X-Poke-User-Id", False, True),
        (POKE, "X-Client-Id", False, False),
        (CHATGPT, "X-Poke-User-Id", False, False),
        (CHATGPT, "X-Poke-User-Id", True, False),
        ("https://claude.ai/api/mcp/auth_callback", "X-Client-Id", False, False),
        ("https://app.example.org/callback", "X-Client-Id", False, False),
        ("https://app.example.org/callback", "X-Client-Id", True, True),
    ],
)
def test_a_key_with_a_client_id_needs_an_app_that_sends_it(serve, manage, redirect, header, says_it_sends, is_allowed):
    http = serve(**oauth_variables(), DEEPTUTOR_MCP_CLIENT_ID_HEADER=header)
    app, key = OAuthApp(http, redirect_uris=[redirect]), manage("add", "poke", "--client-id", "user-1")
    answer = app.consent(key, {"sends_client_id": "on"} if says_it_sends else {}, redirect_uri=redirect)
    if is_allowed:
        token = app.exchange(answer_in(answer)["code"], redirect_uri=redirect).json()["access_token"]
        assert (status(http, token), status(http, token, {header: "user-1"})) == (401, 200)
    else:
        assert (answer.status_code, f"client id ({header})" in answer.text) == (403, True)
        assert ("sends_client_id" in answer.text) == ("example.org" in redirect)


def test_a_browser_never_rests_on_the_answer_to_a_post(oauth, app_key, manage):
    app = OAuthApp(oauth)
    form = consent_form(oauth, app.authorize()) | {"key": app_key}
    oauth.headers.update({"Accept": "text/html", "Accept-Language": "zh-TW,en;q=0.5"})
    expired = manage("add", "old", "--expires", "2020-01-01")
    for change, says in [({"key": expired}, "密钥已过期"), ({"csrf": ""}, "Cookie"), ({"request": "x"}, "链接已过期")]:
        answer = oauth.post("/consent", data=form | change)
        assert (answer.status_code, "dtmcp_" in answer.headers["location"]) == (303, False)
        assert says in oauth.get(answer.headers["location"]).text
    assert "<b>" not in oauth.get("/consent", params={"request": form["request"], "problem": "<b>"}).text
    assert "登录已中止" in app.authorize(client_id="nobody").text


def test_both_languages_have_the_same_words():
    def shape(words):
        return {key: shape(each) if isinstance(each, dict) else each.count("{}") for key, each in words.items()}

    english, chinese = (
        shape(tomllib.loads((ROOT / f"deeptutor_mcp/web/templates/words.{name}.toml").read_text()))
        for name in ("en", "zh")
    )
    assert english == chinese
