"""Our categories in the Question Bank: three for a subject's cards, and one for each misconception.

DeepTutor's queue lists the longest due first, and a new card is due from its first day. Without a category of their
own, reviews would never be seen behind a large deck. A category is also the only place where its tutor sees a label.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, get_args

from deeptutor_mcp.study.ids import digest
from deeptutor_mcp.study.ledger.copies import CATEGORY_COPIES, CategoryCopy, category_for
from deeptutor_mcp.study.ledger.database import Book
from deeptutor_mcp.study.model import Item, Subject
from deeptutor_mcp.study.sync.entry_format import Row
from deeptutor_mcp.study.sync.mirror import Mirror
from deeptutor_mcp.text.likeness import loose
from deeptutor_mcp.upstream.api import Api, if_found

MAX_LINKS = 500

Role = Literal["cards", "in review", "focus"]
ROLES: tuple[Role, ...] = get_args(Role)


@dataclass(frozen=True)
class Category:
    id: int
    name: str
    entry_count: int = 0


@dataclass(frozen=True)
class OurCategory:
    """A category of ours, whether or not it exists."""

    purpose: str
    name: str


def deck_purpose(subject_id: str, role: str) -> str:
    return f"deck {subject_id} {role}"


def deck_category(subject: Subject, role: str) -> OurCategory:
    return OurCategory(deck_purpose(subject.id, role), f"{subject.name[:80]}: {role}")


def label_category(label: str) -> OurCategory:
    return OurCategory(f"label {digest(loose(label))}", label)


def categories_for(item: Item, subject: Subject) -> list[OurCategory]:
    """The categories that an item belongs in, apart from the focus."""
    if item.kind == "card":
        return [deck_category(subject, role) for role in ROLES[: 2 if item.schedule.reviews else 1]]
    return [label_category(item.misconception)] if item.misconception else []


def note_deck_categories(book: Book, subject: Subject, ids_by_role: Mapping[str, int]) -> None:
    """Note the ids of the subject's categories that another installation made."""
    for role, category_id in ids_by_role.items():
        _note_if_unknown(book, deck_category(subject, role), category_id)


def note_label_category(book: Book, label: str, of_its_entry: Iterable[Row]) -> None:
    for category in of_its_entry if label else ():
        if loose(category["name"]) == loose(label):
            _note_if_unknown(book, label_category(label), category["id"])


async def list_categories(api: Api) -> list[Category]:
    rows = await api.get("/api/question-notebook/categories")
    return [Category(row["id"], row["name"], row["entry_count"]) for row in rows]


async def file_under(api: Api, category_id: int, entry_ids: Sequence[int], *, link: bool = True) -> int:
    """Link entries to a category, or unlink them. Returns how many links changed: none for a deleted category."""
    changed = 0
    for start in range(0, len(entry_ids), MAX_LINKS):
        body = {"entry_ids": entry_ids[start : start + MAX_LINKS], "category_id": category_id, "link": link}
        changed += (await api.post("/api/question-notebook/entries/categories/bulk", body=body))["changed"]
    return changed


async def file_entries(mirror: Mirror, wanted: OurCategory, entry_ids: Sequence[int]) -> None:
    """The noted id nearly always holds, which spares listing the categories."""
    noted = await mirror.read(lambda book: category_for(book, wanted.purpose))
    if not (noted and await file_under(mirror.api, noted.category_id, entry_ids)):
        category = await ensure_category(mirror, wanted, await list_categories(mirror.api))
        await file_under(mirror.api, category.id, entry_ids)


async def ensure_category(mirror: Mirror, wanted: OurCategory, listed: Sequence[Category]) -> Category:
    """By its noted id, whatever the learner has named it, or else by its name, or else a new one."""
    noted = await mirror.read(lambda book: category_for(book, wanted.purpose))
    if found := next((each for each in listed if noted and each.id == noted.category_id), None):
        return found
    if (found := next((each for each in listed if loose(each.name) == loose(wanted.name)), None)) is None:
        made = await mirror.api.post("/api/question-notebook/categories", body={"name": wanted.name})
        found = Category(made["id"], made["name"])
    copy = CategoryCopy(wanted.purpose, found.id, found.name)
    await mirror.write(lambda book: CATEGORY_COPIES.save(book, copy))
    return found


async def rename_deck_categories(mirror: Mirror, subject: Subject) -> None:
    """Follow the subject's name, unless the learner has named a category otherwise."""
    for wanted in (deck_category(subject, role) for role in ROLES):
        noted = await mirror.read(partial(category_for, purpose=wanted.purpose))
        if noted is None or noted.name == wanted.name:
            continue
        names = {each.id: each.name.casefold() for each in await list_categories(mirror.api)}
        if names.get(noted.category_id) == noted.name.casefold() and wanted.name.casefold() not in names.values():
            await mirror.api.patch(
                "/api/question-notebook/categories/{}", noted.category_id, body={"name": wanted.name}
            )
        await mirror.write(partial(CATEGORY_COPIES.save, value=replace(noted, name=wanted.name)))


async def delete_empty_categories(mirror: Mirror, purpose_prefix: str) -> None:
    ours = [each for each in await mirror.read(CATEGORY_COPIES.where) if each.purpose.startswith(purpose_prefix)]
    in_use = {each.id for each in await list_categories(mirror.api) if each.entry_count} if ours else set()
    for copy in (each for each in ours if each.category_id not in in_use):
        await if_found(mirror.api.delete("/api/question-notebook/categories/{}", copy.category_id))
        await mirror.write(partial(CATEGORY_COPIES.delete, condition="purpose = :purpose", purpose=copy.purpose))


def _note_if_unknown(book: Book, wanted: OurCategory, category_id: int) -> None:
    if category_for(book, wanted.purpose) is None:
        CATEGORY_COPIES.save(book, CategoryCopy(wanted.purpose, category_id, wanted.name))
