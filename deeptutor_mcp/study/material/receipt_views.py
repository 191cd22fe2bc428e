"""What a model is told of the files that were added."""

from collections import Counter
from dataclasses import asdict
from typing import Any

from deeptutor_mcp.material.reasons import Reason
from deeptutor_mcp.program import MANAGE
from deeptutor_mcp.study.ledger.receipts import (
    AddedDeck,
    AddedDocument,
    FileReceipt,
    PresetOutcome,
    UnreadFile,
    WaitingTable,
)

MOST_LISTED = 50
MAY_BE_CARDS = "If the learner meant it as flashcards, add it again with kind cards."

_MAIN_COUNTS = ("cards", "added", "merged", "already_there", "updated")
_OTHER_COUNTS = ("reviews_added", "scheduled_in_anki", "suspended", "media_kept", "images_left_out", "sounds_left_out")
_TO_RESTORE = "If the learner wants them back, add the file again with restore_deleted true."
_NOTICE_BY_STATE = {
    "ready": "search finds it, by its words and by meaning.",
    "indexing": "search finds its words now. It is being indexed for search by meaning.",
    "retrying": "search finds its words. Indexing it for search by meaning has failed, and is being tried again.",
    "failed": f"search finds only its words, because it could not be indexed. The owner should run `{MANAGE} doctor`.",
    "no_model": "search finds only its words, since DeepTutor has no embedding model. The owner can add a local one.",
    "no_text": "It is a scan or only pictures, so nothing in it can be searched. It needs OCR first.",
    "being_read": "DeepTutor is still reading it, so it cannot be searched yet.",
}


def brief_view(receipt: FileReceipt) -> dict[str, Any]:
    """The receipt as a row of a briefing."""
    view = _fields(receipt, "name", "subject", "status")
    if isinstance(receipt, AddedDeck):
        view |= {"import_id": receipt.id, "skipped": len(receipt.skipped)}
        view |= _fields(receipt, *_MAIN_COUNTS) | _left_out(receipt)
        if receipt.possible_corrections:
            view["message"] = "Some new cards may correct earlier ones. add_material with the import_id lists them."
    elif isinstance(receipt, WaitingTable):
        message = "Nothing is stored yet. Call add_material with the import_id to see its rows and choose its columns."
        view |= {"import_id": receipt.id, "message": message}
    elif isinstance(receipt, AddedDocument) and receipt.search_by_meaning:
        view |= {"has_text": receipt.search_by_meaning != "no_text", "search_by_meaning": receipt.search_by_meaning}
    elif isinstance(receipt, UnreadFile) and receipt.message:
        view["message"] = receipt.message
    return view


def full_view(receipt: FileReceipt) -> dict[str, Any]:
    """The receipt as the reply of add_material."""
    view = _fields(receipt, "subject", "kind", "status")
    if isinstance(receipt, AddedDocument):
        notice = _NOTICE_BY_STATE[receipt.search_by_meaning or "being_read"]
        if not receipt.is_new:
            notice = f"The reading library has this document already, and it keeps its earlier title. {notice}"
        if receipt.may_be_cards:
            notice += f" {MAY_BE_CARDS}"
        view |= _fields(receipt, "material_id", "title", "course", "knowledge_base", "search_by_meaning")
        return view | {"notice": notice}
    view["import_id"] = receipt.id
    if isinstance(receipt, AddedDeck):
        view |= _fields(receipt, *_MAIN_COUNTS, *_OTHER_COUNTS) | _left_out(receipt)
        if receipt.rows:
            view |= _fields(receipt, "rows", "heading_rows")
        for name in ("corrected", "possible_corrections"):
            if getattr(receipt, name):
                view[name] = list(map(asdict, getattr(receipt, name)[:MOST_LISTED]))
        view["skipped"] = [
            {"note": number, "text": text, "why": Reason[reason].said_in("en")}
            for number, text, reason in receipt.skipped[:MOST_LISTED]
        ]
        return view | {"notice": _deck_notice(receipt)}
    if isinstance(receipt, UnreadFile):
        return view | {
            "notice": "The file is still being read. To see the outcome, call add_material again with the import_id."
        }
    preview = receipt.preview
    notice = (
        "Nothing is stored yet. Show the learner first_rows, and ask which columns are the front, the back and an "
        "example. Then call again with import_id and columns, counted from 1, or with kind document."
    )
    if preview.are_letters_guessed:
        notice += " The file is not Unicode, so its letters were guessed. If they are garbled, ask for it as CSV UTF-8."
    if preview.suggested.sheet:
        notice += (
            " This is one sheet of several. Send its name as columns.sheet. To leave the sheet out, also set "
            "columns.skips_sheet."
        )
    if preview.suggested.joins_lines:
        notice += " Ask whether a line with no tab continues the back above it (joins_lines), or is left out."
    elif preview.misfit_count:
        notice += f" Rows with too few or too many cells will be listed and left out: {preview.misfit_count}."
    if preview.first_card:
        view["first_card"] = dict(zip(("front", "back"), preview.first_card, strict=True))
        notice += (
            " It seems to be multiple choice. Show the learner first_card, and if that is right, send "
            "suggested_columns as columns."
        )
    suggested = {name: value for name, value in asdict(preview.suggested).items() if value is not None}
    return view | {
        "rows": preview.row_count,
        "first_rows": preview.rows,
        "suggested_columns": suggested,
        "notice": notice,
    }


