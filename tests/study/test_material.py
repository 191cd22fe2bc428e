"""Files that come in by a link or an address, and cards that go out."""

import asyncio
import csv
import io
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from starlette.responses import HTMLResponse, RedirectResponse, Response

from deeptutor_mcp.state.locks import SharedLocks
from tests.support.anki import Anki
from tests.support.client import over_http
from tests.support.deeptutor import ENTRIES
from tests.support.ledger import delivered
from tests.support.library import pdf_of
from tests.support.material import imported, linked, rows, upload, words_of
from tests.support.relay import Exchange, down, relay_to
from tests.support.service import path_of, wait_for
from tests.support.study import MISTAKE, fronts

SITE = "https://app.example.org"
SENSES = (
    "1\tder Zug\tDer Zug kommt.\ttrain\tIt comes.\n2\tder Zug\tEin guter Zug.\tmove\tA good one.\n"
    "3\tdie Uhr\tSie tickt.\tclock\tIt ticks.\n"
)


@pytest.fixture
def chat(pupil):
    return pupil.another("chat", tools=["study"])


@pytest.fixture
def offline_chat(learner):
    """A chat whose service has no DeepTutor."""
    return learner.another("chat", tools=["study"])


@pytest.mark.slow
def test_a_deck_is_rationed_scheduled_and_undone(chat, clock, state, tmp_path):
    chat.write("log_cards", subject="Words", cards=[{"front": "word 0", "back": "meaning 0"}])
    assert "Cards added: 119 · Already there: 1" in imported(chat, rows(120) + b"no back,\n", "a.csv")
    (receipt,) = chat.call("start_session")["added_material"]
    assert receipt["status"] == "done"
    assert receipt["added"] == 119
    assert receipt["skipped"] == 1
    assert receipt["skipped_because"] == {"Its back has no text.": 1}
    package = Anki(tmp_path / "anki").package(
        'studied(add("Basic", "known", "back")[0], 9, 5); add("Basic", "new", "back")'
    )
    assert "wait for their due dates" in imported(chat, package, "a.apkg")
    assert chat.call("get_due_cards")["due"] == {"reviews": 0, "mistakes": 0, "new_cards": 121, "new_cards_today": 20}
    assert chat.call("get_progress")["cards"]["learning"] == 1
    clock.advance(6 * 86400)
    assert "known" in fronts(chat.call("get_due_cards")["cards"])
    for front in ("known", "word 7"):
        assert chat.write("review_card", card=front, result="free")["counted"]
    assert chat.call("get_due_cards")["due"] | {"new_cards": 0} == {
        "reviews": 0,
        "mistakes": 0,
        "new_cards": 0,
        "new_cards_today": 19,
    }
    undone = chat.write("forget_session", session_id=receipt["import_id"])
    assert undone["cards_removed"] == 118
    assert [each["text"] for each in undone["kept"]] == ["word 7"]
    delivered(state)
    assert chat.api.get(ENTRIES)["total"] == 4


@pytest.mark.slow
def test_undoing_an_import_leaves_what_a_later_one_has_too(chat):
    for start in (0, 5):
        imported(chat, rows(10, start), "a.csv", subject="Words")
    second, first = (each["import_id"] for each in chat.call("start_session")["added_material"])
    undone = chat.write("forget_session", session_id=first, subject="Another")
    assert undone["cards_removed"] == 5
    assert undone["cards_kept"] == 5
    assert chat.api.get(ENTRIES)["total"] == 10
    imported(chat, rows(10, 5) + b"\n", "the same again.csv", subject="Words")
    assert chat.write("forget_session", session_id=second)["cards_removed"] == 10
    assert chat.api.get(ENTRIES)["total"] == 0


@pytest.mark.slow
def test_a_merge_joins_twin_cards_and_brings_the_documents(chat):
    for subject, known in (("Alpha", (0, 1)), ("Omega", (1, 2))):
        imported(chat, rows(4), "a.csv", subject=subject)
        for number in known:
            chat.write("review_card", card=f"word {number}", result="free", subject=subject)
    upload(chat, b"Basalt is dark.", "rocks.md", subject="Alpha")
    assert "of its own: 1." in chat.write("edit_subject", subject="Alpha", merge_into="Omega")["notice"]
    left = sorted(each["question"] for each in chat.api.get(ENTRIES)["items"])
    assert left == ["word 0", "word 1", "word 1", "word 2", "word 3"]
    assert chat.call("get_progress", subject="Omega")["cards"]["new"] == 1
    upload(chat, b"Granite is light.", "more.md", subject="Omega")
    shelves = {each["title"][-5:]: len(each["tabs"]) for each in chat.api.get("/api/reading/workspaces")["workspaces"]}
    assert shelves["Omega"] == 2
    assert len(chat.call("list_knowledge_bases")) == 1


