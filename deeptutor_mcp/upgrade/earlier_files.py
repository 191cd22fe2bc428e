"""Moves into the ledger what release 0.2 kept in separate files.

Those are its journal (tool calls queued for DeepTutor), its checks (quizzes), and its receipts for uploaded files.
`old` is a connection to one of the files.
"""

import json
import sqlite3
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from deeptutor_mcp.material.decks.cards import Deck, DeckCard, Progress
from deeptutor_mcp.settings import Settings
from deeptutor_mcp.state.database import connection_to
from deeptutor_mcp.state.learners import Learner
from deeptutor_mcp.state.links import Links, TransferLink
from deeptutor_mcp.study.check_model import Answer, Check, CheckQuestion, Outcome
from deeptutor_mcp.study.checks.answering import provisional_outcome
from deeptutor_mcp.study.context import StudyContext
from deeptutor_mcp.study.days import DAY_SECONDS, Calendar
from deeptutor_mcp.study.ids import earlier_subject_id, item_id_for
from deeptutor_mcp.study.ledger.changes import add_errand
from deeptutor_mcp.study.ledger.checks import ANSWERS, CHECKS
from deeptutor_mcp.study.ledger.database import LedgerFile, Transaction, Write
from deeptutor_mcp.study.ledger.learner import calendar_of, change_learner_settings, learner_settings
from deeptutor_mcp.study.ledger.receipts import FileReceipt, save_receipt, save_shared_card
from deeptutor_mcp.study.ledger.subjects import SESSIONS
from deeptutor_mcp.study.material.importing import import_deck
from deeptutor_mcp.study.material.new_cards import NewCards
from deeptutor_mcp.study.model import DEFAULT_SUBJECT, Session
from deeptutor_mcp.study.subjects.choose_subject import remembered_subject
from deeptutor_mcp.upgrade.places import learner_with_scope, require_upgraded

Row = sqlite3.Row

FILE_NAMES = ("transfers.sqlite3", "checks.sqlite3", "journal.sqlite3")
# The name of the errands that run the journal's calls. Errands of one name keep their order.
JOURNAL = "journal"
_TOOLS_THAT_FIND_THEIR_SUBJECT = ("edit_subject", "forget_session")


def take_file(settings: Settings, path: Path) -> None:
    """Save what the file holds in the learners' ledgers, and only then erase it. A second run adds nothing twice."""
    require_upgraded(settings.state_dir)
    calendar = Calendar(settings.timezone, settings.day_starts)
    with connection_to(path, "the file") as old:
        old.row_factory = Row
        with ExitStack() as stack:

            @cache
            def ledger_of(learner: Learner) -> Transaction:
                file = stack.enter_context(closing(LedgerFile(learner.ledger_path)))
                return stack.enter_context(file.writing(Write(tool="upgrade")))

            for table, adopt in _TABLES.items():
                rows = old.execute(f"SELECT * FROM {table} ORDER BY rowid") if _has_table(old, table) else ()
                for row in rows:
                    learner = learner_with_scope(settings, row["scope"])
                    # The demo now has a state folder of its own.
                    if learner.instance != "demo":
                        ledger = ledger_of(learner)
                        if not learner_settings(ledger).is_imported:
                            change_learner_settings(ledger, calendar=str(calendar))
                        adopt(ledger, row, old)
        if _has_table(old, "links"):
            # An upload or download link that a learner has open goes on working.
            for row in old.execute("SELECT digest, purpose, client, scope, made_at, details FROM links ORDER BY rowid"):
                link = TransferLink(**dict(row) | {"details": json.loads(row["details"])})
                Links(settings.state_dir).add_transfer(link)
        path.unlink()


def import_batch(ledger: Transaction, batch: dict[str, Any], client: str, at: float) -> None:
    """Add a batch of a deck's cards. Release 0.2 may have delivered some of them, which are then found as known."""
    name = batch["subject"] or DEFAULT_SUBJECT
    subject = remembered_subject(ledger, batch["subject_id"] or earlier_subject_id(name), name)
    assert subject
    deck = Deck()
    for front, back, example, tags, is_suspended, due_at in batch["cards"]:
        # Only the due date was read from Anki.
        progress = Progress(due_at, at, 0, stability=max(1, (due_at - at) / DAY_SECONDS)) if due_at else None
        deck.cards.append(DeckCard(front, back, example, tuple(tags), is_suspended, progress=progress))
    context = StudyContext(ledger, subject, client, at, calendar_of(ledger), batch["import"])
    import_deck(context, deck, NewCards(batch["import"], client, at, context.calendar))


