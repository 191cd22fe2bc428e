"""Works out what an updating tool was asked to change, and matches the items of a new list to the stored ones."""

from collections.abc import Sequence
from typing import Annotated, Any, TypeVar

from pydantic import Field

from deeptutor_mcp.errors import invalid, shown
from deeptutor_mcp.text.spacing import one_line
from deeptutor_mcp.upstream.api import given

_FieldName = TypeVar("_FieldName")
Clear = Annotated[list[_FieldName] | None, Field(max_length=10)]


def changes_from(clear: Sequence[str] | None, **fields: Any) -> dict[str, Any]:
    """The fields that were given, plus those named in `clear` as empty text."""
    changes = given(**fields)
    for name in clear or ():
        if fields[name] is not None:
            raise invalid("clear", f"{name} is both set and cleared. Send only one of the two.")
        changes[name] = ""
    return changes


def required_changes(clear: Sequence[str] | None, **fields: Any) -> dict[str, Any]:
    """The same as `changes_from`, but it raises if there is nothing to change."""
    changes = changes_from(clear, **fields)
    if not changes:
        advice = f"Give one of {', '.join(fields)}, or name a field in clear to empty it."
        raise invalid(None, f"There is nothing to change. {advice}")
    return changes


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
    matches = [unclaimed.pop(item_id, None) for item_id, _ in sent]
    by_name: dict[str, list[Stored]] = {}
    for item in unclaimed.values():
        by_name.setdefault(_name_key(item[name_key]), []).append(item)
    for place, (_, name) in enumerate(sent):
        namesakes = by_name.get(_name_key(name))
        if not matches[place] and namesakes:
            matches[place] = namesakes.pop(0)
    return matches


def _name_key(name: str) -> str:
    return one_line(name).casefold()
