"""The changes that go to DeepTutor together, with everything from the ledger that sending them needs."""

from collections.abc import Callable
from dataclasses import dataclass, field

from deeptutor_mcp.publish.categories import Filing
from deeptutor_mcp.publish.destination import Destination
from deeptutor_mcp.publish.entry_format import Row
from deeptutor_mcp.study.ledger.changes import Change
from deeptutor_mcp.study.ledger.copies import CopyState, Delivery, EntryCopy
from deeptutor_mcp.study.ledger.database import Transaction
from deeptutor_mcp.study.model import Item, Review, Subject, TranscriptPart
from deeptutor_mcp.study.records import Record


@dataclass
class Parcel:
    """A change to send, with the ledger's changed row as it was when the batch was taken.

    The row is in `item`, `record` or `part`, according to its kind. For an erased row, all three are None.
    """

    change: Change
    # What the ledger knows of the last time that this row was sent.
    delivery: Delivery
    # DeepTutor may have a copy already, because sending this row has been tried before.
    may_be_there: bool

    item: Item | None = None
    # For an item: its key in DeepTutor, what the ledger knows of its entry there, and the reviews still to be sent.
    question_id: str = ""
    copy: EntryCopy | None = None
    unsent_reviews: list[Review] = field(default_factory=list)

    # A goal, a debrief or another record for the subject's notebook.
    record: Record | None = None
    part: TranscriptPart | None = None


@dataclass
class Batch:
    destination: Destination
    parcels: list[Parcel]
    # What the ledger knows of its whole copy in DeepTutor.
    state: CopyState
    # By id, including merged subjects.
    subjects: dict[str, Subject]
    # Gathers the Question Bank categories that the entries are to be put into.
    filing: Filing

    # Writes to the ledger that are put off until DeepTutor has taken the batch.
    to_save: list[Callable[[Transaction], object]] = field(default_factory=list)
    # The first entry that was written, as DeepTutor returned it.
    first_entry: Row | None = None
