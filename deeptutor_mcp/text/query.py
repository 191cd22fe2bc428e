"""Matches a query's words against text, in any script.

A term is a word of the query or, in a script with no spaces, a pair of adjacent characters. Folded text has no case or
accents.
"""

import re
from bisect import bisect_right
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice

from deeptutor_mcp.text.folding import Folded, fold
from deeptutor_mcp.text.spacing import one_line

MAX_TERMS = 12
# The limit on terms in a script with no spaces, where a term is a pair of characters.
MAX_PAIRS = 40
# In a script with no spaces, this many of the query's characters in a row are a match, whatever else is missing.
TELLING_CHARS = 3
# Terms count as near each other within this distance.
NEAR_CHARS = 180
PLACES_PER_TERM = 50
# A query's language is not known, so several stemmers are tried. Each has the fewest letters that its stem may keep.
_STEMMERS = {"english": 4, "russian": 4, "german": 6, "spanish": 6, "french": 6}

# Korean has spaces, but its particles join the word before them.
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\u0e00-\u0e7f\uac00-\ud7a3"
_SEPARATORS = r"\s!-\"$-*,-/:-@\[-^`{-~\u2010-\u2027\u3000-\u3004\u3008-\u3011"
_RUN = re.compile(f"[{_UNSPACED}]+|[^{_UNSPACED}{_SEPARATORS}]+")
_IS_UNSPACED = re.compile(f"[{_UNSPACED}]")
_CHINESE_FILLER = re.compile(
    "为什么|是什么|什么是|什么|怎么样|怎么|怎样|如何|请问|关于|[你我]们?还?记得|还记得|记不记得|在?哪[里儿]|告诉我|帮我|给我|"
    "我们|一下|[上之以][次前]|[讲学说]过|有没有|是不是|[的了吗呢吧]"
)
_ENGLISH_FILLER = frozenset(
    "a about an and are as at be by can did do does for from how i in is it me my of on or s that the this to "  # noqa: SIM905
    "was what when where which who why with".split()
)


@dataclass(frozen=True)
class TextMatch:
    score: float
    offset: int
    # The share of the query's words that were found.
    share: float = 1


class Query:
    def __init__(self, text: str) -> None:
        self.text = one_line(text)
        self.folded = one_line(fold(self.text)) or self.text
        self.terms = _terms_of(self.folded) or [self.folded]
        self._phrase = re.compile(_word_start(self.folded) + spaced_pattern(self.folded) + _word_end(self.folded))
        self._patterns = [re.compile(_term_pattern(term, _stem_of(term))) for term in self.terms]

    @property
    def substrings(self) -> list[str]:
        """List the texts for DeepTutor's own substring searches: the whole query, and then each term.

        Those searches ignore case only in ASCII, so other terms are listed in two spellings.
        """
        spellings = [self.text]
        for term in _terms_of(self.text.lower()):
            spellings += [_stem_of(term)] if term.isascii() else [term, term.capitalize()]
        return list(dict.fromkeys(spelling[:200] for spelling in spellings))

    @property
    def stems(self) -> list[str]:
        return [_stem_of(term) for term in self.terms]

    def is_wholly_in(self, text: str) -> bool:
        """Whether the text has the query as a phrase, or has every one of its terms."""
        folded = fold(text)
        return bool(self._phrase.search(folded)) or all(pattern.search(folded) for pattern in self._patterns)

    def names(self, name: str) -> bool:
        """Whether the query names a thing: "limit" names "Limits", but "art" does not name "Artificial"."""
        folded = fold(name)
        return all(re.search(_whole_word_pattern(term), folded) for term in self.terms)

    def match(self, text: str, title: str = "") -> TextMatch | None:
        """Score a text, or return None if it has too little of the query.

        The score is the share of the query that is found, of which half is needed. The whole phrase, terms in the
        title, terms near each other and terms in the form that was typed each add to it.
        """
        # A query of which folding leaves nothing, such as a lone accent, is looked for as it was typed.
        if not fold(self.text).strip():
            return TextMatch(1, text.index(self.text)) if self.text in text else None
        folded = Folded(text)
        title = fold(title)
        is_in_title = [bool(pattern.search(title)) for pattern in self._patterns]
        is_found = [bool(pattern.search(folded.text) or pattern.search(title)) for pattern in self._patterns]
        phrase = self._phrase.search(folded.text)
        share, longest_run = self._coverage(is_found)
        if not phrase and share < 0.5 and longest_run < TELLING_CHARS:
            return None
        if phrase:
            offset = phrase.start()
            terms_together = len(self.terms)
        else:
            offset, terms_together = self._densest_place(folded.text)
        terms_as_typed = sum(_singular_of(term) in folded.text or _singular_of(term) in title for term in self.terms)
        bonus = (sum(is_in_title) / 2 + (terms_together + terms_as_typed) / 10) / len(self.terms)
        return TextMatch(share + bonus + bool(phrase), folded.offset_of(offset), 1 if phrase else share)

    def _densest_place(self, text: str) -> tuple[int, int]:
        """Find where the most different terms stand near each other. Returns the offset, and how many terms."""
        places = sorted(
            (match.start(), term_number)
            for term_number, pattern in enumerate(self._patterns)
            for match in islice(pattern.finditer(text), PLACES_PER_TERM)
        )
        offsets = [offset for offset, _ in places]
        best_offset = 0
        most_terms = 0
        for first, offset in enumerate(offsets):
            nearby = places[first : bisect_right(offsets, offset + NEAR_CHARS)]
            term_count = len({term_number for _, term_number in nearby})
            if term_count > most_terms:
                best_offset = offset
                most_terms = term_count
        return best_offset, most_terms

    def _coverage(self, is_found: list[bool]) -> tuple[float, int]:
        """Return the share of the query that is found, and the longest found stretch of a script with no spaces.

        `is_found` has a flag for each term. In the share a word or a pair weighs 2, but a pair that overlaps the one
        before weighs 1, since it adds only one character.
        """
        total_weight = 0
        found_weight = 0
        run_length = 0
        longest_run = 0
        # How many overlapping pairs come right before this term.
        pairs_before = 0
        for index, term in enumerate(self.terms):
            previous_term = self.terms[index - 1] if index else ""
            next_term = self.terms[index + 1] if index + 1 < len(self.terms) else ""
            is_pair = len(term) == 2 and _IS_UNSPACED.match(term) is not None
            overlaps_previous = is_pair and previous_term[1:] == term[0]
            total_weight += 1 if overlaps_previous else 2
            pairs_before = pairs_before + 1 if overlaps_previous else 0
            continues_run = overlaps_previous and is_found[index - 1]
            # Most words have two characters, so the 合作 in the middle of 光合作用 is probably not a word.
            straddles_two_words = pairs_before % 2 == 1 and next_term[:1] == term[1:]
            if is_found[index]:
                found_weight += 1 if continues_run or straddles_two_words else 2
            if is_found[index] and is_pair:
                run_length = run_length + 1 if continues_run else 2
                longest_run = max(longest_run, run_length)
        return found_weight / total_weight, longest_run


