"""A warm call reads little, and still sees what was changed in DeepTutor. The benchmark has the figures."""

import httpx
import pytest

from tests.study.test_loop import FINISH, cards, fronts, notebook_of
from tests.support.client import over_http
from tests.support.deeptutor import ENTRIES, PRACTICE, unique


@pytest.fixture
def requests(monkeypatch):
    sent, send = [], httpx.AsyncHTTPTransport.handle_async_request

    async def noting(transport, request):
        sent.append(f"{request.method} {request.url.path}")
        return await send(transport, request)

    monkeypatch.setattr(httpx.AsyncHTTPTransport, "handle_async_request", noting)
    return sent


def test_the_notebook_is_read_again_only_after_an_edit_in_deeptutor(pupil, requests):
    pupil.write("finish_session", **FINISH, new_cards=cards(*"abc"))
    notebook = notebook_of(pupil.api)
    for front in "abc":
        requests.clear()
        pupil.write("review_card", card=front, result="missed")
        assert len(requests) <= 7, requests
    pupil.write("finish_session", report="Second", debrief="Second")
    pupil.call("start_session")
    assert f"GET /api/notebooks/{notebook['id']}" not in requests
    pupil.api.send(
        "PUT", f"/api/notebooks/{notebook['id']}/records/{notebook['records'][0]['id']}", json={"summary": "Edited"}
    )
    assert pupil.call("start_session")["recent_debriefs"][1]["debrief"] == "Edited"


def test_a_small_bank_is_read_once_for_each_call_and_shows_what_changed_elsewhere(pupil, requests, serve, signed_in):
    def counts():
        requests.clear()
        counted = pupil.call("get_progress")["cards"]
        return counted["total"], counted["shaky"], requests.count(f"GET {ENTRIES}")

    ids = [row["id"] for row in pupil.write("log_cards", cards=cards(*"abc"))["added"]]
    assert counts() == (3, 0, 1)
    pupil.write("review_card", card="a", result="missed")
    assert counts() == (3, 1, 1)
    pupil.api.post(f"{PRACTICE}/questions/{ids[1]}/review", request_id=unique("in-the-app"), version=0, rating="again")
    assert counts() == (3, 2, 1)
    pupil.api.send("DELETE", f"{ENTRIES}/{ids[2]}")
    assert counts() == (2, 2, 1)
    with over_http(f"{serve(**signed_in).base_url}/mcp", pupil.key) as other_process:
        assert other_process.write("review_card", card="a", result="free")["status"] == "learning"
    assert counts() == (2, 1, 1)


def test_a_review_mends_a_deleted_category(pupil):
    pupil.write("log_cards", cards=cards("a"))
    for row in pupil.api.get("/api/question-notebook/categories"):
        pupil.api.send("DELETE", f"/api/question-notebook/categories/{row['id']}")
    card = pupil.write("review_card", card="a", result="missed")["id"]
    assert "General: in review" in [each["name"] for each in pupil.api.get(f"{ENTRIES}/{card}")["categories"]]


@pytest.mark.exhaustive
def test_notebooks_beyond_the_largest_reply(pupil):
    pupil.write("finish_session", **FINISH, subject="Large", new_cards=cards("a"))
    own = notebook_of(pupil.api)["id"]
    for notebook_id in (own, pupil.api.new_notebook()):
        pupil.api.new_record(notebook_id, output="x" * 34 * 2**20)
    briefing = pupil.call("start_session")
    assert (briefing["sessions_finished"], fronts(briefing["plan"]["focus"])) == (1, ["a"])
    assert pupil.write("finish_session", report="More", debrief="More")["subject"] == "Large"
