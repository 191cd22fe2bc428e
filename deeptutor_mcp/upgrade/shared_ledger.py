"""Splits the one ledger of release 0.3 into a ledger for each learner, and gives each their pictures and sounds."""

import json
import shutil
import sqlite3
from collections import defaultdict
from contextlib import closing, suppress
from dataclasses import fields
from datetime import date
from itertools import groupby
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from deeptutor_mcp.errors import SetupError
from deeptutor_mcp.files import make_private_folder, sync_folder
from deeptutor_mcp.settings import Settings
from deeptutor_mcp.state.database import connection_to, format_of
from deeptutor_mcp.state.learners import LEDGER_FILE, OWNERS_USER, Learner, user_folder_name
from deeptutor_mcp.state.search_index import index_folder
from deeptutor_mcp.study.ids import item_id_for
from deeptutor_mcp.study.ledger.anki import media_in_use, save_anki_logs
from deeptutor_mcp.study.ledger.changes import CHANGES, Change, add_errand
from deeptutor_mcp.study.ledger.copies import (
    COPY_STATE,
    DELIVERIES,
    ENTRY_COPIES,
    CopyState,
    Delivery,
    EntryCopy,
    copy_state,
)
from deeptutor_mcp.study.ledger.database import LedgerFile, Transaction, Write
from deeptutor_mcp.study.ledger.items import ITEMS, save_former_ids
from deeptutor_mcp.study.ledger.learner import change_learner_settings
from deeptutor_mcp.study.material.anki_progress import BUTTONS
from deeptutor_mcp.study.model import BankQuestion, Card, Item, Mistake
from deeptutor_mcp.upstream.accounts import assign_user, readable_accounts

Row = dict[str, Any]

# These tables have only lost their column `learner`.
_UNCHANGED_TABLES = (
    *("sessions", "anki_notes", "anki_note_types", "checks", "receipts", "documents", "bases"),
    *("category_copies", "course_conversations"),
)
_ITEM_TYPES: dict[str, type[Item]] = {"card": Card, "mistake": Mistake, "question": BankQuestion}
_JSON_COLUMNS = ("options", "tags", "schedule", "sense", "anki")


def split_shared_ledger(settings: Settings, path: Path) -> None:
    """Each learner's ledger appears whole or not at all, and the old file goes last, so a kill loses nothing."""
    is_all_taken = True
    with connection_to(path, "the ledger") as old:
        old.row_factory = sqlite3.Row
        # The one who wrote last comes first, and gets the folder if two rows stand for the same data.
        latest_write = "SELECT max(written_at) FROM subjects WHERE learner = learners.id"
        rows = old.execute(f"SELECT * FROM learners ORDER BY ({latest_write}) DESC") if format_of(old, 1, path) else []
        learners = [dict(row) for row in rows]
        for row in learners:
            _remember_user_id(settings, row)
        for row in learners:
            learner = learner_with_scope(settings, row["scope"], row["user_id"])
            if not learner.ledger_path.exists():
                _write_ledger(old, row, learner)
            with closing(LedgerFile(learner.ledger_path)) as file, file.reading() as ledger:
                is_all_taken &= copy_state(ledger).author == row["author"]
                adopt_media(ledger, learner)
    # Release 0.3 named each search index after a user name. They are built again when they are needed.
    shutil.rmtree(index_folder(settings.state_dir), ignore_errors=True)
    if is_all_taken:
        path.unlink()
    else:
        # Both ledgers followed the same DeepTutor, so `doctor` finds whatever only this one had.
        path.rename(path.with_name(f"set-aside-{path.stat().st_mtime_ns}-{LEDGER_FILE}"))


def require_upgraded(state_dir: Path) -> None:
    """A new ledger must not begin while the old one waits to be taken in."""
    if (state_dir / LEDGER_FILE).exists():
        raise SetupError(f"{state_dir / LEDGER_FILE} is from an earlier release, and has not been upgraded yet.")


def learner_with_scope(settings: Settings, scope: str, user_id: str | None = None) -> Learner:
    """The learner whom an earlier release knew by the DeepTutor, the user name and the workspace."""
    instance, username, workspace = json.loads(scope)[:3]
    if username is None:
        return Learner(settings.state_dir, instance, OWNERS_USER, workspace)
    for account in readable_accounts(settings).values():
        if account.username == username and user_id in (None, account.user_id):
            return Learner(settings.state_dir, instance, account.folder_name, workspace)
    return Learner(settings.state_dir, instance, user_folder_name(user_id, username), workspace)