def spaced_pattern(text: str) -> str:
    """Make a pattern that finds the text with any spaces or line breaks between its words."""
    return r"\s+".join(map(re.escape, text.split()))


def _terms_of(text: str) -> list[str]:
    """Split a query into the terms to look for, without filler words."""
    terms = []
    for run in _RUN.findall(text):
        if _IS_UNSPACED.match(run):
            # With no spaces between words, overlapping pairs of characters stand in for them.
            for part in filter(None, _CHINESE_FILLER.split(run)):
                terms += [part[start : start + 2] for start in range(max(1, len(part) - 1))]
        elif run not in _ENGLISH_FILLER:
            terms.append(run)
    return list(dict.fromkeys(terms))[: MAX_PAIRS if _IS_UNSPACED.search(text) else MAX_TERMS]


def _word_start(text: str) -> str:
    """Make the pattern for the start of a term. A term in Latin letters must start a word."""
    return "(?<![a-z0-9])" if re.match("[A-Za-z0-9]", text) else ""


def _word_end(text: str) -> str:
    """Make the pattern for the end of a term. A term of one or two letters must be a whole word."""
    return "(?![a-z+#])" if re.fullmatch("[A-Za-z]{1,2}", text) else ""


def _singular_of(term: str) -> str:
    return term.removesuffix("s") if len(term) > 4 and term.isascii() else term


@lru_cache(1000)
def _stem_of(term: str) -> str:
    """Find how a word's other forms begin: "densit" for "densities", and "factor" for "factorization"."""
    # The stemmers are loaded on first use, to keep them out of an idle service's memory.
    import snowballstemmer

    starts = [_singular_of(term)]
    if term.isalpha() and not _IS_UNSPACED.match(term):
        for language, min_length in _STEMMERS.items():
            # English stems end in i where the word has y.
            stem = snowballstemmer.stemmer(language).stemWord(term).removesuffix("i")
            start = _common_start(term, stem)
            if len(start) >= min_length:
                starts.append(start)
    return min(starts, key=len)


def _common_start(term: str, stem: str) -> str:
    while not stem.startswith(term):
        term = term[:-1]
    return term


def _whole_word_pattern(term: str) -> str:
    """Make a pattern for the term as a whole word, in the singular or the plural."""
    pattern = _term_pattern(term, _singular_of(term))
    return pattern + "(?:e?s)?(?![a-z])" if term.isascii() else pattern


def _term_pattern(term: str, start: str) -> str:
    """Make a pattern for the start of a word, so that "limits" finds "limit" and "art" does not find "start"."""
    if not (term.isascii() and term[0].isalnum()):
        return re.escape(start)
    return _word_start(term) + re.escape(start) + _word_end(term)