def test_a_file_whose_reader_has_died_is_not_being_read_for_ever(offline_chat, state, manage, tmp_path):
    link = offline_chat.write("add_material", subject="Words")["upload_url"]
    upload(offline_chat, b"", "a.pdf", link)
    (ledger,) = state.rglob("ledger.sqlite3")
    with closing(sqlite3.connect(ledger)) as db, db:
        db.execute("UPDATE receipts SET body = json_remove(json_set(body, '$.status', 'working'), '$.code')")

    async def while_another_process_reads():
        with closing(sqlite3.connect(ledger)) as db:
            ((import_id,),) = db.execute("SELECT id FROM receipts")
        async with SharedLocks(state).running(import_id):
            manage("backup", str(tmp_path / "made-meanwhile.tar.gz"))
            return words_of(linked(offline_chat, link))

    assert "It is being read" in asyncio.run(while_another_process_reads())
    assert "stopped before it was read" in words_of(linked(offline_chat, link))


@pytest.mark.slow
def test_a_large_import_outlives_an_outage_and_a_restart_and_holds_nothing_up(
    pupil, serve, signed_in, deeptutor, state
):
    pupil.write("set_study_goal", subject="Deck", new_cards_per_day=5)
    link = pupil.write("add_material")["upload_url"]
    serve.stop()
    with relay_to(deeptutor.url) as relay:
        settings, upserts = signed_in | {"DEEPTUTOR_BASE_URL": relay.url}, []

        def fail_midway(exchange):
            upserts.extend([1] * exchange.path.endswith("upsert"))
            (down if len(upserts) > 70 else Exchange.pass_on)(exchange)

        relay.behave = fail_midway
        pupil.url = f"{serve(**settings).base_url}/mcp"
        assert upload(pupil, rows(400), "a.csv", link).status_code == 200
        wait_for(lambda: len(upserts) > 70)
        assert "Cards added: 400" in words_of(linked(pupil, link))
        serve.stop()
        relay.behave = Exchange.pass_on
        with over_http(f"{serve(**settings).base_url}/mcp", pupil.key) as client:
            assert client.write("log_cards", subject="Other", cards=[{"front": "mine", "back": "my own"}])["added"]
            briefing = client.call("start_session")
            assert briefing["added_material"][0]["status"] == "done"
            assert "undelivered_writes" not in briefing
            delivered(state, 120)
            briefing = client.call("start_session")
            assert briefing["subject"] == "Other"
            assert briefing["added_material"][0]["added"] == 400
            assert client.call("get_due_cards", subject="Deck")["due"]["new_cards_today"] == 5
    assert pupil.api.get(ENTRIES)["total"] == 401


@pytest.mark.slow
def test_undoing_stops_an_import_that_is_under_way(pupil, serve, signed_in, deeptutor, state):
    paths = []

    def note_and_pass_on(exchange):
        paths.append(exchange.path)
        exchange.pass_on()

    serve.stop()
    with relay_to(deeptutor.url) as relay:
        relay.behave = note_and_pass_on
        url = f"{serve(**signed_in | {'DEEPTUTOR_BASE_URL': relay.url}).base_url}/mcp"
        with over_http(url, pupil.key) as chat:
            chat.url = url
            upload(chat, rows(2000), "a.csv", subject="Deck")
            wait_for(lambda: any(path.endswith("upsert") for path in paths))
            chat.write("forget_session", session_id=chat.call("start_session")["added_material"][0]["import_id"])
            delivered(state)
            assert "added_material" not in chat.call("start_session")
    assert pupil.api.get(ENTRIES)["total"] == 0
    # The cards that were never sent are not looked for.
    assert len(paths) < 2000


@pytest.mark.parametrize("kind", ["apkg", "csv"])
def test_importing_our_own_export_changes_nothing(pupil, kind, manage, signed_in, tmp_path):
    added = [{"front": "=SUM(A1)", "back": "$\\frac{a}{b} < 1$", "tags": ["x y"]}, {"front": "{{c1::水}}是液体"}]
    pupil.write("log_cards", subject="化学/一", cards=[*added, {"front": "a", "back": "b", "reverse": True}])
    pupil.write("log_mistake", **MISTAKE)
    before = pupil.api.get(ENTRIES), pupil.call("get_progress")
    file = linked(pupil, pupil.another("reader", read_only=True).call("export_cards", format=kind)["url"])
    assert "%E5%8C%96" in file.headers["content-disposition"]
    assert "Cards added: 0 · Already there: 5" in imported(pupil, file.content, f"cards.{kind}")
    assert (pupil.api.get(ENTRIES), pupil.call("get_progress")) == before
    manage("export", str(tmp_path / f"cards.{kind}"), "--client", "pupil", **signed_in)
    assert "Already there: 5" in imported(pupil, (tmp_path / f"cards.{kind}").read_bytes(), f"cards.{kind}")
    if kind == "csv":
        assert (tmp_path / "cards.csv").read_bytes() == file.content
        assert list(csv.reader(io.StringIO(file.content.decode("utf-8-sig"))))[1][:2] == ["'=SUM(A1)", added[0]["back"]]


