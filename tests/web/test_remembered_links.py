"""The progress page and the review page lead to each other only in a browser that has opened both."""

import pytest

from deeptutor_mcp.upstream.accounts import Account
from tests.support.service import http_client, path_of
from tests.support.study import cards


def use(phone, review):
    """Make a call, as the review page does once it has loaded."""
    return phone.post(review, json={"name": "get_due_cards", "arguments": {}}).json()


@pytest.fixture
def phone(learner):
    learner.write("log_cards", cards=cards("uno"))
    with http_client(learner.url.removesuffix("/mcp")) as http:
        yield http


@pytest.fixture
def progress(manage, learner):
    return path_of(manage("progress-link", "learner"))


@pytest.fixture
def review(learner):
    return path_of(learner.call("show_cards")["page_url"])


def test_a_progress_link_alone_gives_no_review_link(phone, progress, review):
    phone.get(progress)
    assert "/review/" not in phone.get(progress).text


def test_a_review_link_alone_gives_no_progress_link(phone, progress, review):
    use(phone, review)
    assert use(phone, review)["progress_path"] is None


def test_each_page_leads_to_the_other_once_both_were_opened(phone, progress, review):
    use(phone, review)
    assert f'href="{review}"' in phone.get(progress).text
    assert use(phone, review)["progress_path"] == progress


def test_a_link_that_has_ended_is_not_offered(phone, progress, review, manage):
    use(phone, review)
    manage("review-link", "learner", "--revoke")
    assert "/review/" not in phone.get(progress).text


def test_another_learners_link_is_not_offered(phone, progress, review, manage, state):
    Account(username="ben", password="secret").write(state / "accounts/ben.json")
    manage("add", "ben", "--account", "ben")
    bens = path_of(manage("review-link", "ben"))
    use(phone, review)
    (own,) = phone.cookies.jar
    own.value = bens.removeprefix("/review/")
    assert "/review/" not in phone.get(progress).text


def test_a_cookie_goes_only_to_the_other_page_and_to_no_script(phone, progress):
    cookie = phone.get(progress).headers["set-cookie"]
    assert "Path=/review/" in cookie
    assert "HttpOnly" in cookie


@pytest.mark.slow
def test_a_learner_taps_from_one_page_to_the_other_and_back(phone, progress, review, request):
    page = request.getfixturevalue("browser").new_page(base_url=str(phone.base_url))
    page.goto(review)
    page.get_by_text("uno").wait_for()
    page.goto(progress)
    page.get_by_role("link", name="Review now").click()
    page.locator(f'a[href="{progress}"]').click()
    assert page.inner_text("#due .big") == "1"
