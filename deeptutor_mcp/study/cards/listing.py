"""A page of a subject's cards and mistakes, in a line each."""

from dataclasses import dataclass
from typing import Any, Literal

from deeptutor_mcp.study.cards.spoken import SpokenIndex
from deeptutor_mcp.study.context import StudyContext
from deeptutor_mcp.study.ledger.items import DELETED_SECONDS_KEPT, items_by_id, tag_key, with_deleted
from deeptutor_mcp.study.model import Item
from deeptutor_mcp.text.folding import fold
from deeptutor_mcp.text.media_marks import in_words
from deeptutor_mcp.text.spacing import one_line

SIDE_CHARS = 80

Shown = Literal["new", "shaky", "learning", "secure", "due", "suspended", "deleted", "mistake"]
Order = Literal["most_missed", "due", "newest"]

_CONDITIONS = {"due": "due_at <= :now", "suspended": "is_suspended", "mistake": "kind = 'mistake'", None: "true"}
# A mistake was missed once before any review.
_MISSES = "lapses + (kind = 'mistake')"
_ORDERS = {
    "most_missed": f"{_MISSES} DESC, status = 'secure', used_at DESC, position DESC",
    "due": "due_at IS NULL, due_at, position",
    "newest": "position DESC",
}


@dataclass(frozen=True)
class Listing:
    query: str | None
    tag: str | None
    status: Shown | None
    sort: Order
    limit: int
    offset: int


def list_items(context: StudyContext, wanted: Listing) -> dict[str, Any]:
    ids = _matching_ids(context, wanted)
    page = ids[wanted.offset : wanted.offset + wanted.limit]
    items = with_deleted(context.ledger, page) if wanted.status == "deleted" else items_by_id(context.ledger, page)
    reply: dict[str, Any] = {"total": len(ids), "cards": [_line_of(context, each) for each in items]}
    if wanted.offset + wanted.limit < len(ids):
        reply["next_offset"] = wanted.offset + wanted.limit
    if wanted.query and not ids and (nearest := SpokenIndex(context).nearest(wanted.query)):
        reply["nearest"] = [_line_of(context, each) for each in nearest]
    if wanted.sort == "most_missed" and not ids:
        reply["notice"] = "None of these has been missed."
    return reply


def _matching_ids(context: StudyContext, wanted: Listing) -> list[str]:
    conditions = [
        "deleted_at > :oldest" if wanted.status == "deleted" else "deleted_at IS NULL",
        wanted.status != "deleted" and _CONDITIONS.get(wanted.status, "status = :status AND NOT is_suspended"),
        wanted.tag and "instr(tag_keys, :tag)",
        wanted.sort == "most_missed" and f"{_MISSES} > 0",
    ]
    texts = "front || ' ' || back || ' ' || explanation || ' ' || coalesce(misconception, '')" if wanted.query else "''"
    rows = context.ledger.run(
        f"SELECT id, {texts} FROM items WHERE subject_id = :subject "
        f"AND {' AND '.join(str(each) for each in conditions if each)} ORDER BY {_ORDERS[wanted.sort]}",
        subject=context.subject.id,
        status=wanted.status,
        tag=tag_key(wanted.tag or ""),
        now=context.now,
        oldest=context.now - DELETED_SECONDS_KEPT,
    )
    words = fold(wanted.query or "").split()
    return [item_id for item_id, text in rows if all(map(fold(in_words(text)).__contains__, words))]


def _line_of(context: StudyContext, item: Item) -> dict[str, Any]:
    def short(side: str) -> str:
        text = one_line(in_words(side))
        return text if len(text) <= SIDE_CHARS else f"{text[: SIDE_CHARS - 1]}…"

    line: dict[str, Any] = {"id": item.id, "front": short(item.front), "back": short(item.back)}
    line |= {"status": item.status.value, "lapses": item.schedule.lapses}
    line["due"] = None if item.due_at is None else str(context.calendar.day_of(item.due_at))
    marks = {
        "mistake": item.kind == "mistake",
        "suspended": item.is_suspended,
        "deleted": item.deleted_at is not None,
        # Never a part of them, which edit_card would take for the whole.
        "tags": list(item.tags),
    }
    return line | {name: value for name, value in marks.items() if value}
