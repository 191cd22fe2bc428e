"""What the ledger knows of its copy in DeepTutor: which rows were delivered, under which ids, and under which stamp.

An "entry" is a card's or a mistake's copy in DeepTutor's Question Bank, which groups entries by "material".
The "stamp" is a counter that each delivery raises, here and in DeepTutor. A DeepTutor that shows an older stamp was
restored from a backup, and has lost what came later. `publish/stamp.py` has the details.
"""

import secrets
import time
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from deeptutor_mcp.study.days import DAY_SECONDS
from deeptutor_mcp.study.ledger.changes import CopiedKind, has_change
from deeptutor_mcp.study.ledger.database import Transaction
from deeptutor_mcp.study.ledger.table import AMONG, Table, as_list

# For this long after its last write, another installation counts as still writing.
OTHER_INSTALLATION_SECONDS = 7 * DAY_SECONDS

# `changed` is a view of the table `changes`. Inserting into it queues a row, in place of its earlier change.
_SEND_AGAIN = "INSERT INTO changed SELECT kind, key, name, subject_id FROM deliveries"


def new_author() -> str:
    return secrets.token_hex(4)


class EntryCounts(NamedTuple):
    total: int = 0
    # Answered wrongly, and not marked resolved.
    unresolved: int = 0


@dataclass
class CopyState:
    # A random id, which tells this ledger's stamp and entries from another installation's.
    author: str = field(default_factory=new_author)
    # Goes into the request id of each review. A restored ledger gets a new author, and must repeat the same ids.
    review_salt: str = field(default_factory=new_author)
    # The stamp that DeepTutor should show. 0 until the first delivery.
    stamp: int = 0
    # The stamp that a delivery under way will set. After a crash, DeepTutor may show this one.
    next_stamp: int = 0
    # The address and the owner's user name at which DeepTutor has the copy.
    target: str | None = None
    # Delivery is paused: the settings name a DeepTutor that lacks the copy, and the owner has not confirmed the move.
    is_held: bool = False
    # DeepTutor bars this user from notebooks and imported chats.
    is_barred: bool = False
    # DeepTutor's counts may hide a change, so the next comparison with DeepTutor must read every entry.
    must_read_all: bool = False
    # By author, the stamps of other ledgers as they were last seen, and when one of them last moved.
    other_stamps: dict[str, int] = field(default_factory=dict)
    other_wrote_at: float = 0
    # The materials in which DeepTutor holds study entries that this ledger never had.
    unknown_entries: set[str] = field(default_factory=set)
    # By material, how far DeepTutor's counts exceeded the ledger's when its entries were last read.
    surplus: dict[str, EntryCounts] = field(default_factory=dict)
    # By day in UTC, how many of DeepTutor's reviews the ledger has accounted for.
    reviews_by_day: dict[str, int] = field(default_factory=dict)
    id: int = 1

    def is_shared(self, now: float) -> bool:
        """Whether another installation is writing to the same DeepTutor."""
        return self.other_wrote_at > 0 and abs(now - self.other_wrote_at) < OTHER_INSTALLATION_SECONDS

    def count_reviews(self, at: float, count: int) -> None:
        """Add `count` to the number of reviews that DeepTutor should show for the day of `at`. It may be negative."""
        day = time.strftime("%Y-%m-%d", time.gmtime(at))
        self.reviews_by_day[day] = max(0, self.reviews_by_day.get(day, 0) + count)


@dataclass
class Delivery:
    """The last delivery of a row, or of its erasure. The first four fields are those of its Change."""

    kind: str
    key: Any
    name: str
    subject_id: str
    # The stamp under which DeepTutor was seen to have it. None if it has not been seen under any.
    stamp: int | None = None
    # DeepTutor's id for a subject's notebook or for a record.
    remote_id: str | None = None
    # The row was imported from DeepTutor, where another ledger or an earlier release had put it.
    is_adopted: bool = False


