"""A subject's three categories of cards, and the few cards that a day's plan is chosen from."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, Self

from deeptutor_mcp.concurrency import together
from deeptutor_mcp.study.store import bank
from deeptutor_mcp.study.store.categories import (
    category_named,
    create_category,
    delete_category,
    file_under,
    list_categories,
    rename_category,
)
from deeptutor_mcp.study.store.entries import Card, Entry
from deeptutor_mcp.study.store.subject import Study

# DeepTutor's queue lists the longest due first, and a new card is due from its first day. Without a category of
# their own, reviews would never be seen behind a large deck.
Role = Literal["cards", "in review", "focus"]
ROLES: tuple[Role, ...] = ("cards", "in review", "focus")
CANDIDATES = 40


@dataclass
class Deck:
    study: Study
    categories: dict[Role, int]

    @classmethod
    async def load(cls, study: Study) -> Self:
        listed = await list_categories(study.api)
        existing = {each.id for each in listed}
        found = {}
        for role in ROLES:
            noted = study.bookkeeping.categories.get(role)
            if category_id := noted if noted in existing else category_named(listed, _name_of(study, role)):
                found[role] = category_id
        return cls(study, found)

    @classmethod
    async def prepared(cls, study: Study) -> Self:
        deck = await cls.load(study)
        await deck._prepare()
        return deck

    async def _prepare(self) -> None:
        """Make any category that is missing, and fill it again if the learner had deleted it."""
        study = self.study
        await study.ensure_notebook()
        missing = [role for role in ROLES if role not in self.categories]
        if "focus" in missing:
            # An empty new category is not the learner's wish for an empty focus.
            await study.save_bookkeeping(filed=False)
        for role in missing:
            self.categories[role] = await create_category(study.api, _name_of(study, role))
        if missing or (self.categories != study.bookkeeping.categories and not study.subject.barred):
            cards = await bank.cards(study)
            await self.file("cards", [card.id for card in cards])
            await self.file("in review", [card.id for card in cards if card.reviews.count])
            await study.save_bookkeeping(categories=dict(self.categories))

    async def file(self, role: Role, card_ids: list[int], *, link: bool = True) -> None:
        await file_under(self.study.api, self.categories[role], card_ids, link=link)

    async def file_reviewed(self, entries: Iterable[Entry]) -> None:
        await self.file("in review", _unfiled(entries, self.categories["in review"]))

    async def in_focus_category(self) -> list[Card] | None:
        if "focus" not in self.categories:
            return None
        return await bank.cards(self.study, 50, category_id=self.categories["focus"], sort="oldest")

    async def candidates(self, due_limit: int, new_limit: int = CANDIDATES) -> dict[int, Card]:
        """The oldest new cards, the oldest shaky ones and the longest due, in a fixed number of requests."""
        lists = await together(
            bank.cards(self.study, new_limit, section_id="new", sort="oldest"),
            bank.cards(self.study, CANDIDATES, section_id="shaky", sort="oldest"),
            self._due_in("in review", due_limit),
            # Cards that were reviewed only in DeepTutor's own app are in this category alone.
            self._due_in("cards", due_limit),
        )
        return {card.id: card for cards in lists for card in cards}

    async def rename(self, old_name: str) -> None:
        """Follow the subject's new name, unless the learner has named a category otherwise."""
        listed = await list_categories(self.study.api)
        for role, category_id in self.categories.items():
            name = _name_of(self.study, role)
            if category_named(listed, _name_for(old_name, role)) == category_id and not category_named(listed, name):
                await rename_category(self.study.api, category_id, name)

    async def unfile(self, card_ids: list[int]) -> None:
        for role in self.categories:
            await self.file(role, card_ids, link=False)

    async def delete_empty_categories(self) -> None:
        for category in await list_categories(self.study.api):
            if category.id in self.categories.values() and not category.entry_count:
                await delete_category(self.study.api, category.id)

    async def _due_in(self, role: Role, limit: int) -> list[Card]:
        if role not in self.categories:
            return await bank.cards(self.study, bank.ONE_PAGE, sort="oldest") if role == "in review" else []
        return await bank.due_cards(self.study, self.categories[role], limit)


async def file_reviewed(study: Study, entry: Entry) -> None:
    """Put one card among those in review. The category's noted id nearly always holds, which spares listing them."""
    noted = study.bookkeeping.categories.get("in review")
    if (ids := _unfiled([entry], noted)) and not (noted and await file_under(study.api, noted, ids)):
        await (await Deck.prepared(study)).file_reviewed([entry])


def _unfiled(entries: Iterable[Entry], category_id: int | None) -> list[int]:
    cards = (each for each in entries if isinstance(each, Card))
    return [card.id for card in cards if card.reviews.count and category_id not in card.category_ids]


def _name_of(study: Study, role: Role) -> str:
    return _name_for(study.subject.name, role)


def _name_for(subject: str, role: Role) -> str:
    return f"{subject[:80]}: {role}"
