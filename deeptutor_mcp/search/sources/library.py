"""Searches and reads the learner's readings, books and mastery paths.

A caller with only the study tools may read the readings and books that are attached to a course.
"""

from functools import partial
from typing import Any

from deeptutor_mcp.catalog.call import Call
from deeptutor_mcp.courses.documents import study_material_ids
from deeptutor_mcp.search.sources.indexed import Container, search_containers
from deeptutor_mcp.search.sources.source import Audience, Search, SearchItem, labelled, link, not_ours
from deeptutor_mcp.upstream.api import if_found, if_offered

UNITS_TOGETHER = 10

NOT_ATTACHED = "{} that are not attached to a course were not searched, because this connection may not read them."


async def search_readings(search: Search) -> None:
    call = search.call

    async def read(material: dict[str, Any], first: int) -> list[SearchItem]:
        """Read up to UNITS_TOGETHER pages or sections, which are indexed as one container."""
        end = min(first + UNITS_TOGETHER, material["unit_count"] + 1)
        return [await _unit_item(call, material, locator) for locator in range(first, end)]

    # Short documents first, so that one long book does not keep the others waiting.
    materials = sorted(await call.api.get("/api/reading/materials"), key=lambda each: each["unit_count"])
    # The ids of the readings that the caller may see, or None for all.
    shown = None if search.audience is Audience.WHOLE or not materials else await readings_for_study(call)
    if shown is not None and any(each["material_id"] not in shown for each in materials):
        search.add_gap(NOT_ATTACHED.format("Other readings"))
    containers = [
        Container(
            id=f"{each['material_id']}:{first}",
            stamp=[each.get(name) for name in ("revision", "char_count", "unit_count", "title")],
            read=partial(read, each, first),
            is_shown=shown is None or each["material_id"] in shown,
        )
        for each in materials
        for first in range(1, each["unit_count"] + 1, UNITS_TOGETHER)
    ]
    await search_containers(search, containers)


async def fetch_reading(call: Call, audience: Audience, material_id: str, locator: str) -> SearchItem:
    if audience is not Audience.WHOLE and material_id not in await readings_for_study(call):
        raise not_ours("reading")
    return await _unit_item(call, await call.api.get("/api/reading/materials/{}", material_id), locator)


async def _unit_item(call: Call, material: dict[str, Any], locator: int | str) -> SearchItem:
    material_id = material["material_id"]
    unit = await call.api.get("/api/reading/materials/{}/units/{}", material_id, locator)
    metadata = {"material_id": material_id, "locator": unit["locator"]}
    if material.get("render_mode") == "pdf":
        metadata |= {"page": unit["locator"], "is_pdf": True}
    return SearchItem(
        (material_id, str(locator)),
        f"{material['title'] or material['filename']}, {unit['unit']} {locator}",
        unit["text"],
        # The web app has an address for the library, but none for one document.
        link("/learning/reading/materials#{}-{}", material_id, locator),
        metadata,
    )


async def search_books(search: Search) -> None:
    call = search.call

    async def read(book_id: str) -> list[SearchItem]:
        return [await _book_item(call, book_id)]

    books = (await call.api.get("/api/books"))["books"]
    stamps = {each["id"]: [each.get(name) for name in ("updated_at", "revision", "title")] for each in books}
    shown = stamps.keys() if search.audience is Audience.WHOLE or not books else await attached(call, "book")
    if stamps.keys() - shown:
        search.add_gap(NOT_ATTACHED.format("Books"))
    containers = [Container(each, stamp, partial(read, each), each in shown) for each, stamp in stamps.items()]
    await search_containers(search, containers)


async def fetch_book(call: Call, audience: Audience, book_id: str) -> SearchItem:
    if audience is not Audience.WHOLE and book_id not in await attached(call, "book"):
        raise not_ours("book")
    return await _book_item(call, book_id)


async def _book_item(call: Call, book_id: str) -> SearchItem:
    # Opening the book itself would resume its generation, which calls the model.
    text = await call.api.get_text("/api/books/{}/export", book_id)
    title = text.partition("\n")[0].removeprefix("# ")
    return SearchItem((book_id,), title, text, link("/learning/books/{}", book_id), {"book_id": book_id})


async def search_paths(search: Search) -> None:
    for path in (await search.call.api.get("/api/mastery-paths/topics"))["topics"]:
        await search.consider(_path_item(path))


async def fetch_path(call: Call, _: Audience, path_id: str) -> SearchItem:
    return _path_item(await call.api.get("/api/mastery-paths/topics/{}", path_id))


def _path_item(path: dict[str, Any]) -> SearchItem:
    lines = [labelled(goal=path["metadata"]["goal"])]
    for module in path["map"]["modules"]:
        lines += ["", f"## {module['name']}", module["objective"]]
        for point in module["knowledge_points"]:
            declared = ", by the learner's own word" if point["mastery_source"] == "learner" else ""
            lines.append(f"- {point['name']} ({point['status']}{declared})")
    path_id = path["path_id"]
    return SearchItem(
        (path_id,), path["name"], "\n".join(lines), link("/learning/mastery/{}", path_id), {"path_id": path_id}
    )


async def attached(call: Call, kind: str) -> set[str]:
    """The ids of the resources of that kind which any course has attached. A subject can follow any course."""
    courses = (await if_offered(call.api.get("/api/courses")) or {}).get("courses", ())
    return {each["ref_id"] for course in courses for each in course["resources"] if each["kind"] == kind}


async def readings_for_study(call: Call) -> set[str]:
    """The ids of the readings that were added from a chat, or are in a course's collections."""
    ids = await study_material_ids(call.api)
    for collection_id in await attached(call, "reading_workspace"):
        found = await if_found(call.api.get("/api/reading/workspaces/{}", collection_id))
        if found:
            ids |= {tab["material"]["material_id"] for tab in found["workspace"]["tabs"]}
    return ids