def _has_table(old: sqlite3.Connection, name: str) -> bool:
    return old.execute("SELECT 1 FROM sqlite_master WHERE name = ?", (name,)).fetchone() is not None


def _adopt_receipt(ledger: Transaction, row: Row, old: sqlite3.Connection) -> None:
    receipt = json.loads(row["body"])
    if receipt["kind"] == "deck":
        (there,) = old.execute("SELECT total(already_there) FROM batches WHERE receipt = ?", (row["id"],)).fetchone()
        receipt |= {"added": receipt["cards"] - int(there), "already_there": int(there)}
    save_receipt(ledger, row["link"], TypeAdapter(FileReceipt).validate_python(receipt))
    for (key,) in old.execute("SELECT card FROM shared WHERE receipt = ?", (row["id"],)):
        save_shared_card(ledger, item_id_for("card", key), row["id"])


def _adopt_check(ledger: Transaction, row: Row, old: sqlite3.Connection) -> None:
    if CHECKS.get(ledger, row["id"]):
        return
    body = json.loads(row["body"])
    questions = [CheckQuestion(**each) for each in body["questions"]]
    check = Check(
        row["id"], body["client"], body["title"], body["subject_id"], body["subject"], body["session"], questions
    )
    CHECKS.save(ledger, check)
    for answer in old.execute("SELECT * FROM answers WHERE check_id = ? ORDER BY rowid", (check.id,)):
        _adopt_answer(ledger, check, answer)


def _adopt_answer(ledger: Transaction, check: Check, row: Row) -> None:
    said = json.loads(row["said"])
    stored = json.loads(row["outcome"] or "{}")
    is_repeat = bool(row["is_repeat"])
    judged = "correct" if row["judged"] == "with_help" else row["judged"]
    outcome = provisional_outcome(check.question(row["question_id"]), said["text"], judged, is_repeat=is_repeat)
    if stored.get("is_filed") and not (stored["verdict"] == "unjudged" and judged):
        outcome = Outcome(**stored, is_assessed=stored["graded_by"] == "deeptutor")
    with_help = said["with_help"] or row["judged"] == "with_help"
    answer = Answer(
        check.id, row["question_id"], row["fingerprint"], is_repeat, said["text"], with_help, said["at"], outcome
    )
    # This is an entry id in DeepTutor. The import of DeepTutor's data makes it a former id of the mistake.
    answer.mistake = stored.get("mistake_id")
    ANSWERS.save(ledger, answer)
    if outcome.is_pending:
        add_errand(ledger, "grade", answer.id, check.id)


def _adopt_session(ledger: Transaction, row: Row, _: sqlite3.Connection) -> None:
    session = Session(row["client"], row["id"], row["subject_id"], row["subject"], row["started"], 0, row["used_at"])
    SESSIONS.save(ledger, replace(session, is_settled=row["is_settled"], is_open=row["is_open"]))


def _adopt_write(ledger: Transaction, row: Row, _: sqlite3.Connection) -> None:
    """Queue one of the journal's undelivered calls, to be run after DeepTutor's data has been imported."""
    # A check's answers were kept with the check.
    if row["state"] == "delivered" or row["tool"] == "answer_check":
        return
    payload = json.loads(row["payload"])
    arguments = payload["arguments"]
    details = {
        "step": "call",
        "tool": row["tool"],
        "arguments": arguments,
        "caller": payload["caller"],
        "at": row["at"],
    }
    if row["tool"] == "import_cards":
        details |= {"step": "batch", "arguments": payload["context"]}
    elif row["tool"] not in _TOOLS_THAT_FIND_THEIR_SUBJECT and not arguments.get("subject"):
        arguments["subject"] = payload["context"].get("subject")
    add_errand(ledger, "upgrade", row["id"], JOURNAL, **details)
    reason = json.loads(row["outcome"])["error"]["message"] if row["state"] == "failed" else ""
    ledger.run(
        "UPDATE changes SET write_id = :id, client = :client, tool = :tool, at = :at, has_failed = :reason != '', "
        "reason = :reason WHERE kind = 'upgrade' AND key = :id",
        **{name: row[name] for name in ("id", "client", "tool", "at")},
        reason=reason,
    )


# By table, the function that takes one of its rows into a ledger.
_TABLES = {"receipts": _adopt_receipt, "checks": _adopt_check, "sessions": _adopt_session, "writes": _adopt_write}
