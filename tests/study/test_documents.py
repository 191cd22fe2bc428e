"""A document, from its upload to a passage that is found, and what mends its indexing."""

import base64
import io
import subprocess
from functools import partial

import pytest
from PIL import Image
from starlette.responses import Response

from deeptutor_mcp.auth.administration import Administration
from deeptutor_mcp.material.documents.jobs import MAX_IMAGE_BYTES
from deeptutor_mcp.state.links import Links
from tests.support.client import over_http
from tests.support.decks import PICTURE, zipped
from tests.support.library import pdf_of
from tests.support.material import imported, linked, upload, words_of
from tests.support.service import everything_in, serving, wait_for

SITE = "https://app.example.org"
SCAN = """
import sys, pymupdf
pdf = pymupdf.open()
picture = pymupdf.Pixmap(pymupdf.csRGB, 400, 400, bytes(range(240)) * 2000, False)
pdf.new_page().insert_image((0, 0, 500, 500), pixmap=picture)
sys.stdout.buffer.write(pdf.tobytes())
"""
PICTURES_IN_WORD = """
import io, sys, docx, pymupdf
document, file = docx.Document(), io.BytesIO()
picture = pymupdf.Pixmap(pymupdf.csRGB, 400, 400, bytes(range(240)) * 2000, False)
document.add_picture(io.BytesIO(picture.tobytes()))
document.save(file)
sys.stdout.buffer.write(file.getvalue())
"""


@pytest.fixture
def helpers(deeptutor):
    return {"DEEPTUTOR_PYTHON": deeptutor.python, "DEEPTUTOR_HOME": deeptutor.home}


@pytest.fixture
def chat(pupil):
    return pupil.another("chat", tools=["study"])


def states(client):
    return client.call("start_session").get("documents_by_search_state")


@pytest.mark.slow
def test_a_document_is_read_linked_indexed_and_found_once(chat, deeptutor, state):
    course = chat.api.post("/api/courses", name="Geology")["course"]["id"]
    pdf = pdf_of(deeptutor.python, "Contents.", "Magma erupts from a volcano as lava.", title="untitled")
    link = chat.write("add_material", subject="Geology")["upload_url"]
    assert "Added to your reading library. It is linked to the course Geology" in words_of(
        upload(chat, pdf, "火山 <b>.pdf", link)
    )
    assert "library already" in words_of(upload(chat, pdf, "again", link))
    page = words_of(upload(chat, b"# Rocks\n\nBasalt is dark.", "rocks.md", link))
    assert "rocks.md Added to your reading library. If you meant it as cards, add it again" in page
    wait_for(lambda: states(chat) == {"ready": 2})
    assert sorted(each["title"] for each in chat.api.get("/api/reading/materials")) == ["rocks", "火山 <b>"]
    (stored,) = (each for each in chat.api.get("/api/courses")["courses"] if each["id"] == course)
    assert [each["kind"] for each in stored["resources"]] == ["reading_workspace", "knowledge_base"]
    assert chat.call("list_knowledge_bases")[0]["name"] == "Geology (from chats)"
    (found,) = (each for each in chat.bare("search", query="volcano")["results"] if "Magma" in each["text"])
    assert found["title"] == "火山 <b>, page 2"
    assert found["page"] == 2
    text, picture = chat.reply("fetch", id=found["id"], image=True).content
    data = base64.b64decode(picture.data)
    image = Image.open(io.BytesIO(data))
    assert "Magma" in text.text
    assert image.height == 1600
    assert len(data) <= MAX_IMAGE_BYTES
    assert image.convert("L").getextrema()[0] < 100
    (passage,) = chat.call("explain_topic", topic="basalt")["passages"]
    assert chat.error("fetch", id=passage["id"], image=True)["field"] == "image"
    page = words_of(linked(chat, f"/progress/{Links(state).new_progress_secret('chat')}"))
    assert "rocks Your tutor can search it, by its words and by meaning." in page.partition("Geology")[2]
    assert list((state / "uploads").iterdir()) == []
    assert link.rpartition("/")[2].encode() not in everything_in(state)


