from typing import Any

from deeptutor_mcp.catalog.call import Call
from deeptutor_mcp.search.sources.source import Item, SourceResults, link


class Readings:
    kind = "reading"
    tool = "get_reading_unit"

    async def search(self, call: Call, results: SourceResults) -> None:
        async def read(place: tuple[dict[str, Any], int]) -> None:
            await results.consider(await _unit(call, *place))

        # Short documents first, so that one long book does not use up the allowance.
        materials = sorted(await call.api.get("/api/reading/materials"), key=lambda each: each["unit_count"])
        await results.read_each([(each, n) for each in materials for n in range(1, each["unit_count"] + 1)], read)

    async def fetch(self, call: Call, material_id: str, locator: str) -> Item:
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
        {"material_id": material_id, "locator": unit["locator"]},
    )
