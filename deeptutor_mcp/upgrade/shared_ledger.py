"""Splits the one ledger (study database) of release 0.3 into a ledger for each learner.

`old` is the database of 0.3. Its sittings are now session days, and the operations in its outbox, which waited to be
sent to DeepTutor, are now changes. An item's `number` was its entry id in DeepTutor.
"""

import json
import shutil
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import groupby, takewhile
from operator import itemgetter
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from deeptutor_mcp.files import sync_folder
from deeptutor_mcp.settings import Settings
from deeptutor_mcp.state.database import connection_to, version_of
from deeptutor_mcp.state.search_index import index_folder
from deeptutor_mcp.study.ids import item_id_for
from deeptutor_mcp.study.ledger.anki import save_anki_logs
from deeptutor_mcp.study.ledger.changes import CHANGES, add_errand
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
from deeptutor_mcp.study.ledger.reviews import REVIEWS, reviews_of
from deeptutor_mcp.study.material.anki_progress import BUTTONS, anki_log_for
from deeptutor_mcp.study.model import BankQuestion, Card, Item, Mistake
from deeptutor_mcp.study.scheduler import replay
from deeptutor_mcp.upgrade.earlier_entries import focus_in
from deeptutor_mcp.upgrade.earlier_files import JOURNAL
from deeptutor_mcp.upgrade.places import SECOND_LEDGER_PATTERN, adopt_media, delete_adopted_media, learner_with_scope
from deeptutor_mcp.upstream.accounts import assign_user, readable_accounts

Row = dict[str, Any]

# These tables have only lost their column `learner`.
_UNCHANGED_TABLES = (
    *("sessions", "anki_notes", "anki_note_types", "checks", "receipts", "documents", "bases"),
    *("category_copies", "course_conversations"),
)
_ITEM_ADAPTERS: dict[str, TypeAdapter[Item]] = {each.kind: TypeAdapter(each) for each in (Card, Mistake, BankQuestion)}
_JSON_COLUMNS = ("options", "tags", "schedule", "sense", "anki")
_BULK_LANE = 2
# An administrator's account had a row of its own, although it shares the owner's data. Of two such rows the first
# becomes the ledger, so a row with undelivered writes comes first, and then the one that was written last.
_LEARNERS = """
SELECT * FROM learners ORDER BY id IN (SELECT learner FROM outbox) DESC,
(SELECT max(written_at) FROM subjects WHERE learner = learners.id) DESC
"""


def split_shared_ledger(settings: Settings, path: Path) -> None:
    """Write each learner's ledger, and only then delete the old file, so that a kill at any point loses nothing."""
    adopted_media = []
    with connection_to(path, "the ledger") as old:
        has_tables = version_of(old, 1, path) == 1
        old.row_factory = lambda cursor, cells: dict(sqlite3.Row(cursor, cells))
        rows = old.execute(_LEARNERS).fetchall() if has_tables else []
        for row in rows:
            _remember_user_id(settings, row)
        for row in rows:
            learner = learner_with_scope(settings, row["scope"], row["user_id"])
            if not learner.ledger_path.exists():
                _write_ledger(old, row, learner.ledger_path)
            with closing(LedgerFile(learner.ledger_path)) as file, file.writing() as ledger:
                # A ledger that was made from this row has the row's `author` as its `review_salt`.
                if copy_state(ledger).review_salt != row["author"]:
                    _write_ledger(old, row, learner.folder / SECOND_LEDGER_PATTERN.replace("*", row["author"]))
                    _LearnersRows(old, row, ledger).join()
                adopted_media += adopt_media(ledger, learner, likeliest_folder=str(row["id"]))
    # Release 0.3 named each search index after a user name. They are built again when they are needed.
    shutil.rmtree(index_folder(settings.state_dir), ignore_errors=True)
    path.unlink()
    delete_adopted_media(settings.state_dir, adopted_media)


def _remember_user_id(settings: Settings, row: Row) -> None:
    """Move DeepTutor's id for the learner's user into their account, where it outlives the ledger."""
    _, username, _ = json.loads(row["scope"])
    for name, account in readable_accounts(settings).items():
        if row["user_id"] and account.username == username and account.user_id is None:
            assign_user(settings, name, row["user_id"])


