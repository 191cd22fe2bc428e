"""What the ledger knows of its copy in DeepTutor: where each part is, and how it was when last seen."""

from dataclasses import dataclass, field

from deeptutor_mcp.study.ledger.database import Book
from deeptutor_mcp.study.ledger.table import Table


@dataclass
class EntryCopy:
    """An item's entry in the Question Bank."""

    item_id: int
    entry_id: int
    # Of the whole row, so that an unchanged one need not be parsed.
    digest: str = ""
    # Of each field as both sides last had it, by which a change there is told from a change here.
    field_hashes: list[int] = field(default_factory=list)
    # How many of DeepTutor's reviews, and of its lapses, the ledger takes account of.
    reviews: int = 0
    lapses: int = 0
    is_resolved: bool = False
    # Bookmarked, judged or followed up in DeepTutor's own app.
    was_worked_on: bool = False
    # It is in its subject's focus category.
    is_in_focus: bool = False
    conversation_id: str = ""
    # How often the entry has been written, by any installation. 0 for an earlier release's.
    version: int = 0


@dataclass
class NotebookCopy:
    id: str
    subject_id: str
    name: str
    description: str
    created_at: float
    updated_at: float
    record_count: int

    @property
    def version(self) -> tuple[float, int]:
        return self.updated_at, self.record_count


@dataclass
class CategoryCopy:
    # What it is for, so that it is found after the learner has renamed it.
    purpose: str
    category_id: int
    # The name that we gave it.
    name: str


ENTRY_COPIES = Table("entry_copies", EntryCopy, key=("item_id",))
NOTEBOOK_COPIES = Table("notebook_copies", NotebookCopy)
CATEGORY_COPIES = Table("category_copies", CategoryCopy, key=("learner", "purpose"))


def copy_of(book: Book, item_id: int) -> EntryCopy | None:
    return ENTRY_COPIES.first(book, "item_id = :id", id=item_id)


def notebooks_of(book: Book, subject_id: str) -> list[NotebookCopy]:
    """The oldest first, which is the one that is written to. Two installations may each have made one."""
    return NOTEBOOK_COPIES.where(book, "subject_id = :subject", "ORDER BY created_at", subject=subject_id)


def category_for(book: Book, purpose: str) -> CategoryCopy | None:
    return CATEGORY_COPIES.first(book, "purpose = :purpose", purpose=purpose)


def note_course(book: Book, conversation_id: str, course_id: str) -> None:
    """DeepTutor counts a question for a course only through its conversation. `course_id` is empty for none."""
    book.run("REPLACE INTO course_conversations VALUES (:learner, :id, :course)", id=conversation_id, course=course_id)


def conversation_courses(book: Book) -> dict[str, str | None]:
    """By each conversation that an entry is tied to, its course. None where that has not been looked up."""
    tied = (
        "SELECT DISTINCT learner, conversation_id FROM entry_copies WHERE learner = :learner AND conversation_id > ''"
    )
    joined = f"({tied}) LEFT JOIN course_conversations USING (learner, conversation_id)"
    return dict(book.run(f"SELECT conversation_id, course_id FROM {joined}").fetchall())


def cards_filed_in_focus(book: Book, subject_id: str) -> list[int]:
    return book.column(
        "SELECT id FROM entry_copies INDEXED BY entry_copies_in_focus JOIN items ON id = item_id "
        "WHERE entry_copies.learner = :learner AND is_in_focus AND subject_id = :subject AND kind = 'card' "
        "AND deleted_at IS NULL ORDER BY id",
        subject=subject_id,
    )
