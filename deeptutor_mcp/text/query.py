"""Literal matching of a query against text, in any script."""

import re
from bisect import bisect_right
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice

from deeptutor_mcp.text.folding import Folded, fold
from deeptutor_mcp.text.spacing import one_line

MAX_TERMS = 12
# Of a script with no spaces, where a term is a pair of characters.
MAX_PAIRS = 40
# So many characters in a row are a word that was meant, however much else the query says.
TELLING_CHARS = 3
NEAR_CHARS, PLACES_PER_TERM = 180, 50
# With each language's stemmer, the fewest letters that a stem may keep. A query's language is not known.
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
class Match:
    score: float
    offset: int
    # Of the query's words.
    share: float = 1


class Query:
    def __init__(self, text: str) -> None:
        self.text = one_line(text)
        self.folded = one_line(fold(self.text)) or self.text
        self.terms = _terms_of(self.folded) or [self.folded]
        self._phrase = re.compile(_word_start(self.folded) + spaced_pattern(self.folded) + _word_end(self.folded))
        self._patterns = [re.compile(_term_pattern(term, _stem_of(term))) for term in self.terms]

    @property
    def needles(self) -> list[str]:
        """The texts to ask DeepTutor's own substring searches for, which ignore case only in ASCII."""
        spellings = [self.text]
        for term in _terms_of(self.text.lower()):
            spellings += [_stem_of(term)] if term.isascii() else [term, term.capitalize()]
        return list(dict.fromkeys(spelling[:200] for spelling in spellings))

    @property
    def stems(self) -> list[str]:
        return [_stem_of(term) for term in self.terms]

    def is_wholly_in(self, text: str) -> bool:
        folded = fold(text)
        return bool(self._phrase.search(folded)) or all(pattern.search(folded) for pattern in self._patterns)

    def names(self, name: str) -> bool:
        """Whether the query names a thing: "limit" names "Limits", but "art" does not name "Artificial"."""
        folded = fold(name)
        return all(
            re.search(_term_pattern(term, _singular_of(term)) + ("(?:e?s)?(?![a-z])" if term.isascii() else ""), folded)
            for term in self.terms
        )

    def match(self, text: str, title: str = "") -> Match | None:
        """The share of the query that is found, of which half is needed, with a bonus for the phrase and the title."""
        if not fold(self.text).strip():
            return Match(1, text.index(self.text)) if self.text in text else None
        folded, title = Folded(text), fold(title)
        found = [pattern.search(folded.text) for pattern in self._patterns]
        in_title = [bool(pattern.search(title)) for pattern in self._patterns]
        anywhere = [bool(one) or other for one, other in zip(found, in_title, strict=True)]
        phrase = self._phrase.search(folded.text)
        share, longest_run = self._coverage(anywhere)
        if not phrase and share < 0.5 and longest_run < TELLING_CHARS:
            return None
        offset, together = (phrase.start(), len(self.terms)) if phrase else self._thickest_place(folded.text)
        # Other forms of a word count for less than the form that was asked for.
        as_typed = sum(_singular_of(term) in folded.text or _singular_of(term) in title for term in self.terms)
        bonus = (sum(in_title) / 2 + (together + as_typed) / 10) / len(self.terms)
        return Match(share + bonus + bool(phrase), folded.offset_of(offset), 1 if phrase else share)

    def _thickest_place(self, text: str) -> tuple[int, int]:
        """Where the most terms stand near each other, and how many do."""
        places = sorted(
            (match.start(), number)
            for number, pattern in enumerate(self._patterns)
            for match in islice(pattern.finditer(text), PLACES_PER_TERM)
        )
        offsets = [offset for offset, _ in places]
        counts = [
            (offset, len({number for _, number in places[first : bisect_right(offsets, offset + NEAR_CHARS)]}))
            for first, offset in enumerate(offsets)
        ]
        return max(counts, key=lambda each: each[1], default=(0, 0))

    def _coverage(self, is_found: list[bool]) -> tuple[float, int]:
        """The share that is found, in which two characters weigh as a word, and the most characters in a row."""
        whole = covered = run = longest = place = 0
        before, was_found = "", False
        for term, after, found in zip(self.terms, [*self.terms[1:], ""], is_found, strict=True):
            is_pair = len(term) == 2 and _IS_UNSPACED.match(term) is not None
            overlaps = is_pair and before[1:] == term[0]
            whole += 1 if overlaps else 2
            goes_on = overlaps and was_found
            place = place + 1 if overlaps else 0
            # Most words have two characters, so the 合作 of 光合作用 is probably none.
            straddles = place % 2 == 1 and after[:1] == term[1:]
            covered += (1 if goes_on or straddles else 2) if found else 0
            run = (run + 1 if goes_on else 2) if found and is_pair else 0
            longest, before, was_found = max(longest, run), term, found
        return covered / whole, longest


def spaced_pattern(text: str) -> str:
    """Matches the text however it is wrapped."""
    return r"\s+".join(map(re.escape, text.split()))


def _terms_of(text: str) -> list[str]:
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
    return "(?<![a-z0-9])" if re.match("[A-Za-z0-9]", text) else ""


def _word_end(text: str) -> str:
    """The pattern that ends a term. One or two letters must be a whole word."""
    return "(?![a-z+#])" if re.fullmatch("[A-Za-z]{1,2}", text) else ""


def _singular_of(term: str) -> str:
    return term.removesuffix("s") if len(term) > 4 and term.isascii() else term


@lru_cache(1000)
def _stem_of(term: str) -> str:
    """How the word's other forms begin: "densit" for "densities", and "factor" for "factorization"."""
    # Loaded on first use, to keep it out of an idle service's memory.
    import snowballstemmer

    starts = [_singular_of(term)]
    for language, shortest in _STEMMERS.items() if term.isalpha() and not _IS_UNSPACED.match(term) else ():
        # English stems end in i for y.
        stem = snowballstemmer.stemmer(language).stemWord(term).removesuffix("i")
        start = next(term[:length] for length in range(len(term), -1, -1) if stem.startswith(term[:length]))
        starts += [start] if len(start) >= shortest else []
    return min(starts, key=len)


def _term_pattern(term: str, start: str) -> str:
    """A pattern for the start of a word, so that "limits" finds "limit" and "art" does not find "start"."""
    if not (term.isascii() and term[0].isalnum()):
        return re.escape(start)
    return _word_start(term) + re.escape(start) + _word_end(term)
