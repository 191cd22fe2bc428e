"""What an updating tool was asked to change."""

from collections.abc import Sequence
from typing import Annotated, Any, TypeVar

from pydantic import Field

from deeptutor_mcp.errors import invalid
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
    if changes := changes_from(clear, **fields):
        return changes
    raise invalid(
        None, f"There is nothing to change. Give one of {', '.join(fields)}, or name a field in clear to empty it."
    )
