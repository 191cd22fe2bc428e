"""Arguments generated from every tool's schema, against a real DeepTutor of their own.

FUZZ_SEED and FUZZ_CALLS in the environment give other and longer runs.
"""

import asyncio
import logging
import os
import random
import re
from contextlib import closing
from contextvars import ContextVar

import pytest
from httpx import AsyncHTTPTransport

from deeptutor_mcp.caller import owner_caller
from deeptutor_mcp.doctor.deeptutor import routes_by_tool
from deeptutor_mcp.embedded.instance import EmbeddedDeepTutor
from deeptutor_mcp.embedded.sample_data import ensure_sample_data
from deeptutor_mcp.publish.destination import BackgroundJob
from deeptutor_mcp.publish.publisher import Publisher, Publishers
from deeptutor_mcp.server import create_runner, create_server
from deeptutor_mcp.settings import Settings
from deeptutor_mcp.tools import TOOLS
from tests.support.client import connected, error_of
from tests.support.deeptutor import calm_down, owners_api, points_of, unique
from tests.support.generated import Generator, places_in
from tests.support.model import ScriptedModel
from tests.support.service import in_thread

pytestmark = pytest.mark.exhaustive

IS_BACKGROUND_WORK = ContextVar("is_background_work", default=False)
SEED, CALLS = os.environ.get("FUZZ_SEED", "8"), int(os.environ.get("FUZZ_CALLS", "10"))
NEVER = {
    "INTERNAL_ERROR",
    "WRITE_OUTCOME_UNKNOWN",
    "DEEPTUTOR_ERROR",
    "DEEPTUTOR_ROUTE_MISSING",
    "DEEPTUTOR_UNREACHABLE",
}


@pytest.fixture(scope="module")
def world(deeptutor_python, tmp_path_factory):
    folder, model = tmp_path_factory.mktemp("generated"), ScriptedModel()
    with in_thread(model.app) as model.url:
        model.configure(folder / "home")
        calm_down(folder / "home")
        with EmbeddedDeepTutor(deeptutor_python, folder / "home") as deeptutor, closing(owners_api(deeptutor)) as api:
            settings = deeptutor.connected(
                Settings(DEEPTUTOR_MCP_STATE_DIR=folder / "state", DEEPTUTOR_MCP_ALLOW_TURNS=True)
            )
            asyncio.run(ensure_sample_data(settings, deeptutor.home))
            api.new_indexed_base({"notes/fox.md": b"The quick brown fox."}, name="base")
            with connected(create_server(create_runner(settings), lambda _: owner_caller(settings))) as client:
                yield client, api


@pytest.fixture
def known(world):
    """New items for each tool, since it may delete them."""
    client, api = world
    path, notebook_id, material_id, subject = api.new_path(), api.new_notebook(), api.new_reading(), unique("Subject")
    course_id, reading = api.new_course(), f"/api/reading/materials/{material_id}"
    syllabus = client.write("replace_course_syllabus", course_id=course_id, units=[{"title": "Unit"}])
    cards = [{"front": front, "back": "back"} for front in ("one", "two")]
    finished = client.write("finish_session", subject=subject, report="R", debrief="D", new_cards=cards)
    conversation, point = api.new_session("The fox"), points_of(path)[0]["id"]
    check = client.write("start_check", subject=subject, questions=[{"point": point, "question": "Q", "answer": "A"}])
    values = {
        "annotation_id": api.send("PUT", f"{reading}/annotations", json={"locator": 1, "quote": "fox"})[
            "annotation_id"
        ],
        "bookmark_id": api.post(f"{reading}/bookmarks", locator=1)["bookmark_id"],
        "book_id": "sample_calculus",
        "page_id": api.get("/api/books/sample_calculus/spine")["spine"]["chapters"][-1]["page_ids"][0],
        "category_id": str(api.post("/api/question-notebook/categories", name=unique("Category"))["id"]),
        "record_id": (record_id := api.new_record(notebook_id)),
        "id": f"note:{notebook_id}:{record_id}",
        "unit_id": syllabus["course"]["syllabus"][0]["id"],
        "entry_id": str(api.new_question()["id"]),
        **dict.fromkeys(("knowledge_point_id", "point"), point),
        "check_id": check["check_id"],
        "question_id": check["questions"][0]["id"],
        "expected_revision": path["path_revision"],
        "workspace_id": "",
        "request_id": unique("a-request-id"),
        **dict.fromkeys(("path_id", "mastery_path_id"), path["path_id"]),
        **dict.fromkeys(("notebook_id", "ref_id"), notebook_id),
        **dict.fromkeys(("kb_name", "knowledge_base"), "base"),
        **dict.fromkeys(("date", "deadline", "until"), "2040-01-01"),
        **dict.fromkeys(("card", "move_on"), "one"),
        **dict.fromkeys(("query", "quote"), "fox"),
        **dict.fromkeys(("turn_id", "prerequisite_ids", "prerequisite_refs", "topic_source_ids"), ""),
        "practise_next": "two",
        "course_id": course_id,
        "material_id": material_id,
        "subject": subject,
        "topic": path["name"],
        "filename": "notes/fox.md",
        "timezone": "Asia/Tokyo",
        "capability": "chat",
        "key": "chat",
        "version": 0,
        "locator": 1,
        "days": 7,
    }
    return {name: [value] for name, value in values.items()} | {
        "session_id": [finished["session_id"], conversation],
        "followup_session_id": [conversation],
    }


