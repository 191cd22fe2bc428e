"""Who gets a review link, what it may do, and what ends it."""

import asyncio
import json
import shutil
import tarfile
from concurrent.futures import ThreadPoolExecutor

import pytest

from deeptutor_mcp.errors import Code, ToolError
from deeptutor_mcp.server import create_runner
from deeptutor_mcp.state.links import MAX_REVIEW_LINKS, SEED_FILE, Links, ReviewLink
from deeptutor_mcp.tools import CATALOG
from deeptutor_mcp.upstream.accounts import Account
from deeptutor_mcp.web.links import PageLinks
from tests.support.client import over_http
from tests.support.ledger import begin_an_empty_ledger
from tests.support.material import linked
from tests.support.oauth import OAuthApp
from tests.support.service import everything_in, files_under, path_of, status

CARDS = [{"front": "uno", "back": "one"}, {"front": "dos", "back": "two"}]
PLAIN_KEY = "kq83hd92mxl07wbz51vn64tr"


def secret_in(link):
    return link.rpartition("/")[2]


def link_from_a_chat(http, key):
    with over_http(f"{http.base_url}/mcp", key) as chat:
        return chat.call("show_cards").get("page_url")


@pytest.fixture(autouse=True)
def ledger(request, state):
    if "learner" not in request.fixturenames:
        begin_an_empty_ledger(state)


@pytest.fixture
def opens(make_settings):
    def opens(link, **variables):
        return PageLinks(make_settings(**variables)).holder_of("review", secret_in(link)) is not None

    return opens


@pytest.fixture
def page(learner, make_settings):
    """Calls a tool as the holder of the learner's review link. The learner has two cards in Spanish."""
    learner.write("log_cards", subject="Spanish", cards=CARDS)
    secret = secret_in(learner.call("show_cards")["page_url"])
    caller = PageLinks(make_settings()).holder_of("review", secret)

    async def run(tool, arguments):
        runner = create_runner(make_settings())
        try:
            return await runner.run_whole(caller, CATALOG.tools[tool], arguments)
        finally:
            await runner.close()

    def call(tool, **arguments):
        return asyncio.run(run(tool, arguments))

    call.caller = caller
    return call


def test_every_chat_and_the_command_give_the_same_link(serve, manage):
    key = manage("add", "ana")
    link = link_from_a_chat(serve(), key)
    assert path_of(link).startswith("/review/")
    assert link_from_a_chat(serve(), key) == link
    assert manage("review-link", "ana") == link


def test_calls_at_the_same_moment_make_one_link(state):
    with ThreadPoolExecutor(4) as threads:
        secrets = set(threads.map(lambda _: Links(state).review_secret("ana", "key"), range(4)))
    assert len(secrets) == 1


def test_an_oauth_app_keeps_its_link_through_a_refresh(oauth, app_key, opens):
    app = OAuthApp(oauth)
    tokens = app.connect(app_key)
    link = link_from_a_chat(oauth, tokens["access_token"])
    assert opens(link)
    assert link_from_a_chat(oauth, app.refresh(tokens).json()["access_token"]) == link


def test_an_app_that_was_connected_read_only_gets_no_link(oauth, app_key):
    tokens = OAuthApp(oauth).connect(app_key, scope="read")
    assert link_from_a_chat(oauth, tokens["access_token"]) is None


def test_a_read_only_key_gets_no_link(serve, manage):
    assert link_from_a_chat(serve(), manage("add", "ana", "--read-only")) is None


@pytest.mark.parametrize("rights", ["--read-only", "--tools notebooks"])
def test_the_command_refuses_a_key_that_cannot_review(manage, rights):
    manage("add", "ana", *rights.split())
    assert "gets no review link" in manage("review-link", "ana", fails=True)


def test_an_owner_with_no_key_has_a_link_until_the_first_key(in_memory, manage, opens):
    with in_memory() as chat:
        reply = chat.call("show_cards")
    assert "only on the service's own machine" in reply["notice"]
    assert opens(reply["page_url"])
    manage("rotate")
    assert not opens(reply["page_url"])


def test_the_secret_is_no_key_and_no_progress_link(serve, manage):
    http = serve()
    manage("add", "ana", "--url-key")
    secret = secret_in(manage("review-link", "ana"))
    assert status(http, secret) == 401
    assert status(http, path=f"/mcp/{secret}") == 404
    assert http.get(f"/progress/{secret}").status_code == 404


