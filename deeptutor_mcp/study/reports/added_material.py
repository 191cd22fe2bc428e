"""What a model is told of the files that were added."""

import time
from collections import Counter
from typing import Any

from deeptutor_mcp.material.reasons import Reason
from deeptutor_mcp.study.ledger.receipts import FileReceipt
from deeptutor_mcp.study.model import Subject
from deeptutor_mcp.study.reports.receipts import receipts
from deeptutor_mcp.study.service.call import StudyService

IN_A_BRIEFING, RECENT_SECONDS = 4, 24 * 3600
MOST_SKIPPED_LISTED = 50

_IF_KNOWN = ("material_id", "title", "course", "knowledge_base", "search_by_meaning")
_IN_BRIEF = ("cards", "added", "already_there", "updated")
_DECK = (
    *_IN_BRIEF,
    *("reviews_added", "scheduled_in_anki", "suspended", "media_kept", "images_left_out", "sounds_left_out"),
)
_BY_STATE = {
    "ready": "search finds it, by its words and by meaning.",
    "indexing": "search finds its words now. It is being indexed for search by meaning.",
    "retrying": "search finds its words. Indexing it for search by meaning has failed, and is being tried again.",
    "failed": "search finds only its words: it could not be indexed. The owner should run the doctor.",
    "no_model": "search finds only its words, since DeepTutor has no embedding model. The owner can add a local one.",
    "no_text": "It is a scan or only pictures, so nothing in it can be searched. It needs OCR first.",
    "being_read": "DeepTutor is still reading it, so it cannot be searched yet.",
}
_CHOOSE = "Nothing is stored yet. Call add_material with the import_id to see its rows and choose its columns."


async def recently_added(service: StudyService, subject: Subject) -> list[dict[str, Any]]:
    """For a briefing, since a file that comes by a link comes with no word to the chat."""
    recent = [each for each in await receipts(service) if abs(time.time() - each["at"]) < RECENT_SECONDS]
    # The subject's own files first, and among those a table that waits for the learner.
    recent.sort(key=lambda each: (each["subject"] not in subject.all_names, each["kind"] != "table"))
    rows = []
    for each in recent[:IN_A_BRIEFING]:
        row = _taken(each, "name", "subject", "status", "message", "has_text", "search_by_meaning")
        if each["kind"] == "deck":
            row |= {"import_id": each["id"], "skipped": len(each["skipped"])} | _taken(each, *_IN_BRIEF)
            row |= _skipped_because(each)
        elif each["kind"] == "table":
            row |= {"import_id": each["id"], "message": _CHOOSE}
        rows.append(row)
    return rows


def receipt_view(receipt: FileReceipt) -> dict[str, Any]:
    view = _taken(receipt, "subject", "kind", "status")
    if receipt["kind"] == "deck":
        skipped = [
            {"note": note, "text": text, "why": Reason[why].said_in("en")}
            for note, text, why in receipt["skipped"][:MOST_SKIPPED_LISTED]
        ]
        view |= (
            {"import_id": receipt["id"]} | _taken(receipt, *_DECK) | {"skipped": skipped} | _skipped_because(receipt)
        )
    elif receipt["kind"] == "table":
        preview = receipt["preview"]
        suggested = {name: value for name, value in preview["suggested"].items() if value is not None}
        view |= {"import_id": receipt["id"], "rows": preview["row_count"], "first_rows": preview["rows"]}
        view |= {"suggested_columns": suggested}
    elif receipt["status"] == "working":
        view |= {"import_id": receipt["id"]}
    return view | _taken(receipt, *_IF_KNOWN) | {"notice": " ".join(str(each) for each in _notices(receipt) if each)}


def _taken(receipt: FileReceipt, *names: str) -> dict[str, Any]:
    return {name: receipt[name] for name in names if name in receipt}


def _skipped_because(receipt: FileReceipt) -> dict[str, Any]:
    counts = Counter(Reason[why].said_in("en") for *_, why in receipt["skipped"])
    return {"skipped_because": dict(counts)} if counts else {}


def _notices(receipt: FileReceipt) -> list[object]:
    if receipt["kind"] == "table":
        return [
            "Nothing is stored yet. Show the learner first_rows, and ask which columns are the front, the back and an "
            "example. Then call again with import_id and columns, counted from 1, or with kind document.",
            receipt["preview"]["are_letters_guessed"]
            and "The file is not Unicode, so its letters were guessed. If they are garbled, ask for it as CSV UTF-8.",
        ]
    if receipt["kind"] == "deck":
        return [
            receipt.get("is_repeat")
            and "This is the receipt of the import that was made already. Nothing more was done.",
            receipt["skipped"] and "Tell the learner what was skipped, and why.",
            receipt.get("second_meanings")
            and f"{receipt['second_meanings']} of the new cards have the front of an earlier card and another back, so "
            "both are kept. If the new one is a correction, delete the earlier with edit_card.",
            receipt["scheduled_in_anki"] and "Cards keep their progress and due dates from Anki.",
            receipt["added"] and "Unless the learner has chosen a number, 20 new cards are begun a day.",
            receipt["added"]
            and "To undo this, call forget_session with the import_id as session_id: cards not yet reviewed here go.",
        ]
    if receipt["kind"] == "file":
        return ["It goes on by itself. Call again with the import_id to see how it has ended."]
    return [
        receipt.get("is_new") is False and "The library had it already, and it keeps its title.",
        _BY_STATE[receipt.get("search_by_meaning", "being_read")],
    ]
