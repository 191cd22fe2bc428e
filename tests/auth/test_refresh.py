"""Refresh tokens, used as real clients are reported to use them."""

import random
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from tests.support.oauth import OAuthApp, answer_in, error_of
from tests.support.service import status

pytestmark = pytest.mark.versioned

STORE = "deeptutor_mcp.auth.oauth.store"
HOUR, DAY = 3600, 86400


@pytest.fixture
def app(oauth):
    return OAuthApp(oauth)


def renewed(app, tokens):
    answer = app.refresh(tokens)
    assert answer.status_code == 200, answer.text
    assert status(app.http, answer.json()["access_token"]) == 200
    return answer.json()


def test_a_burst_shares_one_new_answer(app, app_key):
    first = app.connect(app_key)
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda _: renewed(app, first), range(8)))
    assert answers == [answers[0]] * 8
    assert answers[0]["refresh_token"] != first["refresh_token"]


@pytest.mark.parametrize("seconds", [0, 33, 76, 465, HOUR - 60])
@pytest.mark.parametrize("rotations", [1, 2, 6])
def test_a_late_token_works_and_harms_none_that_are_out(app, app_key, wait, refusals, seconds, rotations):
    out = [app.connect(app_key)]
    for _ in range(rotations):
        out.append(renewed(app, out[-1]))
    wait(seconds)
    late = [renewed(app, tokens) for tokens in out[:-1]]
    assert {status(app.http, tokens["access_token"]) for tokens in out + late} == {200}
    wait(2 * DAY)
    for tokens in (out[-1], *late):
        renewed(app, tokens)
    assert refusals() == []


def test_one_session_sleeps_while_another_goes_on(app, app_key, wait):
    first = app.connect(app_key)
    busy = renewed(app, first)
    wait(465)
    sleeping = renewed(app, first)
    for _ in range(10):
        wait(HOUR)
        busy = renewed(app, busy)
    renewed(app, sleeping)
    renewed(app, busy)


def test_a_token_whose_answers_were_all_lost_always_works(app, app_key, wait, serve):
    first = app.connect(app_key)
    for _ in range(3):
        renewed(app, first)
        wait(100 * DAY)
    serve.stop()
    app.http = serve(**app.http.variables)
    renewed(app, renewed(app, first))
    wait(76)
    renewed(app, first)


def test_a_later_replay_ends_the_grant_and_is_logged(app, app_key, wait, refusals, caplog):
    first = app.connect(app_key)
    latest = renewed(app, renewed(app, first))
    wait(HOUR - 60)
    # Using it in time does not buy it another hour.
    late = renewed(app, first)
    wait(120)
    assert {error_of(app.refresh(tokens)) for tokens in (first, latest, late)} == {(400, "invalid_grant")}
    assert status(app.http, late["access_token"]) == 401
    (line,) = refusals()
    assert line.startswith("chatgpt: An OAuth connection ended: a refresh token came again over an hour")
    assert line.partition(": ")[2] in caplog.text


def test_a_late_refresh_gets_no_more_than_it_asks_for(app, app_key):
    first = app.connect(app_key)
    assert [app.refresh(first, scope=scope).json()["scope"] for scope in ("read write", "read")] == [
        "read write",
        "read",
    ]


def test_sessions_that_share_tokens_at_random_stay_connected_in_a_bounded_store(app, app_key, wait, state, monkeypatch):
    monkeypatch.setattr(f"{STORE}.MAX_TOKENS_PER_GRANT", 30)
    chance, recent = random.Random(1), [app.connect(app_key)]
    for _ in range(80):
        wait(chance.choice([0, 5, 40, 300]))
        recent = [*recent[-4:], renewed(app, chance.choice(recent))]
    with closing(sqlite3.connect(state / "oauth.sqlite3")) as db:
        for table, most in (("refresh_tokens", 60), ("access_tokens", 30)):
            assert db.execute(f"SELECT count(*) FROM {table}").fetchone()[0] <= most


def test_a_token_that_the_cap_pushed_out_ends_nothing_but_a_known_replay_does(app, app_key, wait, monkeypatch):
    monkeypatch.setattr(f"{STORE}.MAX_TOKENS_PER_GRANT", 4)
    busy = [app.connect(app_key)]
    sleeping = []
    for _ in range(8):
        busy.append(renewed(app, busy[-1]))
        wait(76)
        sleeping.append(renewed(app, busy[-2]))
        wait(HOUR)
    assert error_of(app.refresh(sleeping[0])) == (400, "invalid_grant")
    latest = renewed(app, busy[-1])
    assert error_of(app.refresh(busy[-3])) == error_of(app.refresh(latest)) == (400, "invalid_grant")


def test_a_refused_refresh_and_a_rotation_with_grace_are_logged(app, app_key, manage, refusals):
    tokens = app.connect(app_key)
    app.refresh(tokens, client_secret="wrong")
    app.refresh(tokens, resource="https://other.example/mcp")
    manage("rotate", "chatgpt", "--grace", "1h")
    assert [word in line for word, line in zip(("secret", "resource", "grace"), refusals(), strict=True)] == [True] * 3


def test_every_other_ending_is_logged_with_its_cause(app, app_key, manage, wait, refusals, monkeypatch):
    code = answer_in(app.consent(app_key))["code"]
    app.exchange(code)
    app.exchange(code)
    app.post("/revoke", token=app.connect(app_key)["refresh_token"])
    app.consent(app_key)
    wait(HOUR)
    app.connect(app_key)
    wait(181 * DAY)
    app.connect(app_key)
    monkeypatch.setattr(f"{STORE}.MAX_GRANTS_PER_CLIENT", 1)
    app.connect(app_key)
    app.connect(manage("rotate", "chatgpt"))
    manage("revoke", "chatgpt")
    causes = ["used twice", "disconnected", "never collected", "180 days", "idlest", "rotated", "idlest", "revoked"]
    assert [cause for cause, line in zip(causes, refusals(), strict=True) if cause not in line] == []
