"""A subject's entries and categories in DeepTutor's Question Bank."""

from collections.abc import Sequence
from typing import Any, Literal

from deeptutor_mcp.errors import Code, ToolError
from deeptutor_mcp.study.formats import ORIGIN_REF, material_id
from deeptutor_mcp.study.rules import Entry
from deeptutor_mcp.study.subject import Study
from deeptutor_mcp.upstream.api import Api, paged_through

MAX_ENTRIES = 20_000
MAX_LINKS = 500

_KEY = {"origin_type": "external_import", "origin_ref": ORIGIN_REF}


async def entries(study: Study, kind: Literal["cards", "mistakes"], **filters: object) -> list[Entry]:
    material = material_id(study.subject.id, kind)
    return list((await study.api.get("/api/question-notebook/entries", material_id=material, **filters))["items"])


async def all_entries(study: Study, kind: Literal["cards", "mistakes"], **filters: object) -> list[Entry]:
    """Newest first."""
    return await paged(study.api, MAX_ENTRIES, material_id=material_id(study.subject.id, kind), **filters)


async def paged(api: Api, most: int, **filters: object) -> list[Entry]:
    listing = await paged_through(
        lambda **page: api.get("/api/question-notebook/entries", **page, **filters), "items", most
    )
    return list(listing["items"])


async def entry_by_id(api: Api, entry_id: int | str) -> Entry | None:
    try:
        return dict(await api.get("/api/question-notebook/entries/{}", entry_id))
    except ToolError as error:
        if error.code is Code.NOT_FOUND:
            return None
        raise


async def entry_by_key(api: Api, question_id: str) -> Entry | None:
    """Without its categories and reviews."""
    found: Entry | None = await api.get(
        "/api/question-notebook/entries/lookup/by-question", **_KEY, question_id=question_id, missing_ok=True
    )
    return found


async def store(api: Api, entry: Entry) -> Entry:
    """An upsert replaces the whole entry, so `entry` must be whole."""
    body = {name: value for name, value in entry.items() if name != "user_answer_images"}
    return dict(await api.post("/api/question-notebook/entries/upsert", body=_KEY | {"source": "import"} | body))


async def list_categories(api: Api) -> list[dict[str, Any]]:
    return list(await api.get("/api/question-notebook/categories"))


def category_named(categories: list[dict[str, Any]], name: str) -> int | None:
    return next((int(each["id"]) for each in categories if each["name"].casefold() == name.casefold()), None)


async def create_category(api: Api, name: str) -> int:
    return int((await api.post("/api/question-notebook/categories", body={"name": name}))["id"])


async def file_under(api: Api, category_id: int, entry_ids: Sequence[int], *, link: bool = True) -> None:
    for start in range(0, len(entry_ids), MAX_LINKS):
        body = {"entry_ids": entry_ids[start : start + MAX_LINKS], "category_id": category_id, "link": link}
        await api.post("/api/question-notebook/entries/categories/bulk", body=body)
