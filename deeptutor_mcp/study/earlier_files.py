"""Moves into the ledger what release 0.2 kept in files of their own: its journal, its checks and its receipts."""

import json
import logging
import sqlite3
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from deeptutor_mcp.errors import SetupError
from deeptutor_mcp.material.decks.cards import Deck, DeckCard, Progress
from deeptutor_mcp.settings import Settings
from deeptutor_mcp.state.database import connection_to
from deeptutor_mcp.study.check_model import Answer, Check, Outcome, Question
from deeptutor_mcp.study.checks.answering import first_outcome
from deeptutor_mcp.study.context import Study
from deeptutor_mcp.study.days import DAY_SECONDS, Calendar
from deeptutor_mcp.study.ids import earlier_subject_id
from deeptutor_mcp.study.ledger.checks import ANSWERS, CHECKS, check_by_id
from deeptutor_mcp.study.ledger.database import Book, Ledger, Origin
from deeptutor_mcp.study.ledger.learners import change_learner, ensure_learner
from deeptutor_mcp.study.ledger.outbox import OPERATIONS, Lane, Operation, enqueue
from deeptutor_mcp.study.ledger.receipts import note_shared_card, save_receipt
from deeptutor_mcp.study.ledger.subjects import SESSIONS
from deeptutor_mcp.study.material.importing import import_deck
from deeptutor_mcp.study.model import DEFAULT_SUBJECT, Session
from deeptutor_mcp.study.subjects.choose_subject import remembered_subject

logger = logging.getLogger(__name__)

Row = sqlite3.Row
BookFor = Callable[[str], Book]
# These tools work out their own subject, so the journal's is not passed on.
_UNPLACED = ("edit_subject", "forget_session")


def adopt_earlier_files(settings: Settings) -> list[str]:
    """Each file is taken whole and then goes, or stays as it is. Returns what is wrong with those that stay."""
    steps = {"transfers.sqlite3": _adopt_receipts, "checks.sqlite3": _adopt_checks, "journal.sqlite3": _adopt_journal}
    problems = []
    for name, adopt in steps.items():
        try:
            if (path := settings.state_dir / name).exists():
                _adopt(path, adopt, Calendar(settings.timezone, settings.day_starts))
        except (SetupError, OSError, ValueError, LookupError) as error:
            problems.append(f"{path} is from an earlier release, and cannot be taken into the ledger: {error}")
    return problems


def _adopt(path: Path, adopt: Callable[[sqlite3.Connection, BookFor, Calendar], None], calendar: Calendar) -> None:
    with connection_to(path, "the file") as old:
        old.row_factory = Row
        # That file also holds the upload and download links, which stay.
        stays = path.name == "transfers.sqlite3"
        if stays and not _has_table(old, "receipts"):
            return
        old.execute("PRAGMA secure_delete = ON")
        # This keeps a second process out until the tables are gone.
        old.execute("BEGIN IMMEDIATE")
        with Ledger(path.parent).writing() as db:

            def book_for(scope: str) -> Book:
                learner = ensure_learner(db, json.dumps(json.loads(scope)[:3]))
                return Book(db, learner.id, Origin("upgrade", "owner", "upgrade", time.time()))

            adopt(old, book_for, calendar)
        for table in ("receipts", "batches", "shared", "checks", "answers", "writes", "sessions"):
            old.execute(f"DROP TABLE IF EXISTS {table}")
        old.execute("COMMIT")
    if not stays:
        path.unlink(missing_ok=True)


def _has_table(old: sqlite3.Connection, name: str) -> bool:
    return old.execute("SELECT 1 FROM sqlite_master WHERE name = ?", (name,)).fetchone() is not None


def _rows(old: sqlite3.Connection, table: str) -> list[Row]:
    """Without the demo's, which now has a state folder of its own."""
    rows = old.execute(f"SELECT * FROM {table} ORDER BY rowid").fetchall() if _has_table(old, table) else []
    return [row for row in rows if json.loads(row["scope"])[0] != "demo"]


def _adopt_receipts(old: sqlite3.Connection, book_for: BookFor, _: Calendar) -> None:
    for row in _rows(old, "receipts"):
        book, receipt = book_for(row["scope"]), json.loads(row["body"])
        if receipt["kind"] == "deck":
            (there,) = old.execute(
                "SELECT total(already_there) FROM batches WHERE receipt = ?", (row["id"],)
            ).fetchone()
            receipt |= {"added": receipt["cards"] - int(there), "already_there": int(there)}
        save_receipt(book, row["link"], receipt)
        for (key,) in old.execute("SELECT card FROM shared WHERE receipt = ?", (row["id"],)):
            note_shared_card(book, key, row["id"])


