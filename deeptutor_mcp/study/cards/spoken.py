"""Finds cards by the words that a learner says, which are seldom the whole front."""

import re
import unicodedata
from typing import NamedTuple

from deeptutor_mcp.study.context import StudyContext
from deeptutor_mcp.study.ledger.items import item_by_id, sides_in, with_deleted
from deeptutor_mcp.study.model import Item
from deeptutor_mcp.text.folding import fold
from deeptutor_mcp.text.likeness import normal
from deeptutor_mcp.text.media_marks import bare
from deeptutor_mcp.text.readings import readings_of, sound_of

MOST_NEAREST = 5
# Scores of likeness, out of 100.
NEAR = 75
TWIN_FRONT = 90
TWIN_BACK = 70
# Only this many characters of a side are compared.
COMPARED_CHARS = 300

# What stands between words. Any other sign is part of a word, as a vowel sign or the pluses of C++ are.
_GAP = re.compile(r"[\s,.;:!?¿¡()\[\]{}/|\"'’“”„«»*_`…，。；：！？（）、「」【】·–—-]+")


class _IndexedItem(NamedTuple):
    id: str
    kind: str
    front: str
    back: str
    example: str


class SpokenIndex:
    """Finds a subject's cards and mistakes by spoken words. With `in_the_bin`, it finds the deleted ones instead."""

    def __init__(self, context: StudyContext, *, in_the_bin: bool = False) -> None:
        self._ledger = context.ledger
        rows = sides_in(context.ledger, context.subject.id, in_the_bin=in_the_bin)
        self._entries = [_IndexedItem(item_id, kind, *map(bare, texts)) for item_id, kind, *texts in rows]
        self._fronts = [_for_likeness(each.front) for each in self._entries]

    def containing(self, said: str) -> list[Item]:
        """The cards whose front has each of the words as a whole word. Words with digits or symbols find nothing."""
        words = _words_in(said)
        if not _are_plain(words):
            return []
        folded = set(_for_likeness(said).split())
        entries = zip(self._entries, self._fronts, strict=True)
        cards = [each for each, front in entries if each.kind == "card" and folded <= set(front.split())]
        found = [each for each in cards if words <= _words_in(each.front)]
        accented = {letter for letter in normal(said) if fold(letter) != letter}
        if accented and not found:
            # Fall back to fronts that have the words without accents, and the accented letters somewhere: "Äpfel" finds
            # "der Apfel, -Ä", but "schön" does not find "schon".
            found = [each for each in cards if accented <= set(normal(each.front))]
        found.sort(key=lambda each: len(each.front))
        return with_deleted(self._ledger, (each.id for each in found[:MOST_NEAREST]))

    def read_as(self, said: str) -> list[Item]:
        """The cards whose front is read aloud as these words. Cards with the same tone marks are preferred."""
        if not _are_plain(_words_in(said)):
            return []
        sound = sound_of(said)
        found = {
            each.id: reading
            for each in self._entries
            if each.kind == "card"
            for reading in readings_of(each.front, each.back, each.example)
            if sound_of(reading) == sound
        }
        exact = [card_id for card_id, reading in found.items() if _words_in(reading) == _words_in(said)]
        return with_deleted(self._ledger, (exact or list(found))[:MOST_NEAREST])

    def nearest(self, said: str) -> list[Item]:
        """The cards most like the words, by either side, since a learner may say the meaning."""
        # Loaded on first use, to keep it out of an idle service's memory.
        from rapidfuzz import fuzz, process

        text = _for_likeness(said)
        matches = [
            (-score, -fuzz.ratio(text, side), index)
            for sides in (self._fronts, [_for_likeness(each.back) for each in self._entries])
            for side, score, index in process.extract(text, sides, score_cutoff=NEAR, limit=10 * MOST_NEAREST)
            # A side of one or two Latin letters would match almost any text, so it must match exactly.
            if len(side) > 2 or side == text or not side.isascii()
        ]
        ids = dict.fromkeys(self._entries[index].id for *_, index in sorted(matches))
        return with_deleted(self._ledger, list(ids)[:MOST_NEAREST])

    def near_twin_of(self, card: Item) -> Item | None:
        """A card that says nearly the same, as "el perro" does beside "perro"."""
        from rapidfuzz import fuzz, process

        score = fuzz.token_set_ratio
        matches = process.extract(_for_likeness(card.front), self._fronts, scorer=score, score_cutoff=TWIN_FRONT)
        for *_, index in matches:
            other = self._entries[index]
            has_same_numbers = re.findall(r"\d+", card.front) == re.findall(r"\d+", other.front)
            has_like_back = score(_for_likeness(card.back), _for_likeness(other.back)) >= TWIN_BACK
            if other.kind == "card" and has_same_numbers and has_like_back:
                return item_by_id(self._ledger, other.id)
        return None


def _are_plain(words: set[str]) -> bool:
    """Whether there are words, and they have only letters."""
    return bool(words) and all(unicodedata.category(letter)[0] in "LM" for letter in "".join(words))


def _words_in(text: str) -> set[str]:
    return set(_GAP.split(unicodedata.normalize("NFKC", text).casefold())) - {""}


def _for_likeness(text: str) -> str:
    return _GAP.sub(" ", fold(text[:COMPARED_CHARS])).strip()
