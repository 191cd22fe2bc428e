"""The Question Bank's categories."""

from collections.abc import Sequence
from dataclasses import dataclass

from deeptutor_mcp.upstream.api import Api

MAX_LINKS = 500


@dataclass(frozen=True)
class Category:
    id: int
    name: str
    created_at: float
    entry_count: int = 0


async def list_categories(api: Api) -> list[Category]:
    rows = await api.get("/api/question-notebook/categories")
    return [Category(row["id"], row["name"], row["created_at"], row["entry_count"]) for row in rows]


def category_named(categories: list[Category], name: str) -> int | None:
    return next((each.id for each in categories if each.name.casefold() == name.casefold()), None)


async def create_category(api: Api, name: str) -> int:
    return int((await api.post("/api/question-notebook/categories", body={"name": name}))["id"])


async def file_under(api: Api, category_id: int, entry_ids: Sequence[int], *, link: bool = True) -> int:
    """Link entries to a category, or unlink them. Returns how many links changed: none for a deleted category."""
    changed = 0
    for start in range(0, len(entry_ids), MAX_LINKS):
        body = {"entry_ids": entry_ids[start : start + MAX_LINKS], "category_id": category_id, "link": link}
        changed += (await api.post("/api/question-notebook/entries/categories/bulk", body=body))["changed"]
    return changed


async def rename_category(api: Api, category_id: int, name: str) -> None:
    await api.patch("/api/question-notebook/categories/{}", category_id, body={"name": name})


async def delete_category(api: Api, category_id: int) -> None:
    """Its entries stay."""
    await api.delete("/api/question-notebook/categories/{}", category_id)