def test_no_other_secret_opens_the_review_page(manage, opens):
    key = manage("add", "ana")
    link = manage("review-link", "ana")
    for wrong in (key, manage("progress-link", "ana"), link[:-1], "\0", "汉", ""):
        assert not opens(wrong)


def test_the_secret_is_not_stored(learner, state):
    secret = secret_in(learner.call("show_cards")["page_url"])
    assert secret[-20:].encode() not in everything_in(state)
    assert secret[-20:] not in str(files_under(state))


def test_a_transcript_that_quotes_the_link_is_stored_without_its_secret(learner, state):
    link = learner.call("show_cards")["page_url"]
    transcript = [{"role": "assistant", "content": f"Here it is: {link}"}]
    session = learner.write("finish_session", report="Done", debrief=f"Gave {link}", transcript=transcript)[
        "session_id"
    ]
    (line,) = learner.call("get_study_history", session_id=session)["transcript"]
    assert line["content"].endswith("/review/-hidden-")
    assert secret_in(link).encode() not in everything_in(state)


def test_opening_a_link_stores_nothing(manage, opens, state):
    link = manage("review-link")
    before = files_under(state)
    assert opens(link)
    assert files_under(state) == before


@pytest.mark.parametrize(
    "commands",
    [
        ["review-link ana --revoke"],
        ["review-link ana --revoke", "review-link ana"],
        ["rotate ana"],
        ["revoke ana"],
        ["revoke ana", "add ana --as-owner"],
        ["set ana --read-only"],
        ["set ana --read-only", "set ana --read-write"],
        ["set ana --tools notebooks"],
        ["set ana --expires 2020-01-01"],
        ["set ana --account other"],
    ],
)
def test_what_ends_a_link(manage, opens, state, commands):
    manage("add", "ana")
    Account(username="other", password="secret").write(state / "accounts/other.json")
    link = manage("review-link", "ana")
    owners = manage("review-link")
    for command in commands:
        manage(*command.split())
    assert not opens(link)
    assert opens(owners)


@pytest.mark.parametrize("command", ["set ana --timezone Asia/Tokyo", "set ana --tools study", "progress-link ana"])
def test_what_leaves_a_link_alone(manage, opens, command):
    manage("add", "ana")
    link = manage("review-link", "ana")
    manage(*command.split())
    assert opens(link)


def test_a_read_only_owners_link_does_not_open(manage, opens):
    assert not opens(manage("review-link"), DEEPTUTOR_MCP_READ_ONLY="true")


def test_a_key_in_its_grace_cannot_get_the_new_keys_link(serve, manage, opens, state):
    http = serve()
    old_key = manage("add", "ana")
    new_key = manage("rotate", "ana", "--grace", "1h")
    old_link = link_from_a_chat(http, old_key)
    new_link = link_from_a_chat(http, new_key)
    assert opens(old_link)
    file = state / "clients/ana.json"
    credential = json.loads(file.read_text())
    credential["keys"][1]["valid_until"] = "2020-01-01T00:00:00Z"
    file.write_text(json.dumps(credential))
    assert not opens(old_link)
    assert opens(new_link)


def test_a_link_ends_with_a_key_that_is_changed_by_hand(manage, opens, tmp_path):
    file = tmp_path / "owner.key"
    file.write_text(PLAIN_KEY)
    link = manage("review-link", DEEPTUTOR_MCP_API_KEY_FILE=file)
    assert opens(link, DEEPTUTOR_MCP_API_KEY_FILE=file)
    file.write_text(PLAIN_KEY[::-1])
    assert not opens(link, DEEPTUTOR_MCP_API_KEY_FILE=file)


def test_hashing_a_plain_key_keeps_its_link(manage, opens, tmp_path):
    file = tmp_path / "keys.json"
    file.write_text(json.dumps({"poke": PLAIN_KEY}))
    link = manage("review-link", "poke", DEEPTUTOR_MCP_CLIENT_KEYS_FILE=file)
    manage("import-keys", DEEPTUTOR_MCP_CLIENT_KEYS_FILE=file)
    assert opens(link)


def test_a_client_has_a_bounded_number_of_links(state):
    links = Links(state)
    secrets = [links.review_secret("ana", f"key {number}") for number in range(MAX_REVIEW_LINKS + 2)]
    assert [secret for secret in secrets if links.find(ReviewLink, secret)] == secrets[2:]