def _write_ledger(old: sqlite3.Connection, row: Row, path: Path) -> None:
    draft = path.with_name("upgrading")
    for left_over in path.parent.glob(f"{draft.name}*"):
        left_over.unlink()
    with closing(LedgerFile(draft)) as file, file.writing(Write(tool="upgrade")) as ledger:
        _LearnersRows(old, row, ledger).copy()
    # SQLite would apply a log that a lost ledger has left behind to the new file.
    for left_over in path.parent.glob(f"{path.name}-*"):
        left_over.unlink()
    draft.rename(path)
    sync_folder(path.parent)


class _LearnersRows:
    """Copies one learner's rows. Rows keep their numbers, so only what refers to an item changes."""

    def __init__(self, old: sqlite3.Connection, learner: Row, ledger: Transaction) -> None:
        self._old = old
        self._learner = learner
        self._ledger = ledger
        # A question without a number is no longer in DeepTutor, which has given that number to another entry.
        self._items = [row for row in self._rows("items") if row["kind"] != "question" or row["number"]]
        # Each item's new id, by its row number.
        self._ids = {
            row["id"]: str(row["number"]) if row["kind"] == "question" else item_id_for(row["kind"], row["key"])
            for row in self._items
        }

    def copy(self) -> None:
        learner = self._learner
        for table in _UNCHANGED_TABLES:
            self._insert(table, self._rows(table))
        self._copy_items()
        self._save_former_ids()
        self._copy_reviews()
        self._copy_sessions_and_records()
        for row in self._rows("subjects"):
            row["focus"] = focus_in(json.loads(row["focus"]), self._ids.get).model_dump_json()
            self._insert("subjects", [row])
        new_ids = {str(row[name]): self._ids[row["id"]] for row in self._items for name in ("local_id", "number")}
        answers = self._rows("answers")
        for row in answers:
            row["mistake"] = new_ids.get(row["mistake"], row["mistake"])
        self._insert("answers", answers)
        shared_cards = [row | {"item_id": item_id_for("card", row["key"])} for row in self._rows("shared_cards")]
        self._insert("shared_cards", shared_cards)
        change_learner_settings(
            self._ledger, calendar=learner["calendar"], timezone=learner["timezone"], is_imported=learner["is_pulled"]
        )
        # `must_read_all`: a missing entry can count as deleted only after DeepTutor has been seen to have it.
        state = CopyState(author=learner["author"], review_salt=learner["author"], must_read_all=True)
        state.target = learner["target"]
        COPY_STATE.save(self._ledger, replace(state, is_held=learner["is_held"], is_barred=learner["is_barred"]))
        # The triggers have listed every row. Only what was in the old outbox has yet to be sent.
        CHANGES.delete(self._ledger)
        for operation in self._rows("outbox"):
            self._copy_operation(operation, json.loads(operation["details"]))
        add_errand(self._ledger, "upgrade", "after 0.3", step="after 0.3")

    def join(self) -> None:
        """Give these rows' item ids to the learner's other ledger, and have that ledger import DeepTutor's data."""
        self._save_former_ids()
        change_learner_settings(self._ledger, is_imported=False)

    def _rows(self, table: str, order: str = "rowid") -> list[Row]:
        return list(self._each_row(table, order))

    def _each_row(self, table: str, order: str) -> Iterator[Row]:
        return self._old.execute(f"SELECT * FROM {table} WHERE learner = ? ORDER BY {order}", (self._learner["id"],))

    def _row(self, table: str, row_id: int) -> Row:
        """The row with this id, or an empty one if it has been erased."""
        return self._old.execute(f"SELECT * FROM {table} WHERE id = ?", (row_id,)).fetchone() or {}

    def _insert(self, table: str, rows: list[Row]) -> None:
        """Insert the cells that the new table has a column for."""
        if rows:
            all_columns = self._ledger.column(f"SELECT name FROM pragma_table_info('{table}')")
            columns = [name for name in all_columns if name in rows[0]]
            cells = ", ".join(f":{name}" for name in columns)
            self._ledger.db.executemany(f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({cells})", rows)

    def _copy_items(self) -> None:
        copies = {row["item_id"]: row for row in self._rows("entry_copies")}
        for row in self._items:
            item = ITEMS.save(self._ledger, _item_in(row, self._ids[row["id"]]))
            if item.position in copies:
                ENTRY_COPIES.save(self._ledger, _entry_copy_in(copies[item.position], row))
                DELIVERIES.save(self._ledger, Delivery("item", item.position, item.id, item.subject_id))

    def _save_former_ids(self) -> None:
        """Keep each item's old ids working. A number that DeepTutor gave out twice goes to its latest holder."""
        numbers = {row["number"] for row in self._items}
        for row in self._items:
            former_ids = [row["local_id"], row["number"]]
            if row["former_number"] not in numbers:
                former_ids.append(row["former_number"])
            if row["kind"] != "question":
                save_former_ids(self._ledger, self._ids[row["id"]], row["key"], former_ids)

    def _copy_reviews(self) -> None:
        """Copy one item's reviews at a time, since a large deck has a million."""
        # By review id, the operation that has yet to send that review.
        unsent = {json.loads(row["details"])["review"]: row for row in self._rows("outbox") if row["kind"] == "review"}
        clients = {row["id"]: row["client"] for row in self._rows("sittings")}
        for position, group in groupby(self._each_row("reviews", "item_id, position, id"), itemgetter("item_id")):
            if position in self._ids:
                self._copy_reviews_of(position, list(group), unsent, clients)

    def _copy_reviews_of(
        self, position: int, reviews: list[Row], unsent: dict[int, Row], clients: dict[int, str]
    ) -> None:
        item_id = self._ids[position]
        for review in reviews:
            # Release 0.3 had no result "hard", and stored Anki's and DeepTutor's Hard as "with_help".
            if review["result"] == "with_help" and review["source"] in ("anki", "deeptutor"):
                review["result"] = "hard"
        log = [_anki_log_row(review) for review in reviews if review["source"] == "anki"]
        if log:
            save_anki_logs(self._ledger, [anki_log_for(item_id, json.dumps(log, separators=(",", ":")), time.time())])
        reviews = [each for each in reviews if each["source"] != "anki"]
        for review in reviews:
            review |= {"item_id": item_id, "session_day_id": review["sitting_id"], "replaces": None}
            review["client"] = clients.get(review["sitting_id"], "")
            if review["id"] in unsent:
                # DeepTutor recognises a resent review only if its text is the same, and the text names the client.
                review["client"] = unsent[review["id"]]["client"]
                # 0 stands for an unknown review, as 0.3 did not keep which one. Sending only checks for None.
                review["replaces"] = 0 if json.loads(unsent[review["id"]]["details"])["is_correction"] else None
        self._insert("reviews", reviews)
        if any(review["source"] in ("chat", "deeptutor") for review in reviews):
            _pin_schedule(self._ledger, position)
        from_chats = sorted(review["id"] for review in reviews if review["source"] == "chat")
        sent = list(takewhile(lambda review_id: review_id not in unsent, from_chats))
        if sent:
            copy = ENTRY_COPIES.get(self._ledger, position) or EntryCopy(position)
            ENTRY_COPIES.save(self._ledger, replace(copy, last_review_id=sent[-1]))

    def _copy_sessions_and_records(self) -> None:
        sittings = self._rows("sittings")
        self._insert("session_days", [row | {"is_imported": row["is_pulled"]} for row in sittings])
        records = [row for row in self._rows("records") if row["kind"] != "bookkeeping"]
        self._insert("records", [row | {"session_day_id": row["sitting_id"]} for row in records])
        parts = self._rows("transcript_parts")
        self._insert("transcript_parts", [row | {"lines": row["undelivered_lines"] or "[]"} for row in parts])
        deliveries = [Delivery("transcript", row["id"], row["conversation_id"], row["first_subject"]) for row in parts]
        for row in records:
            deliveries.append(Delivery("record", row["key"], row["key"], row["subject_id"], remote_id=row["remote_id"]))
        # Of two notebooks for one subject, the older is saved last and so stays.
        for row in self._rows("notebook_copies", "created_at DESC"):
            subject_id = row["subject_id"]
            deliveries.append(Delivery("subject", subject_id, subject_id, subject_id, remote_id=row["id"]))
        DELIVERIES.save_all(self._ledger, deliveries)

    def _copy_operation(self, operation: Row, details: Row) -> None:
        """List the change that an operation stands for. An operation on a row that was erased since needs none."""
        add = partial(self._add_change, operation)
        # What was erased has no row, so its change gets a key that no row can have.
        unused_key = -operation["id"]
        match operation["kind"]:
            case "item" | "review":
                position = details.get("item") or self._row("reviews", details["review"]).get("item_id", 0)
                if position in self._ids:
                    add("item", position, self._ids[position], self._row("items", position)["subject_id"])
            case "erase_item":
                item_id = item_id_for(details["key"].partition("-")[0], details["key"])
                save_former_ids(self._ledger, item_id, details["key"], ())
                add("item", unused_key, item_id)
            case "focus":
                for position in self._cards_to_refile(details["subject"]):
                    add("item", position, self._ids[position], details["subject"])
            case "subject" | "erase_subject" | "merge":
                subject_id = details.get("subject") or details["source"]
                add("subject", subject_id, subject_id, subject_id)
            case "record":
                record = self._row("records", details["record"])
                if record:
                    add("record", record["key"], record["key"], record["subject_id"])
            case "erase_record":
                add("record", details["key"], details["key"], details["subject"])
            case "practice":
                add("practice", details["sitting"])
            case "transcript":
                part = self._row("transcript_parts", details["part"])
                if part:
                    add("transcript", part["id"], part["conversation_id"], part["first_subject"])
            case "erase_transcript":
                add("transcript", unused_key, details["conversation"])
            case "grade":
                add("grade", details["answer"], operation["target"].removeprefix("check "))
            case "void":
                add("void", unused_key, details["check"], details=details)
            case "find_points":
                if "item" in details:
                    details["item"] = self._ids.get(details["item"], "")
                else:
                    details["session_day"] = details["sitting"]
                add("find_points", unused_key, operation["target"], details=details)
            case "earlier_write":
                details |= {"step": "call", "tool": operation["tool"], "at": operation["at"]}
                add("upgrade", operation["write_id"], JOURNAL, details=details)

    def _cards_to_refile(self, subject_id: str) -> set[int]:
        """The cards that are in the subject's focus but not in its focus category in DeepTutor, or the reverse."""
        subjects = [row for row in self._rows("subjects") if row["id"] == subject_id]
        in_focus = {place["card"] for row in subjects for place in json.loads(row["focus"])["places"]}
        filed = {row["item_id"] for row in self._rows("entry_copies") if row["is_in_focus"]}
        return (in_focus ^ filed) & {row["id"] for row in self._items if row["subject_id"] == subject_id}

    def _add_change(
        self, operation: Row, kind: str, key: object, name: str = "", subject_id: str = "", details: Row | None = None
    ) -> None:
        if kind in ("item", "record", "transcript") and DELIVERIES.get(self._ledger, kind, key) is None:
            # An attempt whose reply was lost may have delivered the row.
            DELIVERIES.save(self._ledger, Delivery(kind, key, name, subject_id))
        CHANGES.delete(self._ledger, "kind = :kind AND key = :key", kind=kind, key=key)
        change = operation | {"kind": kind, "key": key, "name": name, "subject_id": subject_id}
        change["details"] = json.dumps(details or {})
        change["is_bulk"] = operation["lane"] == _BULK_LANE
        change["reason"] = operation["reason"] or ""
        self._insert("changes", [change])


def _pin_schedule(ledger: Transaction, position: int) -> None:
    """Where today's rules would give the item another schedule than 0.3's did, make a snapshot of its last review."""
    item = ITEMS.get(ledger, position)
    standing = [review for review in reviews_of(ledger, item) if not review.is_void] if item else []
    if item and standing and replay(standing) != item.schedule:
        REVIEWS.save(ledger, replace(standing[-1], snapshot=item.schedule))


def _item_in(row: Row, item_id: str) -> Item:
    cells = row | {name: json.loads(row[name]) for name in _JSON_COLUMNS if row[name]}
    cells |= {"id": item_id, "position": row["id"], "explanation": row["note"], "session_day_id": row["sitting_id"]}
    # A card's key was "card-<the subject that it was added to>-…".
    cells["first_subject_id"] = row["key"][5:15]
    # The adapter passes over the cells that the type has no field for.
    return _ITEM_ADAPTERS[row["kind"]].validate_python(cells)


def _entry_copy_in(row: Row, item: Row) -> EntryCopy:
    is_question = item["kind"] == "question"
    return EntryCopy(
        item["id"],
        row["entry_id"],
        question_key=item["key"] if is_question else "",
        material_id="" if is_question else f"study-{item['subject_id']}-{item['kind']}s",
        reviews=row["reviews"],
        lapses=row["lapses"],
        is_resolved=bool(row["is_resolved"]),
        conversation_id=row["conversation_id"],
    )


def _anki_log_row(review: Row) -> list[int | None]:
    details = json.loads(review["anki_log"] or "null") or [None] * 5
    return [round(review["at"] * 1000), BUTTONS[review["result"]], *details]