@dataclass
class EntryCopy:
    """An item's entry in the Question Bank."""

    item_position: int
    # None while DeepTutor has no such entry.
    entry_id: int | None = None
    # For one of DeepTutor's own questions, what tells it from a question that gets its number after a restore.
    question_key: str = ""
    # For a card or a mistake, the material that DeepTutor counts it under.
    material_id: str = ""
    # How many of DeepTutor's reviews, and of its lapses, the ledger has accounted for.
    reviews: int = 0
    lapses: int = 0
    is_resolved: bool = False
    conversation_id: str = ""
    # The ledger's reviews up to this id have been offered to DeepTutor.
    last_review_id: int = 0


@dataclass
class CategoryCopy:
    # What the category is for, so that it is found after the learner has renamed it.
    purpose: str
    category_id: int
    # The name that we gave it.
    name: str


COPY_STATE = Table("copy_state", CopyState)
DELIVERIES = Table("deliveries", Delivery, key=("kind", "key"))
ENTRY_COPIES = Table("entry_copies", EntryCopy, key=("item_position",))
CATEGORY_COPIES = Table("category_copies", CategoryCopy, key=("purpose",))


def copy_state(ledger: Transaction) -> CopyState:
    return COPY_STATE.first(ledger) or CopyState()


def change_copy_state(ledger: Transaction, /, **changes: Any) -> None:
    COPY_STATE.save(ledger, replace(copy_state(ledger), **changes))


def is_adopted(ledger: Transaction, kind: str, key: object) -> bool:
    delivery = DELIVERIES.get(ledger, kind, key)
    return delivery is not None and delivery.is_adopted


def was_erased(ledger: Transaction, kind: CopiedKind, key: str) -> bool:
    """Whether a row that the ledger lacks was erased. If so, a delivery or a change of the row is still on record."""
    return DELIVERIES.get(ledger, kind, key) is not None or has_change(ledger, kind, key)


def remote_id_of(ledger: Transaction, kind: str, key: object) -> str | None:
    delivery = DELIVERIES.get(ledger, kind, key)
    return delivery.remote_id if delivery else None


def notebook_ids(ledger: Transaction) -> dict[str, str]:
    """By subject id, the notebook that the subject was last written to."""
    rows = ledger.run("SELECT key, remote_id FROM deliveries WHERE kind = 'subject' AND remote_id != ''")
    return dict(rows.fetchall())


def save_notebook_id(ledger: Transaction, subject_id: str, notebook_id: str) -> None:
    statement = "UPDATE deliveries SET remote_id = :notebook WHERE kind = 'subject' AND key = :subject"
    ledger.run(statement, subject=subject_id, notebook=notebook_id)


def erased_item_ids(ledger: Transaction) -> set[str]:
    """The ids of the items that were erased here, whether or not their entries in DeepTutor are deleted yet."""
    # In both tables, an item's `key` is its position and its `name` is its id.
    known = (
        "SELECT key, name FROM deliveries WHERE kind = 'item' UNION SELECT key, name FROM changes WHERE kind = 'item'"
    )
    return set(ledger.column(f"SELECT name FROM ({known}) WHERE key NOT IN (SELECT position FROM items)"))


def never_delivered_item_ids(ledger: Transaction) -> list[str]:
    delivered = "SELECT key FROM deliveries WHERE kind = 'item'"
    return ledger.column(f"SELECT name FROM changes WHERE kind = 'item' AND key NOT IN ({delivered})")


def confirm_entries(ledger: Transaction, positions: Iterable[int], stamp: int) -> None:
    """Record that DeepTutor was seen to have these items under this stamp, unless an earlier stamp covers them."""
    statement = f"UPDATE deliveries SET stamp = :stamp WHERE kind = 'item' AND stamp IS NULL AND key IN {AMONG}"
    ledger.run(statement, stamp=stamp, among=as_list(positions))


def send_again_after(ledger: Transaction, stamp: int) -> None:
    """Queue again all that was delivered after `stamp`. A restore has taken DeepTutor back to that stamp."""
    is_lost = "(stamp IS NULL OR stamp > :stamp)"
    lost_items = f"SELECT key FROM deliveries WHERE kind = 'item' AND {is_lost}"
    ledger.run(f"UPDATE entry_copies SET entry_id = NULL WHERE item_position IN ({lost_items})", stamp=stamp)
    ledger.run(f"{_SEND_AGAIN} WHERE {is_lost}", stamp=stamp)


