"""Pairs the items of a replacement list with the stored items that they stand for."""

from collections.abc import Sequence
from typing import Any

from deeptutor_mcp.errors import invalid, shown
from deeptutor_mcp.text.spacing import one_line

Stored = dict[str, Any]


def match_stored(
    sent: Sequence[tuple[str | None, str]], stored: Sequence[Stored], name_key: str, field: str
) -> list[Stored | None]:
    """For each (id, name) sent, the stored item with that id, or else the first unclaimed one with that name."""
    unclaimed = {item["id"]: item for item in stored}
    seen = set()
    for item_id, _ in sent:
        if item_id and item_id in seen:
            raise invalid(field, f"The id {shown(item_id)} appears twice in {field}. Send each item once.")
        seen.add(item_id)
    by_id = [unclaimed.pop(item_id, None) for item_id, _ in sent]
    by_name: dict[str, list[Stored]] = {}
    for item in unclaimed.values():
        by_name.setdefault(_name_key(item[name_key]), []).append(item)
    return [
        match or (namesakes.pop(0) if (namesakes := by_name.get(_name_key(name))) else None)
        for match, (_, name) in zip(by_id, sent, strict=True)
    ]


def _name_key(name: str) -> str:
    return one_line(name).casefold()
