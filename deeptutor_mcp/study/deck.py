"""A subject's three categories of cards, and the few cards that a day's plan is chosen from."""

from dataclasses import dataclass
from typing import Literal, Self

from deeptutor_mcp.study import bank
from deeptutor_mcp.study.formats import material_id
from deeptutor_mcp.study.rules import Entry, reviews_of
from deeptutor_mcp.study.subject import Study
from deeptutor_mcp.upstream.api import PAGE, together

# DeepTutor's queue lists the longest due first, and a new card is due from its first day. Without a category of
# their own, reviews would never be seen behind a large deck.
Role = Literal["cards", "in review", "focus"]
ROLES: tuple[Role, ...] = ("cards", "in review", "focus")
CANDIDATES = 60


@dataclass
class Deck:
    study: Study
    categories: dict[Role, int]

    @classmethod
    async def load(cls, study: Study) -> Self:
        listed = await bank.list_categories(study.api)
        existing = {each["id"] for each in listed}
        found = {}
        for role in ROLES:
            noted = study.bookkeeping.categories.get(role)
            if category_id := noted if noted in existing else bank.category_named(listed, _name_of(study, role)):
                found[role] = category_id
        return cls(study, found)

    @classmethod
    async def prepared(cls, study: Study) -> Self:
        deck = await cls.load(study)
        await deck._prepare()
        return deck

    async def _prepare(self) -> None:
        """Before a write: make any category that is missing, and fill it again if the learner had deleted it."""
        study = self.study
        await study.touch()
        missing = [role for role in ROLES if role not in self.categories]
        if "focus" in missing:
            # An empty new category is not the learner's wish for an empty focus.
            await study.keep_books(filed=False)
        for role in missing:
            self.categories[role] = await bank.create_category(study.api, _name_of(study, role))
        if missing or (self.categories != study.bookkeeping.categories and not study.subject.barred):
            cards = await bank.all_entries(study, "cards")
            await self.file("cards", [card["id"] for card in cards])
            await self.file("in review", [card["id"] for card in cards if reviews_of(card)])
            await study.keep_books(categories=dict(self.categories))

    async def file(self, role: Role, card_ids: list[int], *, link: bool = True) -> None:
        await bank.file_under(self.study.api, self.categories[role], card_ids, link=link)

    async def in_focus_category(self) -> list[Entry] | None:
        if "focus" not in self.categories:
            return None
        return await bank.entries(self.study, "cards", category_id=self.categories["focus"], sort="oldest", limit=50)

    async def candidates(self, due_limit: int, new_limit: int = CANDIDATES) -> dict[int, Entry]:
        """The oldest new cards, the oldest shaky ones and the longest due, in a fixed number of requests."""
        lists = await together(
            bank.entries(self.study, "cards", section_id="new", sort="oldest", limit=new_limit),
            bank.entries(self.study, "cards", section_id="shaky", sort="oldest", limit=CANDIDATES),
            self._due_in("in review", due_limit),
            # Cards that were reviewed only in DeepTutor's own app are in this category alone.
            self._due_in("cards", due_limit),
        )
        ours = material_id(self.study.subject.id, "cards")
        return {card["id"]: card for cards in lists for card in cards if card["material_id"] == ours}

    def due_among(self, cards: dict[int, Entry]) -> list[Entry]:
        due = [
            card
            for card in cards.values()
            if reviews_of(card) and card["practice"]["due_at"] <= self.study.now.timestamp()
        ]
        return sorted(due, key=lambda card: (card["practice"]["due_at"], card["id"]))

    async def _due_in(self, role: Role, limit: int) -> list[Entry]:
        if role not in self.categories:
            return await bank.entries(self.study, "cards", sort="oldest", limit=PAGE) if role == "in review" else []
        queue = await self.study.api.get(
            "/api/question-notebook/practice/queue", category_id=self.categories[role], limit=limit
        )
        return [row["entry"] for row in queue]


def _name_of(study: Study, role: Role) -> str:
    return f"{study.subject.name[:80]}: {role}"