def doubt_every_entry(ledger: Transaction) -> None:
    """Clear each entry's stamp. An entry that is then found missing is sent again, and not taken as deleted."""
    ledger.run("UPDATE deliveries SET stamp = NULL WHERE kind = 'item'")


def send_notebooks_and_chats_again(ledger: Transaction) -> None:
    """Queue all that this ledger has sent, except items, because another ledger may have changed those copies."""
    ledger.run(f"{_SEND_AGAIN} WHERE kind != 'item' AND NOT is_adopted")


def adopt_every_delivery(ledger: Transaction) -> None:
    """Treat all that is in DeepTutor as if it had been imported from there, and not sent by this ledger."""
    ledger.run("UPDATE deliveries SET is_adopted = 1")


def send_records_again(ledger: Transaction, subject_id: str, already_there: Iterable[str]) -> None:
    """Queue the subject's records for its new notebook, except those whose keys are in `already_there`."""
    ledger.run(
        "INSERT INTO changed SELECT 'record', key, key, subject_id FROM records "
        f"WHERE subject_id = :subject AND key NOT IN {AMONG} ORDER BY position",
        subject=subject_id,
        among=as_list(already_there),
    )


def entry_id_of(ledger: Transaction, item_position: int) -> int | None:
    copy = ENTRY_COPIES.get(ledger, item_position)
    return copy.entry_id if copy else None


def save_entry_as_gone(ledger: Transaction, item_position: int) -> None:
    ledger.run("UPDATE entry_copies SET entry_id = NULL WHERE item_position = :position", position=item_position)


def entry_ids_of_session(ledger: Transaction, session: str) -> list[int]:
    """The entry ids of the items that were made in this session. Items that DeepTutor lacks are left out."""
    joined = "items JOIN entry_copies ON item_position = position"
    return ledger.column(f"SELECT entry_id FROM {joined} WHERE session = :session AND entry_id", session=session)


def copies_in_material(ledger: Transaction, material_id: str) -> list[EntryCopy]:
    """The entries that DeepTutor has under this material. An empty id gives DeepTutor's own questions."""
    return ENTRY_COPIES.where(ledger, "material_id = :id AND entry_id IS NOT NULL", id=material_id)


def entry_counts_by_material(ledger: Transaction) -> dict[str, EntryCounts]:
    """The counts that DeepTutor should show. Its own questions are under an empty material id."""
    # The test of subject_id and the CROSS JOIN are for speed: they make SQLite start from an index of the items.
    unresolved = (
        "SELECT item_position FROM items CROSS JOIN entry_copies ON item_position = position "
        "WHERE subject_id IN (SELECT id FROM subjects UNION SELECT '') AND kind IN ('mistake', 'question') "
        "AND was_answered_wrongly AND NOT entry_copies.is_resolved"
    )
    rows = ledger.run(
        f"SELECT material_id, count(*), sum(item_position IN ({unresolved})) FROM entry_copies "
        "WHERE entry_id IS NOT NULL GROUP BY material_id"
    )
    return {material_id: EntryCounts(total, unresolved) for material_id, total, unresolved in rows}


def card_entry_ids(ledger: Transaction, subject_id: str, *, reviewed_only: bool) -> list[int]:
    return ledger.column(
        "SELECT entry_id FROM items JOIN entry_copies ON item_position = position WHERE subject_id = :subject "
        "AND kind = 'card' AND deleted_at IS NULL AND entry_id IS NOT NULL AND (status != 'new' OR NOT :reviewed_only)",
        subject=subject_id,
        reviewed_only=reviewed_only,
    )


def save_conversation_courses(ledger: Transaction, by_conversation: dict[str, str]) -> None:
    """Save each conversation's course id, or "" for none. An entry belongs to the course of its conversation."""
    ledger.db.executemany("REPLACE INTO course_conversations VALUES (?, ?)", by_conversation.items())


def courses_by_conversation(ledger: Transaction) -> dict[str, str | None]:
    """For each conversation that an entry is tied to, its course. None where that has not been looked up."""
    tied = "SELECT DISTINCT conversation_id FROM entry_copies WHERE conversation_id != ''"
    query = f"SELECT conversation_id, course_id FROM ({tied}) LEFT JOIN course_conversations USING (conversation_id)"
    return dict(ledger.run(query).fetchall())
