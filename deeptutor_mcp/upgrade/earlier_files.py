"""Moves into the ledger what release 0.2 kept in files of their own: its journal, its checks and its receipts."""

import json
import os
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from deeptutor_mcp.material.decks.cards import Deck, DeckCard, Progress
from deeptutor_mcp.settings import Settings
from deeptutor_mcp.state.database import connection_to
from deeptutor_mcp.state.learners import Learner
from deeptutor_mcp.study.check_model import Answer, Check, CheckQuestion, Outcome
from deeptutor_mcp.study.checks.answering import first_outcome
from deeptutor_mcp.study.context import StudyContext
from deeptutor_mcp.study.days import DAY_SECONDS, Calendar
from deeptutor_mcp.study.ids import earlier_subject_id, item_id_for
from deeptutor_mcp.study.ledger.changes import add_errand
from deeptutor_mcp.study.ledger.checks import ANSWERS, CHECKS, check_by_id
from deeptutor_mcp.study.ledger.database import LedgerFile, Transaction, Write
from deeptutor_mcp.study.ledger.learner import change_learner_settings
from deeptutor_mcp.study.ledger.receipts import FileReceipt, save_receipt, save_shared_card
from deeptutor_mcp.study.ledger.subjects import SESSIONS
from deeptutor_mcp.study.material.importing import import_deck
from deeptutor_mcp.study.model import DEFAULT_SUBJECT, Session
from deeptutor_mcp.study.subjects.choose_subject import remembered_subject
from deeptutor_mcp.upgrade.shared_ledger import learner_with_scope, require_upgraded

Row = sqlite3.Row
LedgerFor = Callable[[str], Transaction]
# These tools work out their own subject, so the journal's is not passed on.
_UNPLACED = ("edit_subject", "forget_session")


def has_earlier_data(path: Path) -> bool:
    """The file of transfers also holds the upload and download links, which stay. Only its receipts are taken."""
    if not os.access(path, os.F_OK):
        return False
    if path.name != "transfers.sqlite3":
        return True
    with connection_to(path, "the file") as old:
        return _has_table(old, "receipts")


def take_receipts(settings: Settings, path: Path) -> None:
    with _opened(settings, path) as (old, ledger_for):
        _adopt_receipts(old, ledger_for)


def take_checks(settings: Settings, path: Path) -> None:
    with _opened(settings, path) as (old, ledger_for):
        _adopt_checks(old, ledger_for)
    path.unlink()


def take_journal(settings: Settings, path: Path) -> None:
    with _opened(settings, path) as (old, ledger_for):
        _adopt_journal(old, ledger_for, Calendar(settings.timezone, settings.day_starts))
    path.unlink()


@contextmanager
def _opened(settings: Settings, path: Path) -> Iterator[tuple[sqlite3.Connection, LedgerFor]]:
    """The old file, and a way to each learner's ledger. The old tables go after the ledgers are saved."""
    require_upgraded(settings.state_dir)
    ledgers: dict[Learner, Transaction] = {}
    with connection_to(path, "the file") as old:
        old.row_factory = Row
        with ExitStack() as stack:

            def ledger_for(scope: str) -> Transaction:
                learner = learner_with_scope(settings, scope)
                if learner not in ledgers:
                    file = stack.enter_context(closing(LedgerFile(learner.ledger_path)))
                    ledgers[learner] = stack.enter_context(file.writing(Write(tool="upgrade")))
                return ledgers[learner]

            yield old, ledger_for
        old.execute("PRAGMA secure_delete = ON")
        for table in ("receipts", "batches", "shared", "checks", "answers", "writes", "sessions"):
            old.execute(f"DROP TABLE IF EXISTS {table}")


def _has_table(old: sqlite3.Connection, name: str) -> bool:
    return old.execute("SELECT 1 FROM sqlite_master WHERE name = ?", (name,)).fetchone() is not None


def _rows(old: sqlite3.Connection, table: str) -> list[Row]:
    """Without the demo's, which now has a state folder of its own."""
    rows = old.execute(f"SELECT * FROM {table} ORDER BY rowid").fetchall() if _has_table(old, table) else []
    return [row for row in rows if json.loads(row["scope"])[0] != "demo"]


def _adopt_receipts(old: sqlite3.Connection, ledger_for: LedgerFor) -> None:
    for row in _rows(old, "receipts"):
        ledger, receipt = ledger_for(row["scope"]), json.loads(row["body"])
        if receipt["kind"] == "deck":
            (there,) = old.execute(
                "SELECT total(already_there) FROM batches WHERE receipt = ?", (row["id"],)
            ).fetchone()
            receipt |= {"added": receipt["cards"] - int(there), "already_there": int(there)}
        save_receipt(ledger, row["link"], TypeAdapter(FileReceipt).validate_python(receipt))
        for (key,) in old.execute("SELECT card FROM shared WHERE receipt = ?", (row["id"],)):
            save_shared_card(ledger, item_id_for("card", key), row["id"])


