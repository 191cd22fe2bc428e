"""Every read tool, through a real client, against what DeepTutor itself answers."""

import json
import sys

import pytest
from mcp import StdioServerParameters

from deeptutor_mcp.doctor.deeptutor import routes_offered
from deeptutor_mcp.publish.stamp import is_stamp
from deeptutor_mcp.tools import TOOLS
from deeptutor_mcp.upstream.api import RESERVED_IDS
from tests.support.client import connected, over_http
from tests.support.deeptutor import ENTRIES, PATHS, PRACTICE, points_of
from tests.support.pages import reassemble
from tests.support.routes import routes_in_use
from tests.support.service import environment

# tool: (its arguments, the route whose payload it returns unchanged)
PASSED_THROUGH = {
    "list_deeptutor_capabilities": ("", "/api/capabilities/registered"),
    "list_courses": ("", "/api/courses"),
    "get_course_state": ("course_id", "/api/courses/{course_id}/state"),
    "list_course_resource_candidates": ("", "/api/courses/resource-candidates"),
    "get_mastery_path": ("path_id", PATHS + "/topics/{path_id}"),
    "get_mastery_review_settings": ("path_id", PATHS + "/topics/{path_id}/review-settings"),
    "get_mastery_objective": (
        "path_id knowledge_point_id",
        PATHS + "/progress/{path_id}/objectives/{knowledge_point_id}",
    ),
    "list_mastery_events": ("path_id", PATHS + "/progress/{path_id}/events"),
    "list_question_entries": ("", ENTRIES + "?limit=20"),
    "get_question_entry": ("entry_id", ENTRIES + "/{entry_id}"),
    "list_question_categories": ("", "/api/question-notebook/categories"),
    "get_practice_question": ("entry_id", PRACTICE + "/questions/{entry_id}"),
    "list_books": ("", "/api/books"),
    "get_book_spine": ("book_id", "/api/books/{book_id}/spine"),
    "get_book_page": ("book_id page_id", "/api/books/{book_id}/pages/{page_id}"),
    "list_book_learning_captures": ("book_id", "/api/books/{book_id}/learning-captures"),
    "list_reading_materials": ("", "/api/reading/materials"),
    "get_reading_material": ("material_id", "/api/reading/materials/{material_id}"),
    "list_reading_annotations": ("material_id", "/api/reading/materials/{material_id}/annotations"),
    "list_reading_bookmarks": ("material_id", "/api/reading/materials/{material_id}/bookmarks"),
    "list_notebooks": ("", "/api/notebooks"),
    "get_notebook": ("notebook_id", "/api/notebooks/{notebook_id}"),
    "get_deeptutor_session": ("session_id", "/api/sessions/{session_id}"),
    "get_deeptutor_memory_doc": ("layer key", "/api/memory/doc/{layer}/{key}"),
}


@pytest.fixture(scope="module")
def ids(api):
    path = next(topic for topic in api.get(f"{PATHS}/topics")["topics"] if "(sample)" in topic["name"])
    book_id = "sample_calculus"
    page_id = api.get(f"/api/books/{book_id}/spine")["spine"]["chapters"][-1]["page_ids"][0]
    material_id, notebook_id = api.new_reading(), api.new_notebook()
    api.new_record(notebook_id)
    api.post(f"/api/books/{book_id}/learning-captures", page_id=page_id, source_text="Power")
    api.post(f"/api/reading/materials/{material_id}/bookmarks", locator=1)
    api.send("PUT", f"/api/reading/materials/{material_id}/annotations", json={"locator": 1, "quote": "fox"})
    api.post("/api/question-notebook/categories", name="Read back")
    api.post("/api/memory/doc/L2/chat/apply", ops=[{"op": "add", "section": "S", "text": "Fact", "refs": ["chat:a"]}])
    shelf = api.post("/api/reading/workspaces", title="Shelf", material_ids=[material_id])["workspace"]
    api.post(f"/api/reading/workspaces/{shelf['workspace_id']}/sessions")
    return {
        "course_id": api.get("/api/courses")["courses"][0]["id"],
        "path_id": path["path_id"],
        "knowledge_point_id": points_of(path)[0]["id"],
        "entry_id": str(api.new_question()["id"]),
        "book_id": book_id,
        "page_id": page_id,
        "material_id": material_id,
        "notebook_id": notebook_id,
        "session_id": api.new_session("Hello"),
        "layer": "L2",
        "key": "chat",
    }


