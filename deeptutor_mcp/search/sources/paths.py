from typing import Any

from deeptutor_mcp.catalog.call import Call
from deeptutor_mcp.search.sources.source import Item, SourceResults, labelled, link


class Paths:
    kind = "path"
    tool = "get_mastery_path"

    async def search(self, call: Call, results: SourceResults) -> None:
        for path in (await call.api.get("/api/mastery-paths/topics"))["topics"]:
            await results.consider(_item(path))

    async def fetch(self, call: Call, path_id: str) -> Item:
        return _item(await call.api.get("/api/mastery-paths/topics/{}", path_id))


def _item(path: dict[str, Any]) -> Item:
    lines = [labelled(goal=path["metadata"]["goal"])]
    for module in path["map"]["modules"]:
        lines += ["", f"## {module['name']}", module["objective"]]
        for point in module["knowledge_points"]:
            declared = ", by the learner's own word" if point["mastery_source"] == "learner" else ""
            lines.append(f"- {point['name']} ({point['status']}{declared})")
    path_id = path["path_id"]
    return Item((path_id,), path["name"], "\n".join(lines), link("/learning/mastery/{}", path_id), {"path_id": path_id})
