from functools import partial
from typing import Any

from deeptutor_mcp.catalog.call import Call
from deeptutor_mcp.search.attachments import NOT_ATTACHED, readings_for_study
from deeptutor_mcp.search.sources.indexed import Container, search_containers
from deeptutor_mcp.search.sources.source import Item, SourceResults, link, not_ours

UNITS_TOGETHER = 10


class Readings:
    kind = "reading"
    tool = "get_reading_unit"

    async def search(self, call: Call, results: SourceResults) -> None:
        async def read(material: dict[str, Any], first: int) -> list[Item]:
            last = min(first + UNITS_TOGETHER, material["unit_count"] + 1)
            return [await _unit(call, material, locator) for locator in range(first, last)]

        # Short documents first, so that one long book does not keep the others waiting.
        materials = sorted(await call.api.get("/api/reading/materials"), key=lambda each: each["unit_count"])
        shown = None if call.may_use(self.tool) or not materials else await readings_for_study(call)
        if shown is not None and any(each["material_id"] not in shown for each in materials):
            results.note_gap(NOT_ATTACHED.format("Other readings"))
        containers = [
            Container(
                f"{each['material_id']}:{first}",
                [each.get(name) for name in ("revision", "char_count", "unit_count", "title")],
                partial(read, each, first),
                shown is None or each["material_id"] in shown,
            )
            for each in materials
            for first in range(1, each["unit_count"] + 1, UNITS_TOGETHER)
        ]
        await search_containers(call, results, containers)

    async def fetch(self, call: Call, material_id: str, locator: str) -> Item:
        if not (call.may_use(self.tool) or material_id in await readings_for_study(call)):
            raise not_ours(self.kind)
        return await _unit(call, await call.api.get("/api/reading/materials/{}", material_id), locator)


async def _unit(call: Call, material: dict[str, Any], locator: int | str) -> Item:
    material_id = material["material_id"]
    unit = await call.api.get("/api/reading/materials/{}/units/{}", material_id, locator)
    return Item(
        (material_id, str(locator)),
        f"{material['title'] or material['filename']}, {unit['unit']} {locator}",
        unit["text"],
        # The web app has an address for the library, but none for one document.
        link("/learning/reading/materials#{}-{}", material_id, locator),
        {"material_id": material_id, "locator": unit["locator"]}
        | ({"page": unit["locator"], "is_pdf": True} if material.get("render_mode") == "pdf" else {}),
    )
