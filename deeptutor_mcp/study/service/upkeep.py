"""What the owner's commands see and do in a learner's ledger, outside any call.

DeepTutor has a copy of the ledger, with an "entry" for each card and mistake. A "write" is one call's changes, on
their way to that copy. Each ledger also keeps a "stamp" in DeepTutor: a counter that rises with each delivery.
"""

import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace

from deeptutor_mcp.publish.categories import list_categories
from deeptutor_mcp.publish.entry_format import (
    Row,
    entry_pages,
    is_study_entry,
    is_study_material,
    item_id_of,
    subject_id_of,
)
from deeptutor_mcp.publish.failures import content_of
from deeptutor_mcp.publish.stamp import other_stamps, stamps_by_author
from deeptutor_mcp.settings import Settings
from deeptutor_mcp.state.learners import OWNERS_USER, Learner, learners_with_a_ledger
from deeptutor_mcp.study.ledger import changes, copies, documents
from deeptutor_mcp.study.ledger.changes import UndeliveredWrite as UndeliveredWrite
from deeptutor_mcp.study.ledger.database import LedgerFile, Transaction
from deeptutor_mcp.study.ledger.items import item_by_id
from deeptutor_mcp.study.ledger.learner import learner_settings
from deeptutor_mcp.study.ledger.subjects import subject_by_id
from deeptutor_mcp.upstream.accounts import readable_accounts
from deeptutor_mcp.upstream.api import Api


@dataclass(frozen=True)
class LedgerStatus:
    writes: list[UndeliveredWrite]
    # Delivery is paused, because the settings name another DeepTutor or user than the one that has the copy.
    is_held: bool
    documents: list[documents.Document]
    # Why indexing last failed. Empty if it has not.
    indexing_problem: str


@dataclass(frozen=True)
class CopyStatus:
    # How many cards and mistakes DeepTutor holds that an import would add to the ledger.
    unknown_entries: int
    # Another installation is writing to the same DeepTutor.
    is_shared: bool


@dataclass(frozen=True)
class StoredLedger:
    """One learner's ledger. The service may have it open too."""

    learner: Learner
    # The learner, in words that the owner knows.
    whose: str

    def check(self) -> None:
        """Raise if the file is damaged, or could not be written."""
        with closing(LedgerFile(self.learner.ledger_path)) as file:
            file.check()

    def status(self) -> LedgerStatus:
        with self._reading() as ledger:
            return LedgerStatus(
                changes.undelivered_writes(ledger),
                copies.copy_state(ledger).is_held,
                documents.DOCUMENTS.where(ledger),
                next((base.reason for base in documents.BASES.where(ledger) if base.reason), ""),
            )

    def content_of_write(self, write_id: str) -> list[dict[str, object]]:
        with self._reading() as ledger:
            return [content_of(ledger, change) for change in changes.changes_of_write(ledger, write_id)]

    def retry(self, write_id: str) -> None:
        with self._writing() as ledger:
            changes.retry_write(ledger, write_id)

    def retry_all(self) -> None:
        """Retry every write, and accept the DeepTutor that the settings name now as the one to send to."""
        with self._writing() as ledger:
            for write in changes.undelivered_writes(ledger):
                changes.retry_write(ledger, write.id)
            copies.COPY_STATE.save(ledger, replace(copies.copy_state(ledger), target=None, is_held=False))

    def discard(self, write_id: str) -> None:
        with self._writing() as ledger:
            changes.discard_write(ledger, write_id)

    def index_documents_again(self) -> None:
        with self._writing() as ledger:
            documents.note_new_model(ledger)

    async def compare_with_copy(self, api: Api) -> CopyStatus | None:
        """Find out whether DeepTutor has entries that the ledger lacks. Return None if the ledger has no copy there."""
        with self._reading() as ledger:
            state = copies.copy_state(ledger)
            counts = copies.entry_counts_by_material(ledger)
            if state.is_held or not learner_settings(ledger).is_imported:
                return None
        categories = await list_categories(api)
        others = other_stamps(state, categories)
        has_another_written = any(number > state.other_stamps.get(author, 0) for author, number in others.items())
        own_stamp = stamps_by_author(categories).get(state.author)
        has_fallen_behind = own_stamp is not None and own_stamp.number > state.stamp
        # If another ledger has written, equal counts prove nothing: it may have added one entry and deleted another.
        must_read_all = state.must_read_all or has_another_written or has_fallen_behind
        unknown = 0
        for material in await api.get("/api/question-notebook/materials"):
            material_id = material["material_id"]
            has_same_count = material["entry_count"] == counts.get(material_id, copies.EntryCounts()).total
            is_in_doubt = must_read_all or material_id in state.unknown_entries or not has_same_count
            if is_study_material(material_id) and is_in_doubt:
                async for rows in entry_pages(api, source="import", material_id=material_id):
                    with self._reading() as ledger:
                        unknown += _count_unknown(ledger, rows)
        return CopyStatus(unknown, is_shared=has_another_written or state.is_shared(time.time()))

    @contextmanager
    def _reading(self) -> Iterator[Transaction]:
        with closing(LedgerFile(self.learner.ledger_path)) as file, file.reading() as ledger:
            yield ledger

    @contextmanager
    def _writing(self) -> Iterator[Transaction]:
        with closing(LedgerFile(self.learner.ledger_path)) as file, file.writing() as ledger:
            yield ledger


def stored_ledgers(settings: Settings) -> dict[Learner, StoredLedger]:
    """Return every ledger in the state folder."""
    names = {account.folder_name: name for name, account in readable_accounts(settings).items()}
    names[OWNERS_USER] = "the owner"
    ledgers = {}
    for learner in learners_with_a_ledger(settings.state_dir):
        whose = names.get(learner.user, "a learner whose account is gone")
        if learner.workspace:
            whose += f" (workspace {learner.workspace})"
        ledgers[learner] = StoredLedger(learner, whose)
    return ledgers


def _count_unknown(ledger: Transaction, rows: list[Row]) -> int:
    """Count the study entries that the ledger never had, except those of a subject that was deleted here."""
    erased_ids = copies.erased_item_ids(ledger)

    def is_unknown(row: Row) -> bool:
        subject_id = subject_id_of(row)
        if subject_by_id(ledger, subject_id) is None and copies.delivery_of(ledger, "subject", subject_id):
            return False
        return item_id_of(row) not in erased_ids and item_by_id(ledger, item_id_of(row)) is None

    return sum(is_unknown(row) for row in rows if is_study_entry(row))
