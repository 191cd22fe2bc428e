"""What is asked of DeepTutor, and when. The benchmark has the times."""

import json
import re

import pytest

from deeptutor_mcp.publish import publisher
from tests.support.deeptutor import ENTRIES
from tests.support.entries import notebook_of, review_in_the_app
from tests.support.ledger import delivered, lose_the_ledger
from tests.support.relay import Exchange, down
from tests.support.service import wait_for
from tests.support.study import FINISH, MISTAKE, TALK, cards, fronts

STATS = "GET /api/question-notebook/stats"
COUNTS = {STATS, "GET /api/question-notebook/categories", "GET /api/question-notebook/practice/analytics"}


def a_lesson(client, subject):
    """The replies to each call that needs nothing from DeepTutor."""
    session = {"subject": subject, "session_id": f"chat about {subject}"}
    return [
        client.write("set_study_goal", subject=subject, goal="Talk"),
        client.write("log_cards", **session, cards=cards(f"{subject} a", f"{subject} b")),
        client.write("log_mistake", **session, **MISTAKE),
        client.call("get_due_cards", subject=subject),
        client.write("review_card", **session, card=f"{subject} a", result="missed"),
        client.write("edit_card", subject=subject, card=f"{subject} b", back="new"),
        client.call("list_cards", subject=subject),
        client.call("list_misconceptions", subject=subject),
        client.write("finish_session", **session, report=subject, debrief=subject, transcript=TALK),
        client.call("get_study_history", subject=subject),
    ]


def without_names(replies, subject):
    """The replies as text, without the subject's name, the ids and the times that follow from it."""
    text = json.dumps(replies, indent=1).replace(subject, "Subject")
    return re.sub(r"\b[cm]-[0-9a-f]{12}\b|imported_\w+[\w-]*|study-[\w-]+|\d\d:\d\d[:\d.]*", "?", text).splitlines()


def test_a_lesson_asks_nothing_of_deeptutor(pupil, requests, monkeypatch):
    pupil.call("get_progress")
    monkeypatch.setattr(publisher, "QUIET_SECONDS", 600)
    monkeypatch.setattr(publisher, "LONGEST_GATHERING_SECONDS", 600)
    requests.clear()
    a_lesson(pupil, "Latin")
    assert requests == []


def test_a_lesson_gets_the_same_replies_whether_deeptutor_is_up_down_or_hung(client, relay):
    expected = without_names(a_lesson(client, "Latin"), "Latin")
    relay.behave = down
    assert without_names(a_lesson(client, "Greek"), "Greek") == expected
    relay.behave = Exchange.wait_until_abandoned
    assert without_names(a_lesson(client, "Norse"), "Norse") == expected


def test_an_unchanged_deeptutor_is_asked_only_for_counts(pupil, requests, state, monkeypatch):
    def looks(count):
        requests.clear()
        wait_for(lambda: requests.count(STATS) > count)

    monkeypatch.setattr(publisher, "LOOK_SECONDS", 0.05)
    pupil.api.new_question(session_id=pupil.api.new_session("Hi"))
    pupil.write("finish_session", **FINISH, new_cards=cards(*"abc"), mistakes=[MISTAKE])
    delivered(state)
    looks(2)
    looks(3)
    assert set(requests) == COUNTS


def test_our_own_deliveries_make_no_look_read_a_deck(pupil, requests, state):
    pupil.write("finish_session", **FINISH, new_cards=cards(*"abc"), mistakes=[MISTAKE])
    delivered(state)
    pupil.call("get_progress")
    requests.clear()
    pupil.write("log_cards", cards=cards("d"))
    pupil.write("review_card", card="a", result="missed")
    pupil.write("review_card", card="b", result="missed")
    delivered(state)
    pupil.write("edit_card", card="b", delete=True)
    delivered(state)
    pupil.call("get_progress")
    assert STATS in requests
    assert f"GET {ENTRIES}" not in requests


def test_a_review_in_the_app_is_sought_in_the_smallest_deck_first(pupil, requests):
    pupil.write("log_cards", subject="Large", cards=cards(*"abc"))
    pupil.write("log_cards", subject="Small", cards=cards("z"))
    pupil.call("get_progress", subject="Small")
    review_in_the_app(pupil.api, "z", "again")
    requests.clear()
    assert pupil.call("get_progress", subject="Small")["cards"]["shaky"] == 1
    assert requests.count(f"GET {ENTRIES}") == 1


def test_the_copy_of_a_review_costs_few_requests(pupil, requests, state):
    pupil.write("finish_session", **FINISH, new_cards=cards(*"ab"))
    pupil.write("review_card", card="a", result="missed")
    pupil.call("get_progress")
    delivered(state)
    requests.clear()
    pupil.write("review_card", card="b", result="missed")
    delivered(state)
    assert len(requests) <= 7, requests


@pytest.mark.exhaustive
def test_notebooks_beyond_the_largest_reply(pupil, state):
    pupil.write("finish_session", **FINISH, subject="Large", new_cards=cards("a"))
    for notebook_id in (notebook_of(pupil.api)["id"], pupil.api.new_notebook()):
        pupil.api.new_record(notebook_id, output="x" * 34 * 2**20)
    pupil.write("finish_session", report="More", debrief="More")
    delivered(state)
    lose_the_ledger(state)
    briefing = pupil.call("start_session")
    assert briefing["sessions_finished"] == 2
    assert fronts(briefing["plan"]["focus"]) == ["a"]
