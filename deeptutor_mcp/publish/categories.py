"""Our categories in the Question Bank: three for a subject's cards, and one for each misconception.

DeepTutor's queue lists the longest due first, and a new card is due from its first day. Without a category of their
own, reviews would never be seen behind a large deck. DeepTutor's tutor sees a misconception only as a category.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace

from deeptutor_mcp.publish.destination import Destination
from deeptutor_mcp.study.ids import digest
from deeptutor_mcp.study.ledger.copies import CATEGORY_COPIES, CategoryCopy, card_entry_ids
from deeptutor_mcp.study.ledger.database import Transaction
from deeptutor_mcp.study.model import Item, Mistake, Subject
from deeptutor_mcp.text.likeness import loose
from deeptutor_mcp.upstream.api import Api, if_found

MAX_LINKS = 500
ALL_CARDS = "cards"
IN_REVIEW = "in review"
IN_FOCUS = "focus"


@dataclass(frozen=True)
class Category:
    """A category as DeepTutor lists it."""

    id: int
    name: str
    entry_count: int = 0


@dataclass(frozen=True)
class WantedCategory:
    """A category of ours, whether or not it exists."""

    # The category's key in the ledger. Unlike the name, it never changes.
    purpose: str
    name: str
    # Only for a subject's cards. `role` is ALL_CARDS, IN_REVIEW or IN_FOCUS.
    subject_id: str = ""
    role: str = ""


def deck_category(subject: Subject, role: str) -> WantedCategory:
    return WantedCategory(f"deck {subject.id} {role}", f"{_without_nul(subject.name[:80])}: {role}", subject.id, role)


def label_category(label: str) -> WantedCategory:
    return WantedCategory(f"label {digest(loose(label))}", _without_nul(label))


def _without_nul(name: str) -> str:
    """Replace each NUL character, since DeepTutor's database compares two names only up to the first one."""
    return name.replace("\0", "\N{REPLACEMENT CHARACTER}")


def categories_for(item: Item, subject: Subject) -> list[WantedCategory]:
    if isinstance(item, Mistake):
        return [label_category(item.misconception)] if item.misconception else []
    roles = [ALL_CARDS]
    if item.schedule.reviews:
        roles.append(IN_REVIEW)
    if any(place.card == item.id for place in subject.focus.places):
        roles.append(IN_FOCUS)
    return [deck_category(subject, role) for role in roles]


async def list_categories(api: Api) -> list[Category]:
    rows = await api.get("/api/question-notebook/categories")
    return [Category(row["id"], row["name"], row["entry_count"]) for row in rows]


async def create_category(api: Api, name: str) -> Category:
    made = await api.post("/api/question-notebook/categories", body={"name": name})
    return Category(made["id"], made["name"])


async def rename_category(api: Api, category_id: int, name: str) -> None:
    await api.patch("/api/question-notebook/categories/{}", category_id, body={"name": name})


def recognise_categories(ledger: Transaction, listed: Sequence[Category]) -> None:
    """After a restore, forget each category whose id has gone or may have been given to another category."""
    names = {category.id: category.name for category in listed}
    for copy in CATEGORY_COPIES.where(ledger):
        name = names.get(copy.category_id, "")
        # The name of a deck's category ends in its role, and may begin with an earlier name of the subject.
        if name.rpartition(": ")[2] == copy.name.rpartition(": ")[2]:
            CATEGORY_COPIES.save(ledger, replace(copy, name=name))
        else:
            CATEGORY_COPIES.erase(ledger, copy)


