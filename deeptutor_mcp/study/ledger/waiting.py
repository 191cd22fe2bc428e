"""What an operation in the outbox stands for, in words that the owner can read."""

from typing import Any

from deeptutor_mcp.study.ledger.database import Book
from deeptutor_mcp.study.ledger.items import REVIEWS, item_by_id
from deeptutor_mcp.study.ledger.outbox import Operation
from deeptutor_mcp.study.ledger.records import RECORDS, TRANSCRIPT_PARTS


def content_of(book: Book, operation: Operation) -> dict[str, Any]:
    details = operation.details
    content = {name: value for name, value in details.items() if name in ("arguments", "results", "point")}
    review = REVIEWS.first(book, "id = :id", id=details.get("review"))
    if item := item_by_id(book, review.item_id if review else details.get("item")):
        content |= {"front": item.front, "back": item.back} | ({"result": review.result} if review else {})
    if record := RECORDS.first(book, "id = :id", id=details.get("record")):
        content |= {"title": record.title, "summary": record.summary, "text": record.text}
    if part := TRANSCRIPT_PARTS.first(book, "id = :id", id=details.get("part")):
        content |= {"title": part.title, "lines": part.undelivered_lines}
    return {"kind": operation.kind} | content