@pytest.fixture(scope="module", autouse=True)
def _mark_background_work():
    """A delivery, a look at DeepTutor or indexing may run during any tool's call."""

    def marked(work):
        async def run(self):
            IS_BACKGROUND_WORK.set(True)
            return await work(self)

        return run

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Publisher, "_run", marked(Publisher._run))
        patch.setattr(BackgroundJob, "_run", marked(BackgroundJob._run))
        patch.setattr(Publishers, "_sweep_forever", marked(Publishers._sweep_forever))
        yield


@pytest.fixture
def checked_call(world, monkeypatch, caplog):
    """Calls a tool and returns its error, if any, having checked what must hold for any arguments."""
    requests, send = [], AsyncHTTPTransport.handle_async_request

    async def noting(transport, request):
        if not IS_BACKGROUND_WORK.get():
            requests.append(f"{request.method} {request.url.path}")
        return await send(transport, request)

    monkeypatch.setattr(AsyncHTTPTransport, "handle_async_request", noting)
    monkeypatch.setattr("deeptutor_mcp.memory.consolidation.POLL_SECONDS", 0.02)

    def call(tool, arguments):
        requests.clear()
        reply = world[0].reply(tool.name, **arguments)
        error = error_of(reply) if reply.is_error else None
        sent = str(arguments)[:1500]
        assert [record for record in caplog.records if record.levelno >= logging.ERROR] == [], sent
        assert "DeepTutor did not take" not in caplog.text, sent
        assert error is None or error["code"] not in NEVER, (error, sent)
        # Only a file's name, which ends its route, may span steps.
        allowed = [
            re.sub("(files|text)/{}$", r"\1/.+", each).replace("{}", "[^/]+") for each in routes_by_tool()[tool.name]
        ]
        strays = [each for each in requests if not re.fullmatch("|".join([*allowed, "POST /api/auth/login"]), each)]
        assert strays == [], arguments
        return error

    return call


@pytest.mark.parametrize("tool", TOOLS, ids=lambda tool: tool.name)
def test_any_arguments(tool, known, checked_call):
    generator, schema = Generator(random.Random(f"{SEED} {tool.name}"), known), tool.input_schema
    calls = CALLS if schema["properties"].keys() - {"cursor"} else 3
    # So that the rest is known to get past the first check.
    assert any(checked_call(tool, generator.value(schema)) is None for _ in range(60))
    for _ in range(calls):
        checked_call(tool, generator.value(schema, awkwardness=generator.chance.choice([0.1, 0.3])))
        checked_call(tool, generator.near_miss(schema))

    fullest = generator.fullest(schema)
    for holder, key, limits in list(places_in(fullest, schema)):
        if limit := limits.get("maxLength") or limits.get("maxItems"):
            usual = holder[key]
            # In characters of three bytes, since limits count characters.
            for size, is_over in ((limit, False), (limit + 1, True)):
                holder[key] = "字" * size if "maxLength" in limits else usual * size
                error = checked_call(tool, fullest)
                if is_over:
                    # In a forgiving list, the rest is saved and the item is named.
                    is_named = (
                        tool.forgiving_lists and error["code"] == "PARTIAL_SAVE" and "at most" in error["message"]
                    )
                    assert error["code"] == "INVALID_ARGUMENT" or is_named, (key, error)
                else:
                    assert not error or not re.search("at most|too long|exceed", error["message"]), (key, error)
            holder[key] = usual