def _adopt_checks(old: sqlite3.Connection, ledger_for: LedgerFor) -> None:
    for row in _rows(old, "checks"):
        ledger, body = ledger_for(row["scope"]), json.loads(row["body"])
        if check_by_id(ledger, row["id"]):
            continue
        questions = [CheckQuestion(**each) for each in body["questions"]]
        check = Check(
            row["id"], body["client"], body["title"], body["subject_id"], body["subject"], body["session"], questions
        )
        CHECKS.save(ledger, check)
        for answer in old.execute("SELECT * FROM answers WHERE check_id = ? ORDER BY rowid", (check.id,)).fetchall():
            _adopt_answer(ledger, check, answer)


def _adopt_answer(ledger: Transaction, check: Check, row: Row) -> None:
    said, stored, is_repeat = json.loads(row["said"]), json.loads(row["outcome"] or "{}"), bool(row["is_repeat"])
    judged = "correct" if row["judged"] == "with_help" else row["judged"]
    outcome = first_outcome(check.question(row["question_id"]), said["text"], judged, is_repeat=is_repeat)
    if stored.get("is_filed") and not (stored["verdict"] == "unjudged" and judged):
        outcome = Outcome(**stored, is_assessed=stored["graded_by"] == "deeptutor")
    with_help = said["with_help"] or row["judged"] == "with_help"
    answer = Answer(
        check.id, row["question_id"], row["fingerprint"], is_repeat, said["text"], with_help, said["at"], outcome
    )
    # The entry's number, which names the mistake once DeepTutor's copy has been imported.
    answer.mistake = stored.get("mistake_id")
    ANSWERS.save(ledger, answer)
    if outcome.is_pending:
        add_errand(ledger, "grade", answer.id, check.id)


def _adopt_journal(old: sqlite3.Connection, ledger_for: LedgerFor, calendar: Calendar) -> None:
    for row in _rows(old, "sessions"):
        session = Session(
            row["client"], row["id"], row["subject_id"], row["subject"], row["started"], 0, row["used_at"]
        )
        session.is_settled, session.is_open = bool(row["is_settled"]), bool(row["is_open"])
        SESSIONS.save(ledger_for(row["scope"]), session)
    for row in _rows(old, "writes"):
        ledger, payload = ledger_for(row["scope"]), json.loads(row["payload"])
        if row["state"] == "delivered":
            continue
        change_learner_settings(ledger, calendar=str(calendar))
        if row["tool"] == "import_cards":
            _adopt_batch(ledger, row, payload["context"], calendar)
        elif row["tool"] != "answer_check":
            # A check's answers were kept with the check.
            _adopt_write(ledger, row, payload)


def _adopt_batch(ledger: Transaction, row: Row, batch: dict[str, Any], calendar: Calendar) -> None:
    name = batch["subject"] or DEFAULT_SUBJECT
    subject = remembered_subject(ledger, batch["subject_id"] or earlier_subject_id(name), name)
    assert subject
    at, deck = row["at"], Deck()
    for front, back, example, tags, is_suspended, due_at in batch["cards"]:
        # Only the due date was read from Anki.
        progress = Progress(due_at, at, 0, stability=max(1, (due_at - at) / DAY_SECONDS)) if due_at else None
        deck.cards.append(DeckCard(front, back, example, tuple(tags), is_suspended, progress=progress))
    import_deck(StudyContext(ledger, subject, row["client"], at, calendar, batch["import"]), deck)


def _adopt_write(ledger: Transaction, row: Row, payload: dict[str, Any]) -> None:
    """Have the call run once DeepTutor's copy has been imported, under the subject that it was placed in."""
    arguments = payload["arguments"]
    if row["tool"] not in _UNPLACED and not arguments.get("subject"):
        arguments["subject"] = payload["context"].get("subject")
    details = {
        "step": "call",
        "caller": payload["caller"],
        "tool": row["tool"],
        "arguments": arguments,
        "at": row["at"],
    }
    add_errand(ledger, "upgrade", row["id"], "calls", **details)
    reason = json.loads(row["outcome"])["error"]["message"] if row["state"] == "failed" else ""
    ledger.run(
        "UPDATE changes SET write_id = :id, client = :client, tool = :tool, at = :at, has_failed = :reason != '', "
        "reason = :reason WHERE kind = 'upgrade' AND key = :id",
        **{name: row[name] for name in ("id", "client", "tool", "at")},
        reason=reason,
    )
