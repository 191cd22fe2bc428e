"""What the review page's routes serve and refuse. `test_review_on_a_phone.py` has the page in a browser."""

from urllib.parse import urljoin

import pytest

from tests.support.ledger import STANDING, rows
from tests.support.service import http_client
from tests.support.study import cards


@pytest.fixture
def link(learner):
    learner.write("log_cards", subject="Words", cards=cards("quetzal", "dos"))
    return learner.call("show_cards")["page_url"]


@pytest.fixture
def http(learner):
    with http_client(learner.url.removesuffix("/mcp")) as client:
        yield client


def path_in(link):
    return link[link.index("/review/") :]


def post(http, link, name, **arguments):
    return http.post(path_in(link), json={"name": name, "arguments": arguments})


def test_a_preview_sees_no_card_and_stores_nothing(http, link, state):
    page = http.get(path_in(link))
    assert page.status_code == 200
    assert "quetzal" not in page.text
    assert "set-cookie" not in page.headers
    assert rows(state, STANDING) == []


def test_the_page_may_ask_no_other_site_and_run_no_other_script(http, link):
    policy = dict(rule.split(" ", 1) for rule in http.get(path_in(link)).headers["content-security-policy"].split("; "))
    assert policy["default-src"] == "'none'"
    assert policy["connect-src"] == "'self'"
    assert policy["script-src"].startswith("'sha256-")


def test_nothing_behind_the_link_may_be_cached_or_named_as_a_referrer(http, link):
    path = path_in(link)
    for response in (http.get(path), http.get(f"{path}?manifest"), post(http, link, "get_due_cards")):
        assert response.headers["cache-control"] == "no-store"
        assert response.headers["referrer-policy"] == "no-referrer"


def test_the_manifest_starts_at_the_link_and_has_an_icon(http, link):
    address = f"{path_in(link)}?manifest"
    manifest = http.get(address).json()
    assert urljoin(address, manifest["start_url"]) == path_in(link)
    assert http.get(urljoin(address, manifest["icons"][0]["src"])).content.startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("get_study_history", {}),
        ("edit_card", {"card": "dos", "delete": True, "confirm": True}),
        ("get_due_cards", {"for_widget": {"check_id": "check-1"}}),
    ],
)
def test_the_link_does_nothing_but_review(http, link, name, arguments):
    assert post(http, link, name, **arguments).json()["error"]["code"] == "FORBIDDEN"


@pytest.mark.parametrize("body", [b"", b"[]", b"\xff", b'{"name": "nothing", "arguments": {}}'])
def test_a_body_that_is_no_call_is_refused(http, link, body):
    assert http.post(path_in(link), content=body).status_code == 400


def test_an_unknown_link_gets_nothing(http, link):
    wrong = f"{link}0"
    assert post(http, wrong, "get_due_cards").status_code == 404
    for query in ("", "?manifest", "?media=a.png"):
        assert http.get(path_in(wrong) + query).status_code == 404


def test_the_page_is_dealt_200_cards_at_once(http, learner, link):
    for start in (0, 100):
        learner.write("log_cards", subject="Words", cards=cards(*(f"word {start + number}" for number in range(100))))
    learner.write("set_study_goal", new_cards_per_day=300)
    dealt = post(http, link, "get_due_cards", all_subjects=True, for_widget={"most_cards": 200}).json()["result"]
    assert len(dealt["cards"]) == 200
    assert dealt["counts"]["left_today"] == 202