def adopt_media(ledger: Transaction, learner: Learner) -> None:
    """Move the files that the learner's cards name out of release 0.3's folders.

    Those folders were named by a row number, which a rebuilt ledger could give to another learner. A file is named by
    its content, so it is looked for in all of them.
    """
    folders = sorted((learner.state_dir / "media").glob("[0-9]*"))
    for name in media_in_use(ledger) if folders else ():
        found = next((folder / name for folder in folders if (folder / name).exists()), None)
        if found and not (learner.media_folder / name).exists():
            make_private_folder(learner.media_folder)
            found.rename(learner.media_folder / name)
    for folder in (*folders, learner.state_dir / "media"):
        with suppress(OSError):
            folder.rmdir()


def _remember_user_id(settings: Settings, row: Row) -> None:
    """Release 0.3 kept the id of an account's user in the ledger, where it was lost with the ledger."""
    _, username, _ = json.loads(row["scope"])
    for name, account in readable_accounts(settings).items():
        if row["user_id"] and account.username == username and account.user_id is None:
            assign_user(settings, name, row["user_id"])


def _write_ledger(old: sqlite3.Connection, row: Row, learner: Learner) -> None:
    draft = learner.ledger_path.with_suffix(".upgrading")
    for left_over in learner.folder.glob(f"{draft.name}*"):
        left_over.unlink()
    with closing(LedgerFile(draft)) as file, file.writing(Write(tool="upgrade")) as ledger:
        _LearnersRows(old, row, ledger).copy()
    draft.rename(learner.ledger_path)
    sync_folder(learner.folder)