@pytest.mark.slow
def test_a_link_ends_and_opens_nothing_else(pupil, chat, manage, clock, monkeypatch):
    def status(link, **options):
        return linked(pupil, link, **options).status_code

    def new_link():
        return chat.write("add_material")["upload_url"]

    link = new_link()
    assert status(link) == 200
    assert status(link.replace("upload", "download")) == 404
    assert status(link.replace("upload", "progress")) == 404
    assert status(f"{pupil.url}", method="POST", headers={"Authorization": f"Bearer {link.rpartition('/')[2]}"}) == 401
    bad = [{"content": b"x"}, {"files": {"other": ("a", b"x")}}, {"files": [("file", ("a", b"x"))] * 2}]
    assert [status(link, method="POST", **each) for each in bad] == [400] * 3
    assert upload(chat, b"x " * 1_500_000, "large.md", link).status_code == 200
    monkeypatch.setattr("deeptutor_mcp.web.multipart.MAX_FILE_BYTES", 1000)
    assert "larger than 100 MiB" in upload(chat, b"x" * 1001, "a.md", link).text
    clock.advance(1801)
    ended = linked(pupil, link, headers={"Accept-Language": "zh-CN"})
    assert ended.status_code == 404
    assert "已失效" in ended.text
    link = new_link()
    manage("set", "chat", "--read-only")
    assert status(link) == 404
    manage("revoke", "chat")
    manage(
        "add",
        "chat",
        "--workspace",
        pupil.api.workspace,
        DEEPTUTOR_BASE_URL=str(pupil.api.http.base_url),
        DEEPTUTOR_TOKEN=pupil.api.token,
    )
    assert status(link) == 404


@pytest.mark.slow
def test_the_upload_page_on_a_phone(offline_chat, browser, tmp_path):
    (tmp_path / "<i>.txt").write_text("<script>x</script>,b\nc,d\nf,\n")
    page = browser.new_page(viewport={"width": 320, "height": 640}, locale="zh-CN", java_script_enabled=False)
    page.goto(
        offline_chat.url.removesuffix("/mcp")
        + path_of(offline_chat.write("add_material", subject="<b>化学")["upload_url"])
    )
    page.set_input_files("#file", tmp_path / "<i>.txt")
    page.select_option("#kind", "cards")
    page.click("button")
    assert page.inner_text("h1") == "添加到「<b>化学」"
    assert page.inner_text("h2") == "<i>.txt"
    assert page.inner_text("strong") == "已添加卡片：2"
    assert page.locator("main").bounding_box()["width"] <= 320


@pytest.mark.slow
def test_the_learner_chooses_the_columns_on_the_page(offline_chat, browser, tmp_path):
    (tmp_path / "a.txt").write_text(SENSES)
    page = browser.new_page(viewport={"width": 320, "height": 640}, java_script_enabled=False)
    page.goto(
        offline_chat.url.removesuffix("/mcp")
        + path_of(offline_chat.write("add_material", subject="German")["upload_url"])
    )
    page.set_input_files("#file", tmp_path / "a.txt")
    page.click("button")
    assert "Der Zug kommt." in page.inner_text("table")
    assert offline_chat.call("list_cards", subject="German")["total"] == 0
    assert page.evaluate("document.documentElement.scrollWidth") == 320
    page.select_option("[name=back]", "2")
    page.click("text=Add the cards")
    assert "must be different columns" in page.inner_text("[role=alert]")
    with page.expect_navigation():
        page.click("text=Add the cards")
    page.reload()
    assert page.inner_text("strong") == "Cards added: 3"
    assert page.locator("section").count() == 1
    asked = offline_chat.call("get_due_cards", subject="German")["cards"]
    assert [each.get("as_in") for each in asked] == ["Der Zug kommt.", "Ein guter Zug.", None]


