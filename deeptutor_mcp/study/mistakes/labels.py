"""Files mistakes in a category named after their label, the only place where DeepTutor's tutor sees it."""

import difflib
import re

from deeptutor_mcp.study.store import bank
from deeptutor_mcp.study.store.categories import Category, create_category, delete_category, file_under, list_categories
from deeptutor_mcp.study.store.entries import Mistake
from deeptutor_mcp.study.store.subject import Study
from deeptutor_mcp.text.likeness import loose

EARLIER = 20
FILING_SECONDS = 60
MAX_SIMILAR = 3

_DECK_CATEGORY = re.compile(r": (cards|in review|focus)$")


class Labels:
    """Reads the categories once for all of a call's mistakes."""

    def __init__(self, study: Study) -> None:
        self._study = study
        self._categories: list[Category] | None = None

    async def file(self, mistake: Mistake, recent: list[Mistake]) -> list[str]:
        """File a mistake under its label. If the label is new, returns similar ones that exist."""
        if self._categories is None:
            self._categories = await list_categories(self._study.api)
        label, similar = mistake.notes.misconception, []
        by_name = {loose(each.name): each.id for each in self._categories}
        category_id = by_name.get(loose(label)) or await self._renamed(mistake, self._categories)
        if category_id is None:
            known = [each.notes.misconception for each in recent if each.id != mistake.id]
            similar = _similar(label, [*known, *(each.name for each in self._categories)])
            category_id = await create_category(self._study.api, label)
            self._categories.append(Category(category_id, label, mistake.created_at))
        if category_id not in mistake.category_ids:
            await file_under(self._study.api, category_id, [mistake.id])
        return similar

    async def unfile(self, mistakes: list[Mistake]) -> None:
        """Take mistakes with one label out of its category, which goes too if that leaves it empty."""
        api, label = self._study.api, loose(mistakes[0].notes.misconception)
        categories, self._categories = await list_categories(api), None
        named = next((each.id for each in categories if loose(each.name) == label), None)
        if label and (category_id := named or await self._renamed(mistakes[0], categories)):
            left = next(each.entry_count for each in categories if each.id == category_id)
            left -= await file_under(api, category_id, [each.id for each in mistakes], link=False)
            if not left:
                await delete_category(api, category_id)

    async def _renamed(self, mistake: Mistake, categories: list[Category]) -> int | None:
        """The label's category under a new name. Of those that hold its mistakes, ours was made along with one."""
        made = {each.id: each.created_at for each in categories}
        delays = [
            (made[category_id] - earlier.created_at, category_id)
            for earlier in await bank.mistakes(self._study, EARLIER, section_id=mistake.label_id, sort="oldest")
            for category_id in earlier.category_ids
            if category_id in made
        ]
        ours = [each for each in delays if 0 <= each[0] <= FILING_SECONDS]
        return min(ours)[1] if ours else None


def _similar(label: str, names: list[str]) -> list[str]:
    others = {loose(name): name for name in names if name and not _DECK_CATEGORY.search(name)}
    others.pop(loose(label), None)
    words = set(loose(label).split())
    close = difflib.get_close_matches(loose(label), others, MAX_SIMILAR)
    sharing = [key for key in others if 2 * len(words & set(key.split())) >= len(words | set(key.split()))]
    return [others[key] for key in dict.fromkeys(close + sharing)][:MAX_SIMILAR]