class Filing:
    """Gathers the categories that a batch's entries belong in, and then makes all the changes in DeepTutor."""

    def __init__(self, destination: Destination, known: Iterable[CategoryCopy]) -> None:
        self._destination = destination
        self._known = {copy.purpose: copy for copy in known}
        self._known_before = dict(self._known)
        self._to_link: dict[WantedCategory, list[int]] = defaultdict(list)
        self._to_unlink: dict[int, list[int]] = defaultdict(list)
        # The subjects that may have a new name, which their categories should follow.
        self.changed_subjects: list[Subject] = []
        # Set this once an entry or a subject has gone, after which a category may be left empty.
        self.may_leave_empty_categories = False

    def place(self, entry_id: int, wanted: Sequence[WantedCategory], present_ids: Collection[int]) -> None:
        """Plan to put an entry into the wanted categories, and to take it out of our others."""
        wanted_ids = {self._known[each.purpose].category_id for each in wanted if each.purpose in self._known}
        for category in wanted:
            copy = self._known.get(category.purpose)
            if copy is None or copy.category_id not in present_ids:
                self._to_link[category].append(entry_id)
        for category_id in {copy.category_id for copy in self._known.values()}.intersection(present_ids) - wanted_ids:
            self._to_unlink[category_id].append(entry_id)
            self.may_leave_empty_categories = True

    async def carry_out(self, listed: Sequence[Category], subject_ids: Collection[str]) -> None:
        """Make the planned changes. `listed` has DeepTutor's categories, and `subject_ids` all existing subjects."""
        api = self._destination.api
        for subject in self.changed_subjects:
            await self._rename_deck_categories(subject, listed)
        for category_id, entry_ids in self._to_unlink.items():
            await _link(api, category_id, entry_ids, link=False)
        for wanted, entry_ids in self._to_link.items():
            await _link(api, await self._category_id_for(wanted, listed), entry_ids)
        if self.may_leave_empty_categories:
            await self._delete_empty_categories(subject_ids)

    def save(self, ledger: Transaction) -> None:
        if self._known != self._known_before:
            CATEGORY_COPIES.delete(ledger)
            CATEGORY_COPIES.save_all(ledger, list(self._known.values()))

    async def _category_id_for(self, wanted: WantedCategory, listed: Sequence[Category]) -> int:
        """Find the category by its id, whatever the learner has named it, or else by its name, or else make it."""
        known = self._known.get(wanted.purpose)
        if known and any(category.id == known.category_id for category in listed):
            return known.category_id
        found = next((category for category in listed if loose(category.name) == loose(wanted.name)), None)
        if found is None:
            found = await create_category(self._destination.api, wanted.name)
            await self._fill(wanted, found.id)
        self._known[wanted.purpose] = CategoryCopy(wanted.purpose, found.id, found.name)
        return found.id

    async def _fill(self, wanted: WantedCategory, category_id: int) -> None:
        """Put the subject's earlier cards into a new category, since the learner may have deleted the old one."""
        if wanted.role in (ALL_CARDS, IN_REVIEW):
            reviewed_only = wanted.role == IN_REVIEW
            entry_ids = await self._destination.read(card_entry_ids, wanted.subject_id, reviewed_only=reviewed_only)
            await _link(self._destination.api, category_id, entry_ids)

    async def _rename_deck_categories(self, subject: Subject, listed: Sequence[Category]) -> None:
        """Rename the subject's categories after it, except where the learner renamed one or the new name is taken."""
        names = {category.id: category.name.casefold() for category in listed}
        for role in (ALL_CARDS, IN_REVIEW, IN_FOCUS):
            wanted = deck_category(subject, role)
            known = self._known.get(wanted.purpose)
            if known is None or known.name == wanted.name:
                continue
            if names.get(known.category_id) == known.name.casefold() and wanted.name.casefold() not in names.values():
                await rename_category(self._destination.api, known.category_id, wanted.name)
            self._known[wanted.purpose] = CategoryCopy(wanted.purpose, known.category_id, wanted.name)

    async def _delete_empty_categories(self, subject_ids: Collection[str]) -> None:
        """Delete the empty categories of misconceptions, and of subjects that have gone."""
        api = self._destination.api
        empty_ids = {category.id for category in await list_categories(api) if not category.entry_count}
        for copy in list(self._known.values()):
            is_of_a_subject = any(copy.purpose.startswith(f"deck {subject_id} ") for subject_id in subject_ids)
            if copy.category_id in empty_ids and not is_of_a_subject:
                await if_found(api.delete("/api/question-notebook/categories/{}", copy.category_id))
                del self._known[copy.purpose]


async def _link(api: Api, category_id: int, entry_ids: Sequence[int], *, link: bool = True) -> None:
    for start in range(0, len(entry_ids), MAX_LINKS):
        body = {"entry_ids": entry_ids[start : start + MAX_LINKS], "category_id": category_id, "link": link}
        await api.post("/api/question-notebook/entries/categories/bulk", body=body)