@pytest.mark.slow
def test_the_model_gets_the_same_preview_and_sends_the_choice(offline_chat, internet, state):
    internet.pages = {
        f"{SITE}/a.txt": Response(SENSES),
        f"{SITE}/a.csv": Response("사과,apple\n학교,school\n친구,friend\n".encode("cp949")),
    }
    asked, again = (offline_chat.write("add_material", subject="German", url=f"{SITE}/a.txt") for _ in range(2))
    assert asked["status"] == "needs_choice"
    assert asked["first_rows"][0][1] == "der Zug"
    assert again == asked
    assert offline_chat.call("start_session")["added_material"][0]["import_id"] == asked["import_id"]
    chosen = {"import_id": asked["import_id"], "columns": {"front": 2, "back": 4}}
    assert (
        offline_chat.error("add_material", **chosen | {"columns": {"front": 2, "back": 9}}, confirm=True)["field"]
        == "columns"
    )
    assert [offline_chat.write("add_material", **chosen)["added"] for _ in range(2)] == [3, 3]
    assert [each.get("not_meant") for each in offline_chat.call("get_due_cards", subject="German")["cards"]] == [
        "move",
        "train",
        None,
    ]
    guessed = offline_chat.write("add_material", url=f"{SITE}/a.csv")
    assert guessed["first_rows"][0] == ["사과", "apple"]
    assert "CSV UTF-8" in guessed["notice"]
    offline_chat.write("forget_session", session_id=guessed["import_id"])
    assert list((state / "uploads").iterdir()) == []


def test_a_double_tap_is_one_import_and_its_id_undoes_it(offline_chat):
    link = offline_chat.write("add_material", subject="Words")["upload_url"]
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda _: upload(offline_chat, rows(5), "a.csv", link), range(2)))
    assert words_of(upload(offline_chat, rows(5), "a.csv", link)).count("Cards added") == 1
    (receipt,) = offline_chat.call("start_session")["added_material"]
    assert offline_chat.write("forget_session", session_id=receipt["import_id"])["cards_removed"] == 5


def test_the_page_explains_an_outage_and_still_takes_a_deck(pupil, serve, signed_in, deeptutor):
    link = pupil.write("add_material", subject="Words")["upload_url"]
    serve.stop()
    with relay_to(deeptutor.url) as relay:
        relay.behave = down
        pupil.url = f"{serve(**signed_in | {'DEEPTUTOR_BASE_URL': relay.url}).base_url}/mcp"
        assert "does not answer just now" in words_of(upload(pupil, b"# Rocks", "rocks.md", link))
        assert "Cards added: 2" in words_of(upload(pupil, rows(2), "a.csv", link))


@pytest.mark.slow
def test_an_attachment_and_an_address_are_fetched_through_the_guard(chat, internet, deeptutor):
    internet.pages = {
        f"{SITE}/signed?key=telltale": RedirectResponse("/blob"),
        f"{SITE}/blob": Response(pdf_of(deeptutor.python, "Osmosis moves water.")),
        f"{SITE}/deck": Response(rows(3), headers={"Content-Disposition": 'attachment; filename="a.csv"'}),
        f"{SITE}/away": RedirectResponse("http://app.example.org/blob"),
    }
    file = {"download_url": f"{SITE}/signed?key=telltale", "file_id": "file-1"}
    first, second = (chat.write("add_material", subject="Biology", title="Cells", file=file) for _ in range(2))
    assert first["title"] == "Cells"
    assert first["material_id"] == second["material_id"]
    assert "already" in second["notice"]
    deck = chat.write("add_material", url=f"{SITE}/deck")
    assert deck["subject"] == "Biology"
    assert deck["status"] == "done"
    assert deck["added"] == 3
    for url, cause in ((f"{SITE}/away", "https://"), (f"{SITE}/none", "HTTP 404"), ("file:///etc/passwd", "https://")):
        assert cause in chat.error("add_material", url=url, confirm=True)["message"]
    (tool,) = (each for each in chat.tools() if each.name == "add_material")
    assert tool.meta == {"openai/fileParams": ["file"]}
    assert tool.input_schema["properties"]["file"]["required"] == ["download_url", "file_id"]


@pytest.mark.slow
def test_a_web_page_goes_to_deeptutors_importer(pupil, serve, signed_in, deeptutor, internet):
    """DeepTutor's importer takes no address on loopback, so the relay answers for it."""
    internet.pages[f"{SITE}/page"], sent = HTMLResponse("<p>Hello</p>"), []

    def importer(exchange):
        if not exchange.path.endswith("import-urls"):
            return exchange.pass_on()
        sent.append(exchange.body)
        return exchange.answer(b'{"materials": [{"material_id": "m", "title": "Page", "status": "ready"}]}', 202)

    with (
        relay_to(deeptutor.url) as relay,
        over_http(f"{serve(**signed_in | {'DEEPTUTOR_BASE_URL': relay.url}).base_url}/mcp", pupil.key) as client,
    ):
        relay.behave = importer
        assert client.write("add_material", url=f"{SITE}/page")["kind"] == "web_page"
        assert (
            "use add_material"
            in client.error("add_reading_material", title="T", text=f" {SITE}/page", confirm=True)["message"]
        )
    assert f"{SITE}/page".encode() in sent[0]
    assert b"workspace_id" in sent[0]