def _adopt_checks(old: sqlite3.Connection, book_for: BookFor, _: Calendar) -> None:
    for row in _rows(old, "checks"):
        book, body = book_for(row["scope"]), json.loads(row["body"])
        if check_by_id(book, row["id"]):
            continue
        questions = [Question(**each) for each in body["questions"]]
        check = Check(
            row["id"], body["client"], body["title"], body["subject_id"], body["subject"], body["session"], questions
        )
        CHECKS.save(book, check)
        for answer in old.execute("SELECT * FROM answers WHERE check_id = ? ORDER BY rowid", (check.id,)).fetchall():
            _adopt_answer(book, check, answer)


def _adopt_answer(book: Book, check: Check, row: Row) -> None:
    said, stored, is_repeat = json.loads(row["said"]), json.loads(row["outcome"] or "{}"), bool(row["is_repeat"])
    judged = "correct" if row["judged"] == "with_help" else row["judged"]
    outcome = first_outcome(check.question(row["question_id"]), said["text"], judged, is_repeat=is_repeat)
    if stored.get("is_filed") and not (stored["verdict"] == "unjudged" and judged):
        outcome = Outcome(**stored, is_assessed=stored["graded_by"] == "deeptutor")
    with_help = said["with_help"] or row["judged"] == "with_help"
    answer = Answer(
        check.id, row["question_id"], row["fingerprint"], is_repeat, said["text"], with_help, said["at"], outcome
    )
    answer.mistake = stored.get("mistake_id")
    ANSWERS.save(book, answer)
    if outcome.is_pending:
        enqueue(book, "grade", f"check {check.id}", Lane.SLOW, answer=answer.id)


def _adopt_journal(old: sqlite3.Connection, book_for: BookFor, calendar: Calendar) -> None:
    for row in _rows(old, "sessions"):
        session = Session(
            row["client"], row["id"], row["subject_id"], row["subject"], row["started"], 0, row["used_at"]
        )
        session.is_settled, session.is_open = bool(row["is_settled"]), bool(row["is_open"])
        SESSIONS.save(book_for(row["scope"]), session)
    for row in _rows(old, "writes"):
        book, payload = book_for(row["scope"]), json.loads(row["payload"])
        if row["state"] == "delivered" or OPERATIONS.first(book, "write_id = :id", id=row["id"]):
            continue
        change_learner(book, account=payload["caller"]["account"], calendar=str(calendar))
        book = replace(book, origin=Origin(row["id"], row["client"], row["tool"], row["at"]))
        if row["tool"] == "import_cards":
            _adopt_batch(book, payload["context"], calendar)
        elif row["tool"] != "answer_check":
            # A check's answers were kept with the check.
            _adopt_write(book, row, payload)


def _adopt_batch(book: Book, batch: dict[str, Any], calendar: Calendar) -> None:
    assert book.origin
    name = batch["subject"] or DEFAULT_SUBJECT
    subject = remembered_subject(book, batch["subject_id"] or earlier_subject_id(name), name)
    assert subject
    at, deck = book.origin.at, Deck()
    for front, back, example, tags, is_suspended, due_at in batch["cards"]:
        # Only the due date was read from Anki.
        progress = Progress(due_at, at, 0, stability=max(1, (due_at - at) / DAY_SECONDS)) if due_at else None
        deck.cards.append(DeckCard(front, back, example, tuple(tags), is_suspended, progress=progress))
    import_deck(Study(book, subject, book.origin.client, at, calendar, batch["import"]), deck)


def _adopt_write(book: Book, row: Row, payload: dict[str, Any]) -> None:
    """It is run as a call once the first pull has shown what it names, under the subject that it was placed in."""
    arguments = payload["arguments"]
    if row["tool"] not in _UNPLACED and not arguments.get("subject"):
        arguments["subject"] = payload["context"].get("subject")
    details = {"caller": payload["caller"], "arguments": arguments}
    operation = Operation(
        "earlier_write", "earlier writes", details, Lane.PROMPT, row["id"], row["client"], row["tool"], row["at"]
    )
    if row["state"] == "failed":
        operation.has_failed, operation.reason = True, json.loads(row["outcome"])["error"]["message"]
    OPERATIONS.save(book, operation)
