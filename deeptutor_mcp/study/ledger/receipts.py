"""What became of each file that was added. A receipt is stored as JSON, whose `kind` says which type it has."""

from dataclasses import dataclass, field
from typing import Annotated, ClassVar, Literal

from pydantic import Discriminator

from deeptutor_mcp.errors import Code
from deeptutor_mcp.material.decks.cards import FileCounts
from deeptutor_mcp.material.decks.jobs import Preview, Sides
from deeptutor_mcp.material.formats import NOTE_SUFFIXES, Kind
from deeptutor_mcp.study.ledger.database import Transaction
from deeptutor_mcp.study.ledger.documents import IndexState
from deeptutor_mcp.study.ledger.table import Table

MAX_RECEIPTS = 50


@dataclass(frozen=True)
class FileRequest:
    """Where a file is to go, and what the learner has said about it."""

    # The subject's name is kept beside its id, since the subject may not exist yet.
    subject_id: str
    subject_name: str
    title: str | None = None
    kind: Kind | None = None
    # The hash of the upload link that the file came by.
    link: str | None = None
    # The columns that the learner has chosen so far, for one sheet each.
    choices: tuple[Sides, ...] = ()
    # The learner wants the file's cards even if they have deleted them here.
    restores_deleted: bool = False
    adds_reverses: bool = False


@dataclass(kw_only=True)
class Arrival:
    """What every receipt says of its file."""

    id: str
    at: float
    # Release 0.2 has None here for the default subject.
    subject: str | None
    name: str
    # For a deck, a hash by which the same file is known if it is sent again. After a preview, a hash of the choice.
    content: str = ""
    # The file was sent again, and this is its first receipt, given once more.
    is_repeat: bool = False


@dataclass(kw_only=True)
class UnreadFile(Arrival):
    """A file that is still being read or, if there is a `code`, could not be added."""

    kind: Literal["file"] = "file"
    code: Code | None = None
    # A model is told `message`, and in `field` the argument at fault. The upload page shows the Reason named `reason`.
    message: str | None = None
    field: str | None = None
    reason: str | None = None

    @property
    def status(self) -> str:
        return "failed" if self.code else "working"


@dataclass(kw_only=True)
class WaitingTable(Arrival):
    """A table that is kept until the learner has chosen its columns."""

    status: ClassVar[str] = "needs_choice"
    kind: Literal["table"] = "table"
    file_name: str
    wanted: FileRequest
    preview: Preview
    # Why the last choice failed, if one did, as in UnreadFile.
    code: Code | None = None
    reason: str | None = None


@dataclass
class Correction:
    """A card that took the back of its row in a new version of a table."""

    id: str
    front: str
    old_back: str
    back: str


@dataclass
class PossibleCorrection:
    """A new card that may be meant to replace an earlier one. Both are kept until the learner says."""

    earlier_id: str
    earlier_front: str
    earlier_back: str
    new_id: str
    new_front: str
    new_back: str


@dataclass(kw_only=True)
class PresetOutcome:
    """What became of an Anki deck's retention and FSRS parameters."""

    retention: float
    has_parameters: bool
    # False if the subject keeps its own settings, because most of its cards are not the deck's.
    is_used: bool
    # The retention that the learner has chosen here, which goes before the deck's.
    chosen_retention: float | None
    has_invalid_values: bool
    cards_with_another: int


@dataclass(kw_only=True)
class ImportCounts(FileCounts):
    cards: int = 0
    added: int = 0
    # The part of `added` that is no card of the file, but the reverse of one.
    reverses_added: int = 0
    already_there: int = 0
    updated: int = 0
    # Cards that were left out because the learner had deleted them here.
    stayed_deleted: int = 0
    corrected: list[Correction] = field(default_factory=list)
    possible_corrections: list[PossibleCorrection] = field(default_factory=list)
    reviews_added: int = 0
    scheduled_in_anki: int = 0
    suspended: int = 0
    preset: PresetOutcome | None = None


@dataclass(kw_only=True)
class AddedDeck(Arrival, ImportCounts):
    status: ClassVar[str] = "done"
    kind: Literal["deck"] = "deck"
    media_kept: int = 0


@dataclass(kw_only=True)
class AddedDocument(Arrival):
    status: ClassVar[str] = "done"
    kind: Literal["document", "web_page"] = "document"
    material_id: str
    title: str
    is_new: bool = True
    course: str | None = None
    knowledge_base: str | None = None
    # Filled in whenever the receipt is read, since indexing goes on.
    search_by_meaning: IndexState | None = None

    @property
    def may_be_cards(self) -> bool:
        """Whether the file is plain text, which the learner may have meant as a deck."""
        return self.name.lower().endswith((".txt", *NOTE_SUFFIXES))


FileReceipt = Annotated[UnreadFile | WaitingTable | AddedDeck | AddedDocument, Discriminator("kind")]


@dataclass
class _Stored:
    id: str
    link: str | None
    body: FileReceipt


_RECEIPTS = Table("receipts", _Stored)


def save_receipt(ledger: Transaction, link: str | None, receipt: FileReceipt) -> None:
    """Store a receipt, and drop the oldest. `link` is the hash of the upload link that the file came by."""
    _RECEIPTS.save(ledger, _Stored(receipt.id, link, receipt))
    _RECEIPTS.delete(ledger, f"rowid NOT IN (SELECT rowid FROM receipts ORDER BY rowid DESC LIMIT {MAX_RECEIPTS})")


def latest_receipts(ledger: Transaction, link: str | None = None) -> list[FileReceipt]:
    """The receipts of one upload link, or else all receipts. The latest comes first."""
    return [
        each.body for each in _RECEIPTS.where(ledger, ":link IS NULL OR link = :link", "ORDER BY rowid DESC", link=link)
    ]


def remove_receipt(ledger: Transaction, import_id: str) -> bool:
    """Remove an import's receipt, and return whether it had one."""
    ledger.run("DELETE FROM shared_cards WHERE import_id = :id", id=import_id)
    return bool(_RECEIPTS.delete(ledger, "id = :id", id=import_id))


def count_cards_of_import(ledger: Transaction, import_id: str | None) -> int:
    # An imported card has its import's id in `session`.
    return int(ledger.value("SELECT count(*) FROM items WHERE session = :id AND deleted_at IS NULL", id=import_id))


def save_shared_card(ledger: Transaction, item_id: str, import_id: str) -> None:
    """Record that this import also has a card that an earlier one added, so that undoing the earlier keeps the card."""
    ledger.run("REPLACE INTO shared_cards VALUES (:item, :id)", item=item_id, id=import_id)


def later_imports(ledger: Transaction) -> dict[str, str]:
    """For each card that a later import had too, the latest such import."""
    return dict(ledger.run("SELECT item_id, import_id FROM shared_cards"))


def later_import_of(ledger: Transaction, item_id: str) -> str | None:
    """The import that the card will belong to if its own import is undone."""
    import_id: str | None = ledger.value("SELECT import_id FROM shared_cards WHERE item_id = :item", item=item_id)
    return import_id