class _LearnersRows:
    """Copies one learner's rows. Rows keep their numbers, so only what refers to an item changes."""

    def __init__(self, old: sqlite3.Connection, learner: Row, ledger: Transaction) -> None:
        self._old = old
        self._learner = learner
        self._ledger = ledger
        # Each item's new id, by its row number and by each id that release 0.3 had for it.
        self._by_position: dict[int, str] = {}
        self._by_former_id: dict[str, str] = {}

    def copy(self) -> None:
        learner = self._learner
        for table in _UNCHANGED_TABLES:
            self._insert(table, self._rows(table))
        self._copy_items()
        self._copy_reviews()
        self._copy_sessions_and_records()
        self._insert("subjects", [row | {"focus": self._focus(row["focus"])} for row in self._rows("subjects")])
        self._insert(
            "answers", [row | {"mistake": self._by_former_id.get(row["mistake"])} for row in self._rows("answers")]
        )
        shared = [row | {"item_id": self._by_former_id.get(row["key"])} for row in self._rows("shared_cards")]
        self._insert("shared_cards", [row for row in shared if row["item_id"]])
        change_learner_settings(
            self._ledger,
            calendar=learner["calendar"],
            timezone=learner["timezone"],
            is_imported=bool(learner["is_pulled"]),
        )
        state = CopyState(learner["author"], target=learner["target"], is_held=bool(learner["is_held"]))
        state.is_barred = bool(learner["is_barred"])
        # No entry has a stamp yet, so none can count as deleted until it has been seen under one.
        state.must_read_all = True
        COPY_STATE.save(self._ledger, state)
        # The triggers have listed every row. Only what was in the old outbox has yet to be sent.
        CHANGES.delete(self._ledger)
        self._copy_outbox()
        self._plan_fetching_transcripts()

    def _rows(self, table: str, order: str = "rowid") -> list[Row]:
        query = f"SELECT * FROM {table} WHERE learner = ? ORDER BY {order}"
        return [dict(row) for row in self._old.execute(query, (self._learner["id"],))]

    def _insert(self, table: str, rows: list[Row]) -> None:
        """Insert the cells that the new table has a column for."""
        if rows:
            columns = [
                name
                for name in self._ledger.column(f"SELECT name FROM pragma_table_info('{table}')")
                if name in rows[0]
            ]
            cells = ", ".join(f":{name}" for name in columns)
            self._ledger.db.executemany(f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({cells})", rows)

    def _copy_items(self) -> None:
        rows = self._rows("items")
        copies = {row["item_id"]: row for row in self._rows("entry_copies")}
        own_numbers = {row[name] for row in rows if row["kind"] != "question" for name in ("number", "former_number")}
        for row in rows:
            is_question = row["kind"] == "question"
            if not is_question:
                item_id = item_id_for(row["kind"], row["key"])
            elif row["number"] is None:
                # DeepTutor has given this question's number to another entry, so it no longer has the question.
                continue
            else:
                item_id = f"q-{row['number']}" if row["number"] in own_numbers else str(row["number"])
            ITEMS.save(self._ledger, _item_in(row, item_id))
            former_ids = [row["local_id"]] if is_question else [row["local_id"], row["number"], row["former_number"]]
            save_former_ids(self._ledger, item_id, None if is_question else row["key"], former_ids)
            self._by_position[row["id"]] = item_id
            self._by_former_id |= {str(each): item_id for each in (row["key"], row["local_id"], row["number"]) if each}
            if row["id"] in copies:
                self._copy_entry(row, copies[row["id"]])
                self._save_delivery("item", row["id"], item_id, row["subject_id"])

    def _copy_entry(self, item: Row, old: Row) -> None:
        copy = EntryCopy(item["id"], old["entry_id"], reviews=old["reviews"], lapses=old["lapses"])
        copy.is_resolved = bool(old["is_resolved"])
        copy.conversation_id = old["conversation_id"]
        if item["kind"] == "question":
            copy.question_key = item["key"]
        else:
            copy.material_id = f"study-{item['subject_id']}-{item['kind']}s"
        ENTRY_COPIES.save(self._ledger, copy)

    def _copy_reviews(self) -> None:
        """One item's reviews at a time, since a large deck has a million. Anki's become the item's log."""
        unsent = defaultdict(list)
        for operation in self._rows("outbox"):
            details = json.loads(operation["details"])
            if operation["kind"] == "review":
                unsent[details["review"]].append(details["is_correction"])
        query = "SELECT * FROM reviews WHERE learner = ? ORDER BY item_id, position, id"
        for position, group in groupby(self._old.execute(query, (self._learner["id"],)), lambda row: row["item_id"]):
            if position not in self._by_position:
                continue
            item_id = self._by_position[position]
            reviews: list[Row] = [dict(row, item_id=item_id, session_day_id=row["sitting_id"]) for row in group]
            for review in reviews:
                # Which review a correction replaced was not kept. Only a waiting one needs to be known as such.
                review["replaces"] = 0 if any(unsent.get(review["id"], ())) else None
            from_anki = [review for review in reviews if review["source"] == "anki"]
            if from_anki:
                log = [_log_row(review) for review in from_anki]
                save_anki_logs(self._ledger, {item_id: json.dumps(log, separators=(",", ":"))})
            self._insert("reviews", [review for review in reviews if review["source"] != "anki" or review["was_due"]])
            first_unsent = min((review["id"] for review in reviews if review["id"] in unsent), default=None)
            last_sent = max(review["id"] for review in reviews) if first_unsent is None else first_unsent - 1
            copy = ENTRY_COPIES.first(self._ledger, "item_position = :position", position=position) or EntryCopy(
                position
            )
            copy.last_review_id = last_sent
            ENTRY_COPIES.save(self._ledger, copy)

    def _copy_sessions_and_records(self) -> None:
        self._insert("session_days", [row | {"is_imported": row["is_pulled"]} for row in self._rows("sittings")])
        records = [
            row | {"session_day_id": row["sitting_id"]} for row in self._rows("records") if row["kind"] != "bookkeeping"
        ]
        self._insert("records", records)
        for row in records:
            if row["remote_id"]:
                self._save_delivery("record", row["key"], row["key"], row["subject_id"], row["remote_id"])
        for row in self._rows("notebook_copies", "created_at DESC"):
            self._save_delivery("subject", row["subject_id"], row["subject_id"], row["subject_id"], row["id"])
        parts = [row | {"lines": row["undelivered_lines"] or "[]"} for row in self._rows("transcript_parts")]
        self._insert("transcript_parts", parts)
        for row in parts:
            self._save_delivery("transcript", row["id"], row["conversation_id"], row["first_subject"])

    def _focus(self, stored: str) -> str:
        focus = json.loads(stored)
        ids = self._by_position
        focus["places"] = [place | {"card": ids[place["card"]]} for place in focus["places"] if place["card"] in ids]
        focus["queued"] = [ids[card] for card in focus["queued"] if card in ids]
        focus["resting"] = {ids[int(card)]: since for card, since in focus["resting"].items() if int(card) in ids}
        return json.dumps(focus)

    def _save_delivery(self, kind: str, key: object, name: str, subject_id: str, remote_id: str | None = None) -> None:
        DELIVERIES.save(self._ledger, Delivery(kind, key, name, subject_id, remote_id=remote_id))

    def _copy_outbox(self) -> None:
        for operation in self._rows("outbox"):
            change = self._change_for(operation, json.loads(operation["details"]))
            if change is None:
                continue
            kind, key, name, subject_id, details = change
            if kind in ("item", "record", "transcript"):
                # An attempt whose reply was lost may have delivered it.
                statement = "INSERT OR IGNORE INTO deliveries VALUES (:kind, :key, :name, :subject, NULL, NULL, 0)"
                self._ledger.run(statement, kind=kind, key=key, name=name, subject=subject_id)
            about_the_write = {
                name: operation[name] for name in ("write_id", "client", "tool", "at", "attempts", "tried_at")
            }
            CHANGES.delete(self._ledger, "kind = :kind AND key = :key", kind=kind, key=key)
            CHANGES.save(
                self._ledger,
                Change(
                    *(kind, key, name, subject_id, details),
                    **about_the_write,
                    is_bulk=operation["lane"] == _BULK_LANE,
                    has_failed=bool(operation["has_failed"]),
                    reason=operation["reason"] or "",
                    number=0,
                ),
            )

    def _change_for(self, operation: Row, details: Row) -> tuple[Any, object, str, str, Row] | None:
        """The kind, key, name, subject id and details of the change that an operation stands for, if any."""
        # What was erased has no row, so its change gets a key that no row can have.
        unused_key = -operation["id"]
        match operation["kind"]:
            case "item" | "review":
                position = details.get("item") or self._old_cell("reviews", "item_id", details["review"])
                return (
                    ("item", position, self._by_position[position], "", {}) if position in self._by_position else None
                )
            case "erase_item":
                item_id = item_id_for(details["key"].partition("-")[0], details["key"])
                save_former_ids(self._ledger, item_id, details["key"], ())
                return "item", unused_key, item_id, "", {}
            case "subject" | "focus" | "erase_subject" | "merge":
                subject_id = details.get("subject") or details["source"]
                return "subject", subject_id, subject_id, subject_id, {}
            case "record":
                key = self._old_cell("records", "key", details["record"])
                return (
                    ("record", key, key, self._old_cell("records", "subject_id", details["record"]), {})
                    if key
                    else None
                )
            case "erase_record":
                return "record", details["key"], details["key"], details["subject"], {}
            case "practice":
                return "practice", details["sitting"], "", "", {}
            case "transcript":
                name = self._old_cell("transcript_parts", "conversation_id", details["part"])
                return ("transcript", details["part"], name, "", {}) if name else None
            case "erase_transcript":
                return "transcript", unused_key, details["conversation"], "", {}
            case "grade":
                return "grade", details["answer"], operation["target"].removeprefix("check "), "", {}
            case "void":
                return "void", unused_key, details["check"], "", details
            case "find_points" if "item" in details:
                item = {"item": self._by_position.get(details["item"], "")}
                return "find_points", unused_key, operation["target"], "", details | item
            case "find_points":
                return "find_points", unused_key, operation["target"], "", details | {"session_day": details["sitting"]}
        call = {"step": "call", "tool": operation["tool"], "at": operation["at"]}
        return "upgrade", operation["write_id"], "calls", "", details | call

    def _old_cell(self, table: str, column: str, row_id: int) -> Any:
        row = self._old.execute(f"SELECT {column} FROM {table} WHERE id = ?", (row_id,)).fetchone()
        return row and row[0]

    def _plan_fetching_transcripts(self) -> None:
        """Release 0.3 left a transcript's lines in DeepTutor alone."""
        sessions = {row["session"] for row in self._rows("transcript_parts") if not row["undelivered_lines"]}
        sessions |= {row["session"] for row in self._rows("sittings") if row["has_unread_transcript"]}
        add_errand(self._ledger, "upgrade", "after 0.3", step="after 0.3", sessions=sorted(filter(None, sessions)))


_BULK_LANE = 2
_ADAPTERS = {kind: TypeAdapter(item_type) for kind, item_type in _ITEM_TYPES.items()}


def _item_in(row: Row, item_id: str) -> Item:
    cells = row | {name: json.loads(row[name]) for name in _JSON_COLUMNS if row[name]}
    cells |= {"id": item_id, "position": row["id"], "explanation": row["note"], "session_day_id": row["sitting_id"]}
    cells["day"] = date.fromisoformat(row["day"])
    if row["kind"] == "card":
        # A card's key was "card-<the subject that it was added to>-…".
        cells["first_subject_id"] = row["key"][5:15]
    return _ADAPTERS[row["kind"]].validate_python(
        {each.name: cells[each.name] for each in fields(_ITEM_TYPES[row["kind"]])}
    )


def _log_row(review: Row) -> list[int | None]:
    details = json.loads(review["anki_log"] or "null") or [None] * 5
    return [round(review["at"] * 1000), BUTTONS[review["result"]], *details]
