"""Cuts a briefing down to its space."""

from typing import Any

from deeptutor_mcp.catalog.json_text import compact

# Leaves room for the wrapper within 8,000.
MAX_CHARS = 7900
# Below this, a cut text says too little, and whole items go instead.
SHORTEST_TEXT = 60

_NEVER_CUT = ("subject", "date", "deadline", "until", "status", "result", "tool", "since", "proposal", "action", "call")


def fitted(fixed: dict[str, Any], stored: dict[str, Any]) -> dict[str, Any]:
    """The briefing within MAX_CHARS. It cuts the longest texts, then the longest lists, and no more than it must."""
    limit, most = 1200, 20
    while len(compact(whole := {**fixed, **_clipped(stored, limit, most)})) > MAX_CHARS and limit > 1:
        if limit <= SHORTEST_TEXT and most > 2:
            most -= 1
        else:
            limit = limit * 4 // 5
    return whole


def _clipped(value: Any, limit: int, most: int) -> Any:
    if isinstance(value, dict):
        return {
            name: each if name.endswith("id") or name in _NEVER_CUT else _clipped(each, limit, most)
            for name, each in value.items()
        }
    if isinstance(value, list):
        return [_clipped(each, limit, most) for each in value[:most]]
    if not isinstance(value, str):
        return value
    return value if len(value) <= limit else f"{value[:limit]}…"
