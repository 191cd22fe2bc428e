"""Tells the client what an edit replaced, so that the edit can be undone."""

from collections.abc import Mapping
from typing import Any

from deeptutor_mcp.study.context import StudyContext
from deeptutor_mcp.study.ids import digest
from deeptutor_mcp.study.ledger.edits import Edit, recent_edit, save_edit


def edit_key(context: StudyContext, *arguments: object) -> str:
    """The digest by which an edit is recognised when the same client sends it again in the same subject."""
    return digest(context.client, context.subject.id, *arguments)


def replaced_values(before: Mapping[str, Any], after: Mapping[str, Any]) -> dict[str, Any]:
    """The earlier value of each field that had one and has changed."""
    return {name: value for name, value in before.items() if value not in (None, "", [], {}, after.get(name))}


def report_replaced(context: StudyContext, key: str, replaced: dict[str, Any], item_id: str = "") -> dict[str, Any]:
    """Store what an edit replaced, and return that as the reply's `replaced` field.

    An edit that is sent again finds nothing left to replace, so it is told what its first attempt replaced.
    """
    if replaced:
        save_edit(context.ledger, Edit(key, replaced, item_id, context.now))
        return {"replaced": replaced}
    earlier = recent_edit(context.ledger, key, context.now)
    if earlier and earlier.item_id == item_id:
        return {"replaced": earlier.replaced}
    return {}
