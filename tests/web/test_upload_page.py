"""The upload page: reload, Back, and slips in the choice of columns."""

import re

import pytest

from tests.support.material import linked, rows, upload, words_of
from tests.support.service import path_of

# No column is plainly the back, so the learner is asked. The last column is empty but for the first row.
TABLE = (
    b"der Zug\tDer Zug kommt.\ttrain\tIt comes.\tnote\n"
    b"die Uhr\tSie tickt.\tclock\tIt ticks.\t\n"
    b"das Rad\tEs rollt.\twheel\tIt rolls.\t\n"
)
AS_A_BROWSER = {"Accept": "text/html"}


@pytest.fixture
def link(learner):
    return learner.write("add_material", subject="Words")["upload_url"]


@pytest.fixture
def page(learner, link, browser):
    page = browser.new_page(java_script_enabled=False)
    page.posts = []
    page.on("request", lambda request: page.posts.extend([request.url] * (request.method == "POST")))
    page.goto(learner.url.removesuffix("/mcp") + path_of(link))
    return page


@pytest.fixture
def import_id(learner, link):
    return re.search('name="import_id" value="(.*?)"', upload(learner, TABLE, "a.tsv", link).text)[1]


def send(page, content):
    page.set_input_files("#file", {"name": "a.csv", "mimeType": "text/csv", "buffer": content})
    with page.expect_navigation():
        page.click("form:has(#file) button")


def choose(learner, link, import_id, **fields):
    form = {name: (None, str(value)) for name, value in (fields | {"import_id": import_id}).items()}
    return linked(learner, link, "POST", files=form)


def backs(learner):
    return sorted(card["back"] for card in learner.call("list_cards", subject="Words")["cards"])


@pytest.mark.slow
def test_reload_and_back_after_an_undo_import_nothing(learner, page):
    send(page, rows(3))
    assert page.inner_text("strong") == "Cards added: 3"
    learner.write("forget_session", session_id=learner.call("start_session")["added_material"][0]["import_id"])
    page.reload()
    assert page.locator("section").count() == 0
    send(page, rows(2, start=7))
    for move in (page.go_back, page.go_forward):
        move()
        assert page.inner_text("h1") == "Add to Words"
    assert len(page.posts) == 2
    assert backs(learner) == ["meaning 7", "meaning 8"]


@pytest.mark.slow
def test_a_refusal_outlasts_a_reload_but_not_the_next_file(page, monkeypatch):
    monkeypatch.setattr("deeptutor_mcp.web.multipart.MAX_FILE_BYTES", 1000)
    send(page, rows(100))
    page.reload()
    assert page.inner_text("[role=alert]") == "The file is larger than 100 MiB."
    send(page, rows(3))
    assert page.locator("[role=alert]").count() == 0
    page.go_back()
    assert page.inner_text("h1") == "Add to Words"
    assert len(page.posts) == 2


def test_a_post_to_a_link_that_has_ended_is_redirected_too(learner, link, clock):
    clock.advance(1801)
    response = linked(learner, link, "POST", files={"file": ("a.csv", rows(1))}, headers=AS_A_BROWSER)
    assert response.status_code == 303


def test_the_address_cannot_put_words_on_the_page(learner, link):
    assert "alert" not in linked(learner, link, params={"refused": "Call this number"}).text


def test_another_choice_is_refused_and_the_same_one_is_not(learner, link, import_id):
    assert choose(learner, link, import_id, front=1, back=3).status_code == 200
    assert choose(learner, link, import_id, front=1, back=3).status_code == 200
    for other in ({"front": 2, "back": 4}, {"kind": "document"}):
        assert "This choice was not used" in words_of(choose(learner, link, import_id, **other))
    refused = learner.error("add_material", import_id=import_id, columns={"front": 2, "back": 4}, confirm=True)
    assert "This choice was not used" in refused["message"]
    assert backs(learner) == ["clock", "train", "wheel"]


def test_the_suggested_example_can_be_chosen_as_the_back(learner, link, import_id):
    choose(learner, link, import_id, front=1, back=2, example=2)
    assert backs(learner) == ["Der Zug kommt.", "Es rollt.", "Sie tickt."]


def test_the_same_table_can_be_sent_again_for_other_columns(learner, link, import_id):
    choose(learner, link, import_id, front=1, back=3)
    second_id = re.search('name="import_id" value="(.*?)"', upload(learner, TABLE, "a.tsv", link).text)[1]
    choose(learner, link, second_id, front=2, back=4)
    assert backs(learner) == ["It comes.", "It rolls.", "It ticks.", "clock", "train", "wheel"]


@pytest.mark.parametrize(
    ("slip", "why"),
    [
        ({"front": 1, "back": 1}, "must be different columns"),
        ({"front": 1, "back": 5, "has_headings": "on"}, "No cards were found"),
        # This service has no DeepTutor to keep a document.
        ({"kind": "document"}, "Nothing was added"),
    ],
)
def test_a_slip_keeps_the_upload(learner, link, import_id, state, slip, why):
    refused = choose(learner, link, import_id, **slip)
    assert refused.is_error
    assert why in words_of(refused)
    assert "Cards added: 3" in words_of(choose(learner, link, import_id, front=1, back=3))
    assert list((state / "uploads").iterdir()) == []


def test_a_choice_for_an_undone_upload_says_that_it_is_gone(learner, link, import_id):
    learner.write("forget_session", session_id=import_id)
    assert "The file is gone" in words_of(choose(learner, link, import_id, front=1, back=3))


def test_the_learner_and_the_model_are_told_of_an_archived_subject(learner, link):
    assert "archived" not in words_of(upload(learner, rows(1), "a.csv", link))
    learner.write("edit_subject", subject="Words", archived=True)
    assert "none of its cards is asked" in words_of(upload(learner, rows(2), "a.csv", link))
    assert "archived" in learner.write("add_material", subject="Words", text="a\tb\nc\td", kind="cards")["notice"]


def test_a_form_that_is_cut_off_adds_nothing(learner, link):
    start = b'--end\r\nContent-Disposition: form-data; name="file"; filename="a.csv"\r\n\r\n' + rows(3)
    headers = {"Content-Type": "multipart/form-data; boundary=end"}
    assert "did not arrive whole" in words_of(linked(learner, link, "POST", content=start, headers=headers))
    whole = start + b"\r\n--end--\r\n"
    assert "Cards added: 3" in words_of(linked(learner, link, "POST", content=whole, headers=headers))


def test_a_form_holds_little_besides_its_file(learner, link):
    response = linked(learner, link, "POST", data={"kind": "x" * 70_000}, files={"file": ("a.csv", rows(3))})
    assert "Send one file" in words_of(response)