def _fields(receipt: FileReceipt, *names: str) -> dict[str, Any]:
    return {name: getattr(receipt, name) for name in names}


def _left_out(deck: AddedDeck) -> dict[str, Any]:
    """How many cards were left out, and why. A count of none is not given."""
    reasons = Counter(Reason[each.reason].said_in("en") for each in deck.skipped)
    counts = {"skipped_because": dict(reasons), "stayed_deleted": deck.stayed_deleted}
    return {name: count for name, count in counts.items() if count}


def _preset_notice(preset: PresetOutcome) -> str:
    if not preset.is_used:
        return "The subject keeps its own retention and FSRS parameters, since most of its cards are not this deck's."
    notices = [f"Reviews aim for the deck's retention, {preset.retention}."]
    if preset.chosen_retention:
        notices = [f"Reviews aim for the retention that the learner chose here, {preset.chosen_retention}."]
    if preset.has_parameters:
        notices.append("The deck's FSRS parameters are used.")
    if preset.cards_with_another:
        notices.append(f"This holds for all cards, although {preset.cards_with_another} had other settings in Anki.")
    if preset.has_invalid_values:
        notices.append("Some of the deck's FSRS settings are invalid, and were left out.")
    return " ".join(notices)


def _deck_notice(deck: AddedDeck) -> str:
    notices = []
    if deck.is_repeat:
        notices.append(
            "This file was imported already, and this is the receipt of that import. Nothing more was added."
        )
    if deck.skipped:
        notices.append("Tell the learner what was skipped, and why.")
    if deck.stayed_deleted:
        notices.append(
            f"The learner had deleted {deck.stayed_deleted} of the cards here, so those stay deleted. {_TO_RESTORE}"
        )
    if deck.reverses_added:
        notices.append(
            f"{deck.reverses_added} of the added cards are reverses. They have the tag reverse, and come last."
        )
    if deck.corrected:
        notices.append(f"Cards whose back was corrected, and which keep their history: {len(deck.corrected)}.")
    if deck.possible_corrections:
        notices.append(
            f"New cards that may correct an earlier one: {len(deck.possible_corrections)}. Ask the learner about "
            "possible_corrections. For a correction, delete new_id with edit_card and then give earlier_id the new "
            "sides, so that it keeps its history. Otherwise both cards stay."
        )
    if deck.scheduled_in_anki:
        notices.append("Cards keep their progress and due dates from Anki.")
    if deck.preset:
        notices.append(_preset_notice(deck.preset))
    if deck.added:
        notices.append(
            "Unless the learner has chosen a number, 20 new cards are begun a day. To undo the import, call "
            "forget_session with the import_id as session_id. That deletes the cards that have not been reviewed "
            "here."
        )
    return " ".join(notices)
