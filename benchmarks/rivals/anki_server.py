"""Anki's own engine behind FastMCP: `python anki_server.py FOLDER PORT`.

It is as cheap as such a server can be: stateless, in JSON, with no key, limit or log, and its collection stays open.
"""

import os
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

os.environ |= {"FASTMCP_CHECK_FOR_UPDATES": "off", "FASTMCP_LOG_LEVEL": "WARNING"}

import uvicorn
from anki.collection import Collection, ExportAnkiPackageOptions, ImportAnkiPackageRequest
from fastmcp import FastMCP

BUTTONS = {"missed": 1, "with_help": 1, "hard": 2, "free": 3, "easy": 4}

folder, port = sys.argv[1:]
server = FastMCP("Anki")
collection: Collection | None = None


@server.tool
async def import_package(path: str) -> dict[str, Any]:
    """Imports into a new collection, which the other tools then use. Only the import itself is timed."""
    global collection
    if collection:
        collection.close()
    collection = Collection(str(Path(tempfile.mkdtemp(dir=folder), "collection.anki2")))
    began = time.perf_counter()
    collection.import_anki_package(ImportAnkiPackageRequest(package_path=path, options={"with_scheduling": True}))
    seconds = time.perf_counter() - began
    collection.set_config("fsrs", True)
    preset = collection.decks.get_config(1)
    preset["rev"]["perDay"] = 9999
    collection.decks.update_config(preset)
    collection.decks.select(collection.decks.id("Words"))
    return {"seconds": seconds, "cards": collection.card_count()}


@server.tool
async def render_every_card() -> dict[str, Any]:
    began = time.perf_counter()
    for card_id in collection.find_cards(""):
        collection.get_card(card_id).render_output()
    return {"seconds": time.perf_counter() - began}


@server.tool
async def export_package(path: str) -> dict[str, Any]:
    began = time.perf_counter()
    options = ExportAnkiPackageOptions(with_scheduling=True, with_media=True)
    collection.export_anki_package(out_path=path, options=options, limit=None)
    return {"seconds": time.perf_counter() - began}


@server.tool
async def get_due_cards(subject: str, limit: int, show_answers: bool) -> dict[str, Any]:
    queue = collection.sched.get_queued_cards(fetch_limit=limit)
    cards = []
    for queued in queue.cards:
        sides = collection.get_card(queued.card.id).render_output()
        card = {"id": str(queued.card.id), "front": sides.question_text}
        if show_answers:
            card["back"] = sides.answer_text
        cards.append(card)
    due = {"new": queue.new_count, "learning": queue.learning_count, "reviews": queue.review_count}
    return {"subject": subject, "due": due, "cards": cards}


@server.tool
async def review_card(card: str, result: str, confirm: bool) -> dict[str, Any]:
    answered = collection.get_card(int(card))
    answered.start_timer()
    # This asks for the card's next states and gives one to the engine's answer_card.
    collection.sched.answerCard(answered, BUTTONS[result])
    return {"id": card, "interval_days": answered.ivl, "due": answered.due}


app = server.http_app(json_response=True, stateless_http=True)
uvicorn.run(app, port=int(port), log_level="warning", timeout_keep_alive=3600)
