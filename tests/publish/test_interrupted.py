"""A delivery that is cut off after each request in turn ends exactly as one that was not."""

import os
from contextlib import contextmanager

import pytest

from deeptutor_mcp.caller import Caller
from deeptutor_mcp.publish.entry_format import hidden_in
from deeptutor_mcp.server import create_runner, create_server
from tests.support.client import connected
from tests.support.entries import entry_of, practice_state_of, questions_in
from tests.support.ledger import delivered, rows
from tests.support.line import Line
from tests.support.relay import Exchange
from tests.support.service import wait_for
from tests.support.study import FINISH, cards
from tests.support.whole_finish import WHOLE, everything_stored


@pytest.fixture(autouse=True)
def _short_rests(monkeypatch):
    monkeypatch.setattr("deeptutor_mcp.study.ledger.changes.FIRST_REST_SECONDS", 0.05)


@pytest.mark.parametrize("route", ["/upsert", "/review", "/categories/bulk"])
def test_a_lost_reply_doubles_no_entry_and_no_review(client, relay, state, route):
    lost = []

    def lose_the_first_reply(exchange):
        if exchange.path.endswith(route) and not lost:
            lost.append(exchange.forward())
            exchange.hang_up()
        else:
            Exchange.pass_on(exchange)

    relay.behave = lose_the_first_reply
    results = [{"card": "a", "result": result} for result in ("missed", "with_help")]
    client.write("finish_session", **FINISH, new_cards=cards("a"), card_results=results)
    assert questions_in(client.api) == ["a"]
    assert lost
    assert practice_state_of(client.api, "a")["review_count"] == 2
    client.call("get_progress")
    assert rows(state, "SELECT source, result FROM reviews") == [("chat", "missed"), ("chat", "with_help")]
    assert rows(state, "SELECT reviews, lapses FROM entry_copies") == [(2, 2)]
    assert hidden_in(entry_of(client.api, "a")).reviews == 2


@pytest.mark.exhaustive
@pytest.mark.parametrize("stays_down", [True, False], ids=["a crash", "one lost answer"])
def test_a_cut_off_finish(make_settings, signed_in, api, new_workspace, monkeypatch, tmp_path, stays_down):
    line = Line(monkeypatch)

    @contextmanager
    def new_process(workspace):
        settings = make_settings(**signed_in, DEEPTUTOR_MCP_STATE_DIR=tmp_path / workspace)
        caller = Caller("pupil", os.environ["TZ"], workspace=workspace)
        with connected(create_server(create_runner(settings), lambda _: caller)) as client:
            yield client

    def outcome(cut_at):
        """The methods of the first process's requests, and what DeepTutor and the ledger hold in the end."""
        workspace = new_workspace()
        state = tmp_path / workspace
        course_id = api.post("/api/courses", workspace, name="Course")["course"]["id"]
        with new_process(workspace) as client:
            client.write("set_study_goal", subject="Calculus", course_id=course_id)
            delivered(state)
            client.call("get_progress")
            line.methods = []
            line.cut_at = cut_at
            line.stays_down = stays_down
            client.call("finish_session", **WHOLE)
            if cut_at is not None and stays_down:
                wait_for(lambda: len(line.methods) > cut_at)
            else:
                delivered(state)
            methods = list(line.methods)
        line.cut_at = None
        with new_process(workspace) as client:
            client.call("get_progress")
            delivered(state)
        reviews = [str(row) for row in rows(state, "SELECT source, result FROM reviews")]
        return methods, everything_stored(api.within(workspace)) + reviews

    methods, uncut = outcome(None)
    writes = [number for number, method in enumerate(methods) if method != "GET"]
    assert len(writes) > 15
    # A read changes nothing, so to be cut off there is the same as to be cut off after the write before it.
    for cut_at in writes:
        assert outcome(cut_at)[1] == uncut, f"cut after request {cut_at}"