def test_a_restore_does_not_bring_back_a_revoked_link(manage, opens, tmp_path):
    manage("add", "ana")
    revoked = manage("review-link", "ana")
    archive = manage("backup", "saved")
    manage("review-link", "ana", "--revoke")
    present = manage("review-link", "ana")
    manage("restore", archive)
    assert not opens(revoked)
    assert manage("review-link", "ana") == present


def test_a_backup_keeps_a_link_working_and_cannot_reveal_it(manage, opens, state):
    manage("add", "ana")
    link = manage("review-link", "ana")
    archive = manage("backup", "saved")
    with tarfile.open(archive) as backup:
        assert not [name for name in backup.getnames() if name.endswith(SEED_FILE)]
    shutil.rmtree(state)
    manage("restore", archive)
    later = manage("review-link", "ana")
    assert later != link
    assert opens(later)
    assert opens(link)


def test_a_link_is_rate_limited(serve, manage, monkeypatch):
    monkeypatch.setattr("deeptutor_mcp.web.review.REQUESTS_PER_MINUTE", 2)
    http = serve()
    manifest = path_of(manage("review-link")) + "?manifest"
    assert [http.get(manifest).status_code for _ in range(3)] == [200, 200, 429]


@pytest.mark.parametrize("opened", ["progress", "review", "upload", "download"])
def test_a_secret_opens_no_page_but_its_own(learner, manage, opened):
    learner.write("log_cards", cards=CARDS)
    links = {
        "progress": manage("progress-link", "learner"),
        "review": manage("review-link", "learner"),
        "upload": learner.write("add_material")["upload_url"],
        "download": learner.call("export_cards", format="csv")["url"],
    }
    statuses = {kind: linked(learner, f"/{opened}/{secret_in(link)}").status_code for kind, link in links.items()}
    assert statuses == dict.fromkeys(links, 404) | {opened: 200}


def test_a_link_has_only_the_review_pages_tools(page):
    assert set(CATALOG.visible_to(page.caller)) == {"show_cards", "get_due_cards", "review_card", "edit_card"}


def test_the_runner_refuses_any_other_tool(page):
    with pytest.raises(ToolError, match="it is a review link"):
        page("get_study_history")


@pytest.mark.parametrize(
    "change",
    [{"front": "x"}, {"back": "x"}, {"delete": True}, {"move_to": "x"}, {"clear": ["tags"]}, {"session_id": "chat"}],
)
def test_a_link_cannot_reword_move_or_delete(page, change):
    with pytest.raises(ToolError) as refusal:
        page("edit_card", card="uno", confirm=True, **change)
    assert refusal.value.code is Code.FORBIDDEN


def test_a_link_reviews_and_suspends_in_the_learners_record(page, learner):
    page("review_card", card="uno", result="missed", confirm=True)
    page("edit_card", card="dos", suspended=True, confirm=True)
    listed = {card["front"]: card for card in learner.call("list_cards")["cards"]}
    assert listed["uno"]["status"] == "shaky"
    assert listed["dos"]["suspended"]


def test_a_link_gives_no_further_link(page):
    assert "page_url" not in page("show_cards")


def test_the_page_does_not_choose_the_subject_of_an_open_chat(page, learner):
    learner.write("log_cards", subject="French", cards=[{"front": "un", "back": "one"}])
    learner.call("start_session")
    page("review_card", card="uno", subject="Spanish", result="free", confirm=True)
    assert learner.write("log_cards", cards=[{"front": "deux", "back": "two"}])["subject"] == "French"


def test_every_briefing_lists_a_marked_card_until_the_tutor_takes_the_mark_off(page, learner):
    page("edit_card", card="uno", ask_tutor=True, confirm=True)
    learner.call("start_session", subject="Spanish")
    briefing = learner.call("start_session", subject="French")
    (card,) = briefing["asked_about"]["cards"]
    assert card["front"] == "uno"
    assert card["subject"] == "Spanish"
    assert "ask_tutor false" in " ".join(briefing["rules"])
    learner.write("edit_card", cards=[card["id"]], ask_tutor=False, session_id=briefing["session_id"])
    assert "asked_about" not in learner.call("start_session", subject="Spanish")
