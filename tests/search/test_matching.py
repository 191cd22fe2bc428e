import asyncio

import httpx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from deeptutor_mcp.auth.administration import Administration
from deeptutor_mcp.memory.document import parse_document
from deeptutor_mcp.text.query import Query
from deeptutor_mcp.upstream.accounts import Account
from tests.support.client import over_http
from tests.support.ledger import begin_an_empty_ledger

ID = "m_01ARZ3NDEKTSV4RRFFQ69G5FAV"
FACT = f"# Memory\n\n## Errors\n\n- Mixes up signs [^1], [^2] <!--{ID}-->\n\n---\n\n[^1]: chat:a\n[^2]: quiz:None:b c\n"


@pytest.mark.parametrize(
    ("query", "text", "matches"),
    [
        ("What are limits?", "The idea of a LIMIT", True),
        ("art", "Start here", False),
        ("C++", "I write c++ daily", True),
        ("C++", "I write C daily", False),
        ("什么是光合作用", "植物的光合作用", True),
        ("光合作用", "两国合作", False),
        ("ＤＮＡ", "关于DNA复制", True),
        ("привет", "Привет, мир", True),
        ("to be", "To be or not", True),
        ("one two three", "only one", False),
    ],
)
def test_matching(query, text, matches):
    assert bool(Query(query).match(text)) == matches


@given(st.text(min_size=1, max_size=40).filter(str.strip))
def test_a_text_that_holds_the_query_is_found_there(query):
    assert Query(query).match(f"\x00 {query} \x00").offset <= 2 + len(query)


def test_a_slow_source_is_named_and_the_others_answer(mocked, upstream, monkeypatch):
    async def hang(_):
        await asyncio.Event().wait()

    monkeypatch.setattr("deeptutor_mcp.catalog.runner.WRAP_UP_SECONDS", 1)
    upstream.get("/api/notebooks").side_effect = hang
    upstream.get("/api/books").respond(json={"books": [{"id": name} for name in "abc"]})
    upstream.get("/api/books/c/export").respond(500)
    upstream.get(path__regex="/export$").respond(text="# Comets\n")
    upstream.route().respond(500)
    found = mocked.bare("search", query="comet")
    assert sorted(row["id"] for row in found["results"]) == ["book:a", "book:b"]
    reasons = {gap["source"]: gap["reason"] for gap in found["incomplete"]}
    assert "ran out of time" in reasons["note"]
    assert "could not be read" in reasons["book"]
    assert len(reasons) == 7


def test_a_search_with_deeptutor_hung_says_so_without_waiting_for_its_deadline(mocked, upstream, monkeypatch):
    async def hang(_):
        await asyncio.Event().wait()

    monkeypatch.setattr("deeptutor_mcp.upstream.presence.QUIET_IN_A_CALL_SECONDS", 0.05)
    upstream.get("/health/ready").side_effect = httpx.ReadError("No answer")
    upstream.route().side_effect = hang
    error = mocked.error("search", query="comet")
    assert error["code"] == "DEEPTUTOR_TIMEOUT"
    assert "restart DeepTutor" in error["message"]


@pytest.mark.parametrize("tool", ["explain_topic", "create_study_plan", "generate_revision_checklist"])
def test_a_planning_tool_with_deeptutor_hung_says_so_as_a_search_does(state, in_memory, upstream, monkeypatch, tool):
    async def hang(_):
        await asyncio.Event().wait()

    begin_an_empty_ledger(state)
    monkeypatch.setattr("deeptutor_mcp.upstream.presence.QUIET_IN_A_CALL_SECONDS", 0.05)
    upstream.get("/health/ready").side_effect = httpx.ReadError("No answer")
    upstream.route().side_effect = hang
    with in_memory() as client:
        assert "restart DeepTutor" in client.error(tool, topic="comets")["message"]


def test_a_hung_check_of_a_learners_account_ends_as_early(serve, make_settings, state, upstream, monkeypatch):
    async def hang(_):
        await asyncio.Event().wait()

    Account(username="ana", password="secret").write(state / "accounts/ana.json")
    key = Administration(make_settings()).add("ana", account="ana", username="ana")
    monkeypatch.setattr("deeptutor_mcp.upstream.presence.QUIET_IN_A_CALL_SECONDS", 0.05)
    upstream.get("/health/ready").side_effect = httpx.ReadError("No answer")
    upstream.route().side_effect = hang
    with over_http(f"{serve().base_url}/mcp", key) as client:
        assert "restart DeepTutor" in client.error("search", query="comet")["message"]


def test_a_search_with_deeptutor_down_is_an_error_and_not_an_empty_result(in_memory):
    with in_memory() as client:
        assert client.error("search", query="comet")["code"] == "DEEPTUTOR_UNREACHABLE"


def test_a_base_on_another_engine_is_named(mocked, upstream):
    upstream.get("/api/knowledge-bases/b/files").respond(json={"files": []})
    upstream.get("/api/knowledge-bases/b").respond(json={"statistics": {"rag_provider": "lightrag"}})
    assert "engine lightrag" in mocked.error("search_vector_knowledge", kb_name="b", query="q")["message"]


def test_both_layouts_of_a_memory_document():
    older = f"## Errors\n- Mixes up signs[^{ID}]\n\n[^{ID}]: chat:a, quiz:None:b c\n"
    assert parse_document(FACT) == parse_document(older)
    (fact,) = parse_document(FACT).facts
    assert (fact.id, fact.text, fact.refs) == (ID, "Mixes up signs", ["chat:a", "quiz:None:b c"])
    assert parse_document(FACT + "[^3]: chat:left over").loose_lines == []


@pytest.mark.parametrize(
    "typed", ["Some prose.", "- A bullet", "## My heading", "# Second title", "[^x]: my own words"]
)
def test_what_consolidation_would_erase_is_noticed(typed):
    assert parse_document(f"{FACT}\n{typed}\n").loose_lines == [typed]