@pytest.mark.exhaustive
def test_one_file_is_indexed_at_a_time_across_learners_and_processes(
    pupil, model, new_workspace, make_settings, state, signed_in, manage, tmp_path, monkeypatch
):
    monkeypatch.setattr("deeptutor_mcp.study.service.documents.INDEXING_SECONDS", 0.1)
    second = pupil.another("second", workspace=new_workspace())
    key = Administration(make_settings()).add("third", workspace=new_workspace())
    held_before = model.held_embeddings
    with serving(state, **signed_in, DEEPTUTOR_MCP_RATE_LIMIT=0) as other, over_http(f"{other.url}/mcp", key) as third:
        # The other process waits ten seconds for its file, in which any of the files could have begun.
        added = [(pupil, "Rocks"), (pupil, "Stars"), (second, "Plants"), (third, "Money")]
        for client, subject in added:
            client.write("add_material", subject=subject, text=f"[slow] notes on {subject}.", title="[slow]")
            wait_for(lambda: model.held_embeddings > held_before)
        assert model.held_embeddings == held_before + 1
        manage("backup", str(tmp_path / "made-meanwhile.tar.gz"))
        model.released.set()
        for client, subject in added:
            briefing = partial(client.call, "start_session", subject=subject)
            wait_for(lambda briefing=briefing: briefing()["documents_by_search_state"] == {"ready": 1}, 120)


@pytest.mark.slow
def test_a_failed_first_indexing_is_mended_and_told_truly(chat, model, clock, doctor, signed_in, monkeypatch):
    monkeypatch.setattr("deeptutor_mcp.publish.indexing.SLOWEST_LOOK_SECONDS", 0.3)
    monkeypatch.setattr(model, "unembeddable", "telltale")
    added = chat.write("add_material", subject="Physics", text="A telltale note on torque.", title="Torque")
    assert added["search_by_meaning"] in ("indexing", "retrying")

    def gives_up():
        clock.advance(4000)
        return states(chat) == {"failed": 1}

    wait_for(gives_up, 120)
    assert doctor(**signed_in)["documents"].startswith("fail: 1 are not indexed")
    found = chat.bare("search", query="torque")
    assert found["results"][0]["title"][:6] == "Torque"
    assert "matched only by its words" in str(found["incomplete"])
    model.unembeddable = None
    chat.write("add_material", subject="Physics", text="A note on friction.")
    wait_for(lambda: states(chat) == {"ready": 2})
    passages = chat.call("search_vector_knowledge", kb_name="Physics (from chats)", query="torque")["passages"]
    assert len(passages) == 2
    assert "torque" in passages[0]["text"]


