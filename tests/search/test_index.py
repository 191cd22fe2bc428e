"""`search` finds what people type, through an index that is never believed."""

import shutil
import sqlite3
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from deeptutor_mcp.state.search_index import Piece, SearchIndex
from deeptutor_mcp.text.folding import Folded, fold, literal_matches
from tests.support.deeptutor import ENTRIES, unique
from tests.support.service import everything_in
from tests.support.study import cards

TYPED = {
    "Schrodinger": "Schrödinger equation",
    "привет": "ПРИВЕТ",
    "nghi\u1ec7m": "nghie\u0323\u0302m",
    "duong": "Đường thẳng",
    "椭圆方程": "椭圆焦点的求法",
    "你还记得光合作用在哪里发生吗": "光合作用在叶绿体中进行",
    "老师今天上课提到的那个拉格朗日到底应该怎么用": "拉格朗日乘数法",
    "삼투압은": "삼투압 공식",
    "كتاب": "الكِتَاب",
    "defined": "well deﬁned",
    "Bayes' rule": "Bayes’ rule",
    "STRASSE": "Straße",
    "=>": "x => x",
}


def found(client, query):
    reply = client.bare("search", query=query)
    assert reply["incomplete"] == []
    return reply["results"]


def kinds(client, query):
    return sorted(row["id"].partition(":")[0] for row in found(client, query))


@pytest.mark.slow
def test_what_is_typed_finds_what_is_stored(pupil):
    notebook = pupil.api.new_notebook()
    for text in TYPED.values():
        pupil.api.new_record(notebook, output=text)
        pupil.api.new_question(question="Which?", options={"A": text, "B": "no"})
        pupil.api.new_session(text)
    for query, text in TYPED.items():
        rows = [row for row in found(pupil, query) if text in row["text"]]
        assert sorted(row["id"].partition(":")[0] for row in rows) == ["conversation", "note", "question"], query
    assert found(pupil, "双曲线") == []


@pytest.mark.slow
def test_what_was_saved_is_found_and_what_was_deleted_leaves(pupil, state):
    assert found(pupil, "aardvark") == []
    pupil.write("log_cards", cards=cards(*(f"filler {n}" for n in range(45)), "aardvark"))
    talk = [{"role": "user", "content": "An aardvark?"}]
    session = pupil.write("finish_session", report="R", debrief="Knows aardvarks.", transcript=talk)["session_id"]
    assert kinds(pupil, "aardvark") == ["conversation", "note", "question"]
    pupil.write("edit_card", card="filler 1", front="Zürich", back="A city")
    assert kinds(pupil, "zurich") == ["question"]
    (row,) = pupil.api.get(ENTRIES, search="filler 20")["items"]
    pupil.api.post(f"{ENTRIES}/upsert", **row | {"question": "Reworded elsewhere"})
    assert kinds(pupil, "reworded") == ["question"]

    assert b"An aardvark?" in everything_in(state)
    pupil.write("forget_session", session_id=session)
    assert not any(text in everything_in(state) for text in (b"An aardvark?", b"Knows aardvarks"))
    pupil.api.send("DELETE", f"{ENTRIES}/{pupil.api.get(ENTRIES, search='aardvark')['items'][0]['id']}")
    assert (found(pupil, "aardvark"), b"aardvark" in everything_in(state / "index")) == ([], False)
    shutil.rmtree(state / "index")
    assert kinds(pupil, "zurich") == ["question"]
    (index,) = (state / "index").iterdir()
    index.write_bytes(b"damaged" * 999)
    assert pupil.bare("search", query="Zürich")["results"]
    assert kinds(pupil, "zurich") == ["question"]


@pytest.mark.slow
def test_an_old_transcript_is_found_and_a_search_says_while_it_builds(pupil, monkeypatch):
    def chat(number):
        message = {"role": "user", "content": "quokka" if number == 0 else "Hello"}
        return {
            "external_id": f"c{number}",
            "title": "T",
            "created_at": 1,
            "updated_at": 2 + number,
            "messages": [message],
        }

    for start in (0, 160):
        pupil.api.post("/api/imports/chat-history", source="chatgpt", sessions=[chat(start + n) for n in range(160)])
    with monkeypatch.context() as hurried:
        hurried.setattr("deeptutor_mcp.search.sources.indexed.BUILD_SECONDS", 0)
        gaps = {each["source"]: each["reason"] for each in pupil.bare("search", query="quokka")["incomplete"]}
    assert "being built" in gaps["conversation"]
    monkeypatch.setattr("deeptutor_mcp.search.sources.indexed.BUILD_SECONDS", 60)
    assert kinds(pupil, "quokka") == ["conversation"]


