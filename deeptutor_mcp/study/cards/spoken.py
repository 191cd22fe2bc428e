"""Finds cards by words as they are said, which is seldom the whole of a front."""

import re
import unicodedata
from typing import NamedTuple

from deeptutor_mcp.study.context import StudyContext
from deeptutor_mcp.study.ledger.items import with_deleted
from deeptutor_mcp.study.model import Item
from deeptutor_mcp.text.folding import fold
from deeptutor_mcp.text.likeness import normal
from deeptutor_mcp.text.media_marks import without_media

MOST_NEAREST = 5
# Scores of likeness, out of 100.
NEAR, TWIN_FRONT, TWIN_BACK = 75, 90, 70
# Only so much of a side is compared for likeness.
COMPARED_CHARS = 300

# Between words. What is not here belongs to one: a vowel sign, or the pluses of C++.
_GAP = re.compile(r"[\s,.;:!?¿¡()\[\]{}/|\"'’“”„«»*_`…，。；：！？（）、「」【】·–—-]+")


class _Sides(NamedTuple):
    id: str
    front: str
    back: str
    is_card: bool


class SpokenIndex:
    """A subject's cards and mistakes as they are now, or else those that were deleted."""

    def __init__(self, context: StudyContext, *, of_deleted: bool = False) -> None:
        self._ledger = context.ledger
        rows = context.ledger.run(
            "SELECT id, front, substr(back, 1, :most), kind = 'card' FROM items "
            "WHERE subject_id = :subject AND kind IN ('card', 'mistake') AND (deleted_at IS NOT NULL) = :of_deleted",
            of_deleted=of_deleted,
            subject=context.subject.id,
            most=COMPARED_CHARS,
        )
        self._sides = [
            _Sides(id, without_media(front), without_media(back), is_card) for id, front, back, is_card in rows
        ]
        self._fronts = [_for_likeness(each.front) for each in self._sides]

    def holding(self, said: str) -> list[Item]:
        """The cards whose front has each of the words whole. A formula or a number is no such word."""
        words, folded = _words_in(said), set(_for_likeness(said).split())
        if not words or not all(unicodedata.category(letter)[0] in "LM" for word in words for letter in word):
            return []
        cards = [
            each
            for each, front in zip(self._sides, self._fronts, strict=True)
            if each.is_card and folded <= set(front.split())
        ]
        found = [each for each in cards if words <= _words_in(each.front)]
        if not found and (accented := {letter for letter in normal(said) if fold(letter) != letter}):
            # As Äpfel in "der Apfel, -Ä". But schön is not schon, nor schon schön.
            found = [each for each in cards if accented <= set(normal(each.front))]
        return with_deleted(
            self._ledger, (each.id for each in sorted(found, key=lambda each: len(each.front))[:MOST_NEAREST])
        )

    def nearest(self, said: str) -> list[Item]:
        """The cards most like the words, by either side, since a learner may say the meaning."""
        # Loaded on first use, to keep it out of an idle service's memory.
        from rapidfuzz import fuzz, process

        text, backs = _for_likeness(said), [_for_likeness(each.back) for each in self._sides]
        matches = [
            (score, fuzz.ratio(text, side), place)
            for sides in (self._fronts, backs)
            for side, score, place in process.extract(text, sides, score_cutoff=NEAR, limit=10 * MOST_NEAREST)
            # A letter or two is a part of anything.
            if len(side) > 2 or side == text or not side.isascii()
        ]
        ids = dict.fromkeys(
            self._sides[place].id for *_, place in sorted(matches, key=lambda each: (-each[0], -each[1]))
        )
        return with_deleted(self._ledger, list(ids)[:MOST_NEAREST])

    def twin_of(self, front: str, back: str) -> Item | None:
        """A card that says nearly the same, as "el perro" does beside "perro"."""
        from rapidfuzz import fuzz, process

        matches = process.extract(
            _for_likeness(front), self._fronts, scorer=fuzz.token_set_ratio, score_cutoff=TWIN_FRONT
        )
        for other in (self._sides[place] for *_, place in matches):
            has_same_numbers = re.findall(r"\d+", front) == re.findall(r"\d+", other.front)
            if (
                other.is_card
                and has_same_numbers
                and fuzz.token_set_ratio(_for_likeness(back), _for_likeness(other.back)) >= TWIN_BACK
            ):
                return with_deleted(self._ledger, [other.id])[0]
        return None


def _words_in(text: str) -> set[str]:
    return set(_GAP.split(unicodedata.normalize("NFKC", text).casefold())) - {""}


def _for_likeness(text: str) -> str:
    return _GAP.sub(" ", fold(text[:COMPARED_CHARS])).strip()
