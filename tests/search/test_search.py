import json
import re

import pytest

from tests.support.client import over_http
from tests.support.deeptutor import PATHS, unique

KINDS = {"knowledge", "note", "question", "reading", "book", "path", "conversation"}
TEXT = "The Zeigarnik effect: 未完成的任务更容易被记住。"


@pytest.fixture(scope="module")
def scattered(api):
    """The same sentence in every kind of item."""
    api.new_indexed_base({"mind: 100% a@b.md": TEXT.encode()})
    api.new_record(api.new_notebook(), output=TEXT)
    api.new_question(question="Which effect?", explanation=TEXT)
    api.new_reading(TEXT)
    api.new_session("Hello", TEXT)
    api.post(f"{PATHS}/topics", name="Mind", goal=TEXT)
    page_id = api.get("/api/books/sample_calculus/spine")["spine"]["chapters"][1]["page_ids"][0]
    api.post(
        "/api/books/insert-block",
        book_id="sample_calculus",
        page_id=page_id,
        block_type="user_note",
        params={"body": TEXT},
    )


def kinds_in(found, containing="Zeigarnik"):
    return {row["id"].partition(":")[0] for row in found["results"] if containing in row["text"]}


@pytest.mark.parametrize("query", ["what is the ZEIGARNIK effect?", "为什么未完成的任务容易记住"])
@pytest.mark.slow
@pytest.mark.versioned
def test_one_query_finds_every_kind_and_every_id_can_be_fetched(mcp, scattered, query):
    found = mcp.bare("search", query=query)
    assert kinds_in({"results": found["results"][:7]}) == KINDS
    for row in found["results"]:
        fetched = mcp.bare("fetch", id=row["id"])
        assert (fetched["id"], fetched["url"]) == (row["id"], row["url"])
        assert (TEXT in fetched["text"]) == ("Zeigarnik" in row["text"])


def test_without_a_worker_it_matches_literally_and_links_to_real_pages(in_memory, owner, scattered, deeptutor):
    with in_memory(**owner, DEEPTUTOR_WEB_URL="https://web.example.org/") as client:
        found = client.bare("search", query="zeigarnik")
        assert client.bare("search", query="xylophonist")["results"] == []
    assert (kinds_in(found), len(found["results"])) == (KINDS, 7)
    (manifest,) = deeptutor.python.parents[1].glob(
        "lib/*/site-packages/deeptutor_web/.next/app-path-routes-manifest.json"
    )
    pages = "|".join(re.sub(r"\[\w+]", "[^/?#]+", page) for page in json.loads(manifest.read_text()).values())
    assert [
        row["url"]
        for row in found["results"]
        if not re.fullmatch(f"https://web.example.org({pages})([?#].*)?", row["url"])
    ] == []


def test_search_and_fetch_obey_the_callers_toolsets(mcp, serve, owner, manage, scattered):
    path_id = next(
        row["id"] for row in mcp.bare("search", query="zeigarnik")["results"] if row["id"].startswith("path")
    )
    with over_http(f"{serve(**owner).base_url}/mcp", manage("add", "a", "--tools", "search,notebooks,books")) as client:
        assert kinds_in(client.bare("search", query="zeigarnik")) == {"note", "book"}
        assert client.error("fetch", id=path_id)["code"] == "FORBIDDEN"


def test_a_barred_source_is_named_and_the_rest_still_answer(serve, owner, enrol):
    key = enrol("pupil", "learner")
    enrol.api.new_question(question=TEXT)
    with over_http(f"{serve(**owner).base_url}/mcp", key) as client:
        found = client.bare("search", query="zeigarnik")
    assert (kinds_in(found), len(found["results"])) == ({"question"}, 1)
    assert {"note", "book", "conversation"} <= {gap["source"] for gap in found["incomplete"]}


def test_a_long_item_is_fetched_at_the_match_and_whole_in_parts(mcp, api):
    word = unique("needle").replace("-", "")
    output = '"\n' * 30_000 + word + " tail" * 9000
    api.new_record(api.new_notebook(), output=output, summary="S", user_query="")
    at_match = mcp.bare("fetch", id=mcp.bare("search", query=word)["results"][0]["id"])
    assert word in at_match["text"]
    text, next_id = "", at_match["metadata"]["first_id"]
    while next_id:
        part = mcp.bare("fetch", id=next_id)
        text, next_id = text + part["text"], part["metadata"].get("next_id")
    assert text == f"Summary: S\n\n{output}"


@pytest.mark.parametrize(
    "made_up", ["12", "note:only-one", "planet:3", "note:..:..", "note:a:b", "book:%2E%2E", "question:x"]
)
def test_a_made_up_id_is_refused(mcp, made_up):
    assert mcp.error("fetch", id=made_up)["code"] in ("INVALID_ARGUMENT", "NOT_FOUND")