def test_a_study_key_finds_its_own_records_and_no_others(pupil):
    chat = pupil.another("chat", tools=["study"])
    talk = [{"role": "user", "content": "My wombat"}]
    mistake = {"question": "A wombat?", "learner_answer": "A bat", "correct_answer": "A marsupial"}
    chat.write(
        "finish_session",
        report="We met an animal.",
        debrief="Wombats.",
        transcript=talk,
        mistakes=[mistake],
        new_cards=cards("wombat"),
    )
    pupil.api.new_record(pupil.api.get("/api/notebooks")["notebooks"][0]["id"], output="A private wombat")
    pupil.api.new_session("A private wombat")
    pupil.api.new_reading("A private wombat")
    everything, reply = found(pupil, "wombat"), chat.bare("search", query="wombat")
    own = reply["results"]
    assert len(everything) == 7
    assert sorted(row["id"].partition(":")[0] for row in own) == ["conversation", "note", "question", "question"]
    assert [gap["source"] for gap in reply["incomplete"]] == ["reading"]
    assert [row for row in own if any(word in row["text"].lower() for word in ("reported", "not attempted"))] == []
    assert all("wombat" in chat.bare("fetch", id=row["id"])["text"].lower() for row in own)
    private = [row["id"] for row in everything if "private" in row["text"]]
    assert [chat.error("fetch", id=each)["code"] for each in private] == ["FORBIDDEN"] * 3


def test_an_abandoned_branch_was_not_said(mocked, upstream):
    def message(number, parent, text):
        return {"id": number, "parent_message_id": parent, "role": "user", "content": text}

    messages = [message(1, None, "a"), message(2, 1, "old"), message(3, 2, "older"), message(4, 1, "new")]
    for chosen, text in (({}, "user: a\n\nuser: new"), ({"1": 2}, "user: a\n\nuser: old\n\nuser: older")):
        session = {"title": "T", "messages": messages, "preferences": {"selected_branches": chosen}}
        upstream.get("/api/sessions/s").respond(json=session)
        assert mocked.bare("fetch", id="conversation:s")["text"] == text


def test_a_connected_base_says_that_it_cannot_be_read(pupil, tmp_path):
    (tmp_path / "vault").mkdir()
    name = unique("vault")
    pupil.api.post("/api/knowledge-bases/connect-obsidian", name=name, vault_path=str(tmp_path / "vault"))
    (gap,) = pupil.bare("search", query="anything")["incomplete"]
    assert f"{name} is a connected base (obsidian)" in gap["reason"]
    assert "connected base" in pupil.call("list_knowledge_files", kb_name=name)["notice"]


@pytest.mark.parametrize("before", ["", "ßİﬃ" * 3000, "e\u0301 한 " * 2000])
def test_offsets_are_those_of_the_file(before):
    text = f"{before} is deﬁned by Bayes’\nrule"
    offsets = [literal_matches(text, query, 5)[0]["offset"] for query in ("defined", "Bayes' rule")]
    assert offsets == [text.index("deﬁ"), text.index("Bayes")]


@given(st.text(), st.text())
def test_a_word_is_found_where_it_is(before, after):
    folded = Folded(f"{before} Needle {after}")
    assert folded.offset_of(len(fold(f"{before} "))) == len(before) + 1


def test_an_edit_writes_little_of_a_large_index_and_leaves_none_of_the_old_words(tmp_path):
    def page(number):
        return Piece("1", "Title", " ".join(f"w{number}x{word}" for word in range(2000)))

    index = SearchIndex(tmp_path / "index.sqlite3")
    index.save("note", [(str(number), "1", [page(number)]) for number in range(400)])
    index.save("note", [("secret", "1", [Piece("1", "Title", "zyzzogeton")])])
    before = index.path.read_bytes()
    index.save("note", [("secret", "2", [Piece("1", "Title", "harmless")]), ("7", "2", [page(1000)])])
    after = index.path.read_bytes()
    pages = range(0, len(after), 4096)
    changed = sum(before[start : start + 4096] != after[start : start + 4096] for start in pages)
    assert (changed < len(pages) / 8, b"zzogeton" in before, b"zzogeton" in after) == (True, True, False)
    assert [container for container, _ in index.find("note", ["w1000x5", "w399x7", "w399x8"], 5, lambda *_: True)] == [
        "399",
        "7",
    ]


def test_an_index_of_the_earlier_format_is_built_again(tmp_path):
    index = SearchIndex(tmp_path / "index.sqlite3")
    with closing(sqlite3.connect(index.path)) as db:
        db.executescript("""
            CREATE TABLE containers (kind, id, version);
            CREATE TABLE pieces (number INTEGER PRIMARY KEY, kind, container, text);
            CREATE INDEX pieces_by_container ON pieces (kind, container);
            CREATE VIRTUAL TABLE words USING fts5(tokens, tokenize = 'ascii');
            INSERT INTO containers VALUES ('note', 'old', '1');
            INSERT INTO words VALUES ('zyzzogeton');
            PRAGMA user_version = 1;
        """)
    assert index.versions("note") == {}
    assert b"zzogeton" not in index.path.read_bytes()
    index.save("note", [("new", "1", [Piece("1", "Title", "aardvark")])])
    assert [container for container, _ in index.find("note", ["aardvark"], 5, lambda *_: True)] == ["new"]
