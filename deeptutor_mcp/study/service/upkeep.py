"""What the owner's commands see and do in a learner's ledger, outside any call.

DeepTutor has a copy of the ledger, with an "entry" for each card and mistake. A "write" is one call's changes, on
their way to that copy. Each ledger also keeps a "stamp" in DeepTutor: a counter that rises with each delivery.
"""

import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass

from deeptutor_mcp.publish.app_changes import unknown_entries_among
from deeptutor_mcp.publish.categories import list_categories
from deeptutor_mcp.publish.entry_format import entry_pages, is_study_material
from deeptutor_mcp.publish.stamp import ShownStamps
from deeptutor_mcp.settings import Settings
from deeptutor_mcp.state.learners import OWNERS_USER, Learner, learners_with_a_ledger
from deeptutor_mcp.study.ledger import changes, copies, documents
from deeptutor_mcp.study.ledger.changes import UndeliveredWrite as UndeliveredWrite
from deeptutor_mcp.study.ledger.database import LedgerFile, Transaction
from deeptutor_mcp.study.ledger.items import item_by_id
from deeptutor_mcp.study.ledger.learner import learner_settings
from deeptutor_mcp.study.ledger.records import TRANSCRIPT_PARTS, record_by_key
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
            return [_content_of(ledger, change) for change in changes.changes_of_write(ledger, write_id)]

    def retry(self, write_id: str) -> None:
        with self._writing() as ledger:
            changes.retry_write(ledger, write_id)

    def retry_all(self) -> None:
        """Retry every write, and accept the DeepTutor that the settings name now as the one to send to."""
        with self._writing() as ledger:
            for write in changes.undelivered_writes(ledger):
                changes.retry_write(ledger, write.id)
            copies.change_copy_state(ledger, target=None, is_held=False)

    def discard(self, write_id: str) -> None:
        with self._writing() as ledger:
            changes.discard_write(ledger, write_id)

    def index_documents_again(self) -> None:
        with self._writing() as ledger:
            documents.recheck_all_documents(ledger)

    async def compare_with_copy(self, api: Api) -> CopyStatus | None:
        """Find out whether DeepTutor has entries that the ledger lacks. Return None if the ledger has no copy there."""
        with self._reading() as ledger:
            state = copies.copy_state(ledger)
            counts = copies.entry_counts_by_material(ledger)
            if state.is_held or not learner_settings(ledger).is_imported:
                return None
        shown = ShownStamps(state, await list_categories(api))
        # If another ledger has written, equal counts prove nothing: it may have added one entry and deleted another.
        must_read_all = state.must_read_all or shown.has_another_moved or shown.own > state.stamp
        unknown = 0
        for material in await api.get("/api/question-notebook/materials"):
            material_id = material["material_id"]
            has_same_count = material["entry_count"] == counts.get(material_id, copies.EntryCounts()).total
            is_in_doubt = must_read_all or material_id in state.unknown_entries or not has_same_count
            if is_study_material(material_id) and is_in_doubt:
                async for rows in entry_pages(api, source="import", material_id=material_id):
                    with self._reading() as ledger:
                        unknown += len(unknown_entries_among(ledger, rows))
        return CopyStatus(unknown, is_shared=shown.has_another_moved or state.is_shared(time.time()))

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


def _content_of(ledger: Transaction, change: changes.Change) -> dict[str, object]:
    """What a change stands for, in words that the owner can read."""
    content = {name: value for name, value in change.details.items() if name in ("arguments", "results", "point")}
    item = item_by_id(ledger, change.details.get("item", change.name))
    if item:
        content |= {"front": item.front, "back": item.back, "deleted": item.deleted_at is not None}
    record = record_by_key(ledger, change.name) if change.kind == "record" else None
    if record:
        content |= {"title": record.title, "summary": record.summary, "text": record.text}
    part = TRANSCRIPT_PARTS.get(ledger, change.key) if change.kind == "transcript" else None
    if part:
        content |= {"title": part.title, "lines": part.lines}
    return {"kind": change.kind} | content
