"""Turns the typed values that the rules return into the JSON of a reply."""

from functools import cache
from typing import Any

from pydantic import TypeAdapter

Row = dict[str, Any]

_adapter_for = cache(TypeAdapter[Any])


def unless_empty(**fields: object) -> Row:
    """The fields, without those that are None, False, 0 or empty."""
    return {name: value for name, value in fields.items() if value}


def as_json(value: object) -> Row:
    """A dataclass as a JSON object. A field that still has its default is left out, at any depth."""
    row: Row = _adapter_for(type(value)).dump_python(value, mode="json", exclude_defaults=True)  # type: ignore[arg-type]
    return row