@pytest.fixture(scope="module", params=["http 2026-07-28", "http legacy", "stdio"])
def client(request, service, connection):
    if request.param == "stdio":
        env = environment(service.state, **connection)
        opened = connected(StdioServerParameters(command=sys.executable, args=["-m", "deeptutor_mcp"], env=env))
    else:
        opened = over_http(f"{service.url}/mcp", service.key, mode=request.param.split()[1])
    with opened as client:
        yield client


def test_every_transport_serves_the_same_definitions(client, mcp):
    assert client.tools() == mcp.tools()
    assert client.tool_names() == {tool.name for tool in TOOLS}


def test_every_transport_writes(client, api):
    created = client.write("create_notebook", name="Ünïcode 笔记")["notebook"]
    assert api.get(f"/api/notebooks/{created['id']}")["name"] == "Ünïcode 笔记"
    client.write("delete_notebook", notebook_id=created["id"])
    assert api.status_of(f"/api/notebooks/{created['id']}") == 404


@pytest.mark.parametrize("tool", PASSED_THROUGH)
def test_the_result_is_deeptutors_payload(client, api, ids, tool):
    names, route = PASSED_THROUGH[tool]
    expected = api.send("GET", route.format(**ids))
    if tool == "list_question_categories":
        expected = [row for row in expected if not is_stamp(row["name"])]
    assert expected
    assert reassemble(client.pages(tool, **{name: ids[name] for name in names.split()})) == expected


@pytest.mark.parametrize("tool", [tool for tool, (names, _) in PASSED_THROUGH.items() if "_id" in names])
def test_an_unknown_id_is_not_found_and_creates_nothing(mcp, api, ids, tool):
    before = api.get(f"{PATHS}/progress")
    arguments = {name: ids[name] for name in PASSED_THROUGH[tool][0].split()}
    first = next(iter(arguments))
    error = mcp.error(tool, **arguments | {first: "1234567890123456"})
    assert error["code"] == "NOT_FOUND"
    assert f"{first} from list_" in error["message"]
    assert api.get(f"{PATHS}/progress") == before


def test_status(mcp, api, deeptutor):
    workspace = api.new_workspace()
    status = mcp.call("deeptutor_status")
    assert status["health"] == {"status": "ready"}
    assert status["api_title"] == "DeepTutor API"
    assert status["path_count"] == len(api.get("/openapi.json")["paths"])
    assert status["base_url"] == deeptutor.url
    assert workspace in [row["workspace_id"] for row in status["workspaces"]]
    assert sum(row["is_default"] for row in status["workspaces"]) == 1
    assert str(deeptutor.home) not in json.dumps(status)


def test_overview(mcp, api):
    assert mcp.call("learning_overview", timezone="Europe/Berlin") == {
        "courses": api.get("/api/courses")["courses"],
        "mastery": api.get(f"{PATHS}/progress"),
        "practice": mcp.call("practice_summary", timezone="Europe/Berlin"),
    }


def test_conversations_are_listed_with_the_imported_ones(mcp, api, ids):
    both = api.get("/api/sessions", limit=200)["sessions"] + api.get("/api/imports/chat-history", limit=200)["sessions"]
    listed = reassemble(mcp.pages("list_deeptutor_sessions", limit=100))
    assert listed == {"sessions": sorted(both, key=lambda row: -row["updated_at"])}
    assert {"imported", "unified"} <= {row["id"].partition("_")[0] for row in listed["sessions"]}


def test_an_unknown_memory_document_lists_the_known_ones(mcp):
    error = mcp.error("get_deeptutor_memory_doc", layer="l3", key="chat")
    assert (error["code"], error["field"]) == ("NOT_FOUND", "key")
    assert "profile" in error["message"]


def test_every_route_in_the_source_exists(api):
    assert len(routes_in_use()) > 50
    assert routes_in_use() - routes_offered(api.get("/openapi.json")) == set()


def test_no_word_that_deeptutor_routes_can_pass_for_an_id(api):
    offered, clashes = api.get("/openapi.json")["paths"], set()
    for method, route in map(str.split, routes_in_use()):
        steps = route.split("/")
        for path, methods in offered.items():
            other = path.split("/")
            if method.lower() in methods and len(other) == len(steps):
                pairs = list(zip(steps, other, strict=True))
                if all(ours in (theirs, "{}") for ours, theirs in pairs):
                    clashes |= {(route, theirs) for ours, theirs in pairs if ours == "{}" and theirs[0] != "{"}
    assert ("/api/notebooks/{}", "health") in clashes
    assert {(route, word) for route, word in clashes if word not in RESERVED_IDS.get(route, ())} == set()
