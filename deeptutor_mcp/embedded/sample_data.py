"""Fills the demo's DeepTutor with the invented learner in `samples/`. No step needs a model."""

import json
import tomllib
from importlib.resources import files
from pathlib import Path
from typing import Any

from deeptutor_mcp.embedded.sample_history import add_history
from deeptutor_mcp.errors import SetupError, ToolError
from deeptutor_mcp.files import write_private
from deeptutor_mcp.settings import Settings
from deeptutor_mcp.upstream.accounts import Accounts
from deeptutor_mcp.upstream.api import Api

_SAMPLES = files(__package__) / "samples"
_READING = "Rates of change.md"


async def ensure_sample_data(settings: Settings, home: Path) -> None:
    """Add the sample data once. Each step skips what exists, so an interrupted run can be repeated."""
    finished = home / "sample-data-added"
    if finished.exists():
        return
    sample = _read("calculus.toml")
    accounts = Accounts(settings.model_copy(update={"timeout": 120}))
    api = Api(accounts.owner)
    try:
        path = await _add_path(api, sample["path"])
        claim = {"mastered": True, "note": "Invented for the demo."}
        for point in path["map"]["modules"][0]["knowledge_points"][::2]:
            route_ids = (path["path_id"], point["id"])
            await api.post("/api/mastery-paths/topics/{}/objectives/{}/override", *route_ids, body=claim)
        await _add_questions(api, sample["questions"], path)
        await api.upload("/api/reading/materials", filename=_READING, content=(_SAMPLES / "reading.md").read_bytes())
        resources = {
            "mastery_path": path["path_id"],
            "notebook": await _add_notebook(api, sample["notebook"]),
            "book": await _add_book(api, sample["book"], home),
        }
        links = {"course_id": await _add_course(api, sample["course"], resources), "path_id": path["path_id"]}
        await add_history(settings, _read("history.toml"), links, home)
    except ToolError as error:
        raise SetupError(f"The sample data could not be added; run this again. {error.message}") from error
    finally:
        await accounts.close()
    finished.touch()


def _read(name: str) -> dict[str, Any]:
    return tomllib.loads((_SAMPLES / name).read_text(encoding="utf-8"))


def _find_row(rows: list[dict[str, Any]], name: str, key: str = "name") -> Any:
    return next((row for row in rows if row[key] == name), None)


async def _add_path(api: Api, path: dict[str, Any]) -> Any:
    existing = _find_row((await api.get("/api/mastery-paths/topics"))["topics"], path["name"])
    return existing or await api.post("/api/mastery-paths/topics", body=path)


async def _add_questions(api: Api, questions: list[dict[str, Any]], path: dict[str, Any]) -> None:
    points = [point for module in path["map"]["modules"] for point in module["knowledge_points"]]
    for question in questions:
        origin = {"origin_type": "external_import", "origin_ref": "sample-data", "source": "import"}
        link = {"mastery_path_id": path["path_id"], "knowledge_point_id": _find_row(points, question["point"])["id"]}
        grade = {"is_correct": question["result"] == "correct"}
        await api.post("/api/question-notebook/entries/upsert", body=question | origin | link | grade)


async def _add_notebook(api: Api, notebook: dict[str, Any]) -> Any:
    stored = _find_row((await api.get("/api/notebooks"))["notebooks"], notebook["name"])
    stored = stored or (await api.post("/api/notebooks", body=notebook))["notebook"]
    for record in notebook["records"][stored.get("record_count", 0) :]:
        await api.post("/api/notebooks/actions/add-record", body=record | {"notebook_ids": [stored["id"]]})
    return stored["id"]


async def _add_book(api: Api, book: dict[str, Any], home: Path) -> Any:
    # DeepTutor's route for a new book needs a model, so the book's manifest is written directly.
    manifest = home / "data" / "user" / "workspace" / "book" / f"book_{book['id']}" / "manifest.json"
    if not manifest.exists():
        write_private(manifest, json.dumps({"id": book["id"], "title": book["title"]}))
    pages = (await api.get("/api/books/{}", book["id"]))["pages"]
    if not pages:
        spine = {"book_id": book["id"], "chapters": book["chapters"]}
        body = {"book_id": book["id"], "auto_compile": False, "spine": spine}
        pages = (await api.post("/api/books/confirm-spine", body=body))["pages"]
    for chapter in book["chapters"]:
        page = _find_row(pages, chapter["id"], key="chapter_id")
        if not page["blocks"]:
            block = {"page_id": page["id"], "block_type": "user_note", "params": {"body": chapter["text"]}}
            await api.post("/api/books/insert-block", body={"book_id": book["id"]} | block)
    return book["id"]


async def _add_course(api: Api, course: dict[str, Any], resources: dict[str, str]) -> Any:
    stored = _find_row((await api.get("/api/courses"))["courses"], course["name"])
    course_id = (stored or (await api.post("/api/courses", body=course))["course"])["id"]
    await api.put("/api/courses/{}/syllabus", course_id, body={"units": course["units"]})
    for kind, ref_id in resources.items():
        body = {"kind": kind, "ref_id": ref_id, "label": f"Sample {kind.replace('_', ' ')}"}
        await api.post("/api/courses/{}/resources", course_id, body=body)
    return course_id
