"""The documents of each subject, and how far their indexing has come. DeepTutor holds the documents themselves."""

from dataclasses import dataclass
from typing import Literal

from deeptutor_mcp.study.ledger.database import Transaction
from deeptutor_mcp.study.ledger.table import Table

# How far a document is indexed for search by meaning. Search by words works in all but "no_text" and "being_read".
IndexState = Literal["ready", "indexing", "retrying", "failed", "no_model", "no_text", "being_read"]
UNSETTLED: tuple[IndexState, ...] = ("indexing", "retrying", "being_read")


@dataclass
class Document:
    subject_id: str
    material_id: str
    title: str
    state: IndexState
    # A hash of the file as it came. What DeepTutor was sent may have another title or encoding.
    content: str = ""


@dataclass
class Base:
    """A subject's knowledge base (DeepTutor's index of its documents), and the tries to repair it since it worked."""

    subject_id: str
    name: str
    # The embedding model that the tries were made with.
    model: str = ""
    tries: int = 0
    tried_at: float = 0
    reason: str = ""
    # Since when DeepTutor has reported the base as busy without progress, and the last progress that it reported.
    busy_since: float = 0
    last_sign: str = ""

    def forget_tries(self) -> None:
        self.tries = 0
        self.tried_at = 0
        self.reason = ""


DOCUMENTS = Table("documents", Document, key=("subject_id", "material_id"))
BASES = Table("bases", Base, key=("subject_id",))


def documents_of(ledger: Transaction, subject_id: str) -> list[Document]:
    """The subject's documents, the newest first."""
    return DOCUMENTS.where(ledger, "subject_id = :subject", "ORDER BY rowid DESC", subject=subject_id)


def materials_with_content(ledger: Transaction, content: str) -> list[str]:
    return ledger.column("SELECT material_id FROM documents WHERE content = :content", content=content)


def list_for_indexing(ledger: Transaction, document: Document) -> None:
    """Store a document, unless its subject has that file already, and retry any indexing that was given up."""
    condition = "subject_id = :subject AND material_id = :id AND content != ''"
    if not DOCUMENTS.first(ledger, condition, subject=document.subject_id, id=document.material_id):
        DOCUMENTS.save(ledger, document)
    try_again(ledger)


def save_indexing(ledger: Transaction, base: Base, changed: list[Document], gone: list[Document]) -> None:
    BASES.save(ledger, base)
    DOCUMENTS.save_all(ledger, changed)
    for document in gone:
        condition = "subject_id = :subject AND material_id = :id"
        DOCUMENTS.delete(ledger, condition, subject=document.subject_id, id=document.material_id)


def states_by_material(ledger: Transaction) -> dict[str, IndexState]:
    return {each.material_id: each.state for each in DOCUMENTS.where(ledger)}


def has_unsettled_documents(ledger: Transaction) -> bool:
    return DOCUMENTS.first(ledger, f"state IN {UNSETTLED}") is not None


def try_again(ledger: Transaction) -> None:
    """Give a new round of tries to the documents whose indexing was given up."""
    ledger.run("UPDATE bases SET tries = 0, tried_at = 0")
    ledger.run("UPDATE documents SET state = 'indexing' WHERE state IN ('failed', 'no_model')")


def recheck_all_documents(ledger: Transaction) -> None:
    """After a change of the embedding model, have the indexer check every document again."""
    try_again(ledger)
    ledger.run("UPDATE documents SET state = 'indexing' WHERE state = 'ready'")
