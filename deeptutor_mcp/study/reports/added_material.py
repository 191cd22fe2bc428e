"""What a model is told of the files that were added."""

import time
from typing import Any

from deeptutor_mcp.decks.reasons import Reason
from deeptutor_mcp.study.ledger.receipts import FileReceipt
from deeptutor_mcp.study.reports.receipts import receipts
from deeptutor_mcp.study.study_call import StudyCall

IN_A_BRIEFING, RECENT_SECONDS = 2, 24 * 3600

_IF_KNOWN = ("material_id", "title", "course", "knowledge_base", "guessed_text")
_DECK = ("cards", "added", "already_there", "scheduled_in_anki", "suspended", "images_left_out", "sounds_left_out")


async def recently_added(opened: StudyCall) -> list[dict[str, Any]]:
    """For a briefing, since a file that comes by a link comes with no word to the chat."""
    rows = []
    for each in await receipts(opened, most=IN_A_BRIEFING):
        if abs(time.time() - each["at"]) < RECENT_SECONDS:
            row: dict[str, Any] = {
                name: each[name] for name in ("name", "subject", "status", "message", "has_text") if name in each
            }
            if each["kind"] == "deck":
                row |= {"import_id": each["id"], "skipped": len(each["skipped"])} | {
                    name: each[name] for name in _DECK[:3]
                }
            rows.append(row)
    return rows


def receipt_view(receipt: FileReceipt) -> dict[str, Any]:
    view = {name: receipt[name] for name in ("subject", "kind", "status")}
    if receipt["kind"] == "deck":
        skipped = [
            {"note": note, "text": text, "why": Reason[why].said_in("en")} for note, text, why in receipt["skipped"]
        ]
        view |= {"import_id": receipt["id"]} | {name: receipt[name] for name in _DECK} | {"skipped": skipped}
    view |= {name: receipt[name] for name in _IF_KNOWN if name in receipt}
    return view | {"notice": " ".join(str(each) for each in _notices(receipt) if each)}


def _notices(receipt: FileReceipt) -> list[object]:
    going_on = receipt["status"] == "working" and "It goes on by itself, and start_session shows how far it has come."
    if receipt["kind"] == "deck":
        return [
            "guessed_text" in receipt
            and "The file was not saved as UTF-8, so its letters were guessed. If guessed_text is garbled, undo this "
            "and ask for the file as CSV UTF-8.",
            receipt["scheduled_in_anki"] and "A card that Anki had scheduled waits for its due date.",
            "Unless the learner has chosen a number, 20 new cards are begun a day.",
            "To undo this, call forget_session with the import_id as session_id: unreviewed cards go.",
        ]
    if receipt["kind"] == "file":
        return [going_on]
    if receipt.get("has_text") is False:
        return ["It is a scan with no text, so nothing in it can be searched. It needs OCR first."]
    return [
        receipt.get("is_new") is False and "The library had it already, and it keeps its title.",
        receipt.get("is_still_being_read") and "DeepTutor is still reading it.",
        "search and explain_topic find its words.",
        receipt.get("not_indexed") and f"It is not in a knowledge base: {receipt['not_indexed']}",
    ]