@pytest.mark.slow
def test_text_in_any_encoding_a_web_page_and_subtitles_are_stored_as_their_words(pupil):
    files = {
        "utf16.txt": ("Der Bär läuft über die Straße.", "utf-16"),
        "big5.txt": ("光合作用發生在葉綠體，需要陽光與水。這個過程會釋放氧氣。", "big5"),
        "sjis.md": ("光合成は葉緑体で行われます。この過程で酸素が放出されます。", "shift_jis"),
        "russian.txt": ("Фотосинтез происходит в хлоропластах. При этом выделяется кислород.", "cp1251"),
    }
    contents = {name: text.encode(encoding) for name, (text, encoding) in files.items()} | {
        "page.html": b"<html><head><style>p{}</style></head><h1>Tides</h1>"
        b"<p>The <a href=x>moon</a> pulls.<script>no()</script>",
        "talk.txt": b"1\r\n00:00:01,000 --> 00:00:02,000\r\n<i>Waves</i> carry\r\n\r\n"
        b"2\r\n00:00:03,000 --> 00:00:04,000\r\nenergy.\r\n",
        "roll.vtt": b"WEBVTT\n\n01:01.000 --> 01:02.000 align:start\nLight bends\n\n"
        b"01:03.000 --> 01:04.000\nLight bends\nin glass.\n",
    }
    link = pupil.write("add_material", subject="Notes", kind="document")["upload_url"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("deeptutor_mcp.study.service.documents.INDEXING_SECONDS", 0)
        assert [upload(pupil, content, name, link).status_code for name, content in contents.items()] == [200] * 7
    stored = {
        each["title"]: pupil.api.get(f"/api/reading/materials/{each['material_id']}/units/1")["text"].strip()
        for each in pupil.api.get("/api/reading/materials")
    }
    assert stored == {name.partition(".")[0]: text for name, (text, _) in files.items()} | {
        "page": "# Tides\n\nThe moon pulls.",
        "talk": "[00:00:00] Waves carry energy.",
        "roll": "[01:00] Light bends in glass.",
    }


@pytest.mark.slow
def test_what_cannot_be_searched_says_so(chat, deeptutor):
    link = chat.write("add_material", subject="Art")["upload_url"]
    for name, program in (("scan.pdf", SCAN), ("pictures.docx", PICTURES_IN_WORD)):
        content = subprocess.run([deeptutor.python, "-c", program], capture_output=True, check=True).stdout
        first = words_of(upload(chat, content, name, link)).partition(name)[2][:200]
        assert "cannot be searched" in first or "only pictures" in first
    refused = {"photo.png": PICTURE, "photo.heic": bytes(range(256)), "all.zip": zipped({"a": "b"})}
    for name, content in refused.items():
        page = linked(chat, link, "POST", files={"file": (name, content)}, headers={"Accept-Language": "zh"})
        assert page.status_code == 400
        assert "可以使用：PDF" in words_of(page).partition(name)[2][:60]
    assert "takes a speech model" in words_of(upload(chat, b"RIFF" + bytes(400), "talk.wav", link))
    assert not any("talk" in each["title"] for each in chat.api.get("/api/reading/library/materials")["materials"])


def test_an_attachment_in_another_shape_works_or_leads_to_the_link(learner, internet):
    chat = learner.another("chat", tools=["study"])
    internet.pages[f"{SITE}/a.csv"] = Response("a,b\nc,d\n")
    for file in (f"{SITE}/a.csv", {"download_url": f"{SITE}/a.csv", "size": 8}, [{"download_url": f"{SITE}/a.csv"}]):
        assert chat.write("add_material", subject="Words", file=file)["added"] == 2
    for file in ("chat_upload://image_0", "/mnt/data/a.pdf", {"file_id": "file-1"}):
        reply = chat.write("add_material", file=file)
        assert "upload_url" in reply
        assert "did not reach" in reply["notice"]


@pytest.mark.slow
def test_other_forms_of_a_word_and_most_of_a_topic_are_found(chat):
    notes = {
        "Densities": "Filler about something else. " * 30 + "Marginal density: integrate the other variable out.",
        "Graphs": "A distribution factorizes over a DAG if it is a product of conditionals.",
        "Cooking": "A joint of beef takes two hours.",
    }
    for title, text in notes.items():
        chat.write("add_material", subject="Statistics", title=title, text=text)
    (partial,) = chat.call("explain_topic", topic="Joint and marginal densities")["passages"]
    assert "Marginal density" in partial["text"]
    assert partial["is_partial_match"] is True
    (whole,) = chat.call("explain_topic", topic="Factorization over a DAG")["passages"]
    assert whole["title"][:6] == "Graphs"
    assert "is_partial_match" not in whole


def test_a_study_key_reads_what_its_course_has_attached_and_hears_of_the_rest(pupil, chat):
    api = chat.api
    course = api.post("/api/courses", name="Optics")["course"]["id"]
    own, other = (
        pupil.write("add_reading_material", title=title, text=f"Refraction, {title}.")["material_id"]
        for title in ("set", "private")
    )
    shelf = api.post("/api/reading/workspaces", title="Set texts")["workspace"]["workspace_id"]
    api.post(f"/api/reading/workspaces/{shelf}/materials", material_id=own)
    api.post(f"/api/courses/{course}/resources", kind="reading_workspace", ref_id=shelf, label="Set texts")
    found = chat.bare("search", query="refraction")
    assert [each["id"] for each in found["results"]] == [f"reading:{own}:1"]
    assert [each["source"] for each in found["incomplete"]] == ["reading"]
    assert chat.bare("fetch", id=f"reading:{own}:1")["text"] == "Refraction, set."
    assert chat.error("fetch", id=f"reading:{other}:1")["code"] == "FORBIDDEN"


@pytest.mark.exhaustive
def test_the_end_of_a_long_pdf_is_reachable(pupil, deeptutor):
    pages = [f"Page {number}. " + "The same old filler words again. " * 250 for number in range(30)]
    imported(pupil, pdf_of(deeptutor.python, *pages, "Zugzwang comes last."), "long.pdf", subject="Chess")
    wait_for(lambda: states(pupil) == {"ready": 1}, 120)
    assert pupil.bare("search", query="zugzwang")["results"][0]["title"] == "long, page 31"
    (file,) = (
        each["name"]
        for each in pupil.api.get("/api/knowledge-bases/Chess (from chats)/files")["files"]
        if each["type"] == "file"
    )
    assert "Zugzwang" in str(
        pupil.call("search_knowledge_file", kb_name="Chess (from chats)", filename=file, query="zugzwang")
    )
