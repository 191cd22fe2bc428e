"""Literal matching of a query against text, in any script."""

import math
import re
import unicodedata
from dataclasses import dataclass

from deeptutor_mcp.text.spacing import one_line

MAX_TERMS = 12

_UNSPACED = "\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\u0e00-\u0e7f"
_SEPARATORS = r"\s!-\"$-*,-/:-@\[-^`{-~\u2010-\u2027\u3000-\u3004\u3008-\u3011"
_RUN = re.compile(f"[{_UNSPACED}]+|[^{_UNSPACED}{_SEPARATORS}]+")
_IS_UNSPACED = re.compile(f"[{_UNSPACED}]")
_CHINESE_FILLER = re.compile("为什么|是什么|什么是|什么|怎么样|怎么|怎样|如何|请问|关于|[的了吗呢]")
_ENGLISH_FILLER = frozenset(
    "a about an and are as at be by can did do does for from how i in is it me my of on or s that the this to "  # noqa: SIM905
    "was what when where which who why with".split()
)


@dataclass(frozen=True)
class Match:
    score: float
    offset: int


class Query:
    def __init__(self, text: str) -> None:
        self.text = one_line(text)
        self.terms = _terms_of(unicodedata.normalize("NFKC", self.text)) or [self.text]
        self._phrase = re.compile(
            _word_start(self.text) + spaced_pattern(self.text) + _word_end(self.text), re.IGNORECASE
        )
        self._patterns = [re.compile(_term_pattern(term), re.IGNORECASE) for term in self.terms]

    @property
    def needles(self) -> list[str]:
        """The texts to ask DeepTutor's own substring searches for, which ignore case only in ASCII."""
        spellings = [self.text]
        for term in self.terms:
            spellings += [_stem_of(term)] if term.isascii() else [term, term.capitalize()]
        return list(dict.fromkeys(spelling[:200] for spelling in spellings))

    def is_wholly_in(self, text: str) -> bool:
        return bool(self._phrase.search(text)) or all(pattern.search(text) for pattern in self._patterns)

    def names(self, name: str) -> bool:
        """Whether the query names a thing: "limit" names "Limits", but "art" does not name "Artificial"."""
        return all(
            re.search(_term_pattern(term) + ("(?:e?s)?(?![a-z])" if term.isascii() else ""), name, re.IGNORECASE)
            for term in self.terms
        )

    def match(self, text: str, title: str = "") -> Match | None:
        """The share of terms found, of which half are needed, with a bonus for the whole phrase and for the title."""
        found = [pattern.search(text) for pattern in self._patterns]
        in_title = [bool(pattern.search(title)) for pattern in self._patterns]
        count = sum(bool(one) or other for one, other in zip(found, in_title, strict=True))
        phrase = self._phrase.search(text)
        if not phrase and count < math.ceil(len(self.terms) / 2):
            return None
        # Failing the phrase, the term that turns up last is probably the rarest.
        offset = phrase.start() if phrase else max((each.start() for each in found if each), default=0)
        return Match((count + sum(in_title) / 2) / len(self.terms) + bool(phrase), offset)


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
        elif run.lower() not in _ENGLISH_FILLER:
            terms.append(run.lower())
    return list(dict.fromkeys(terms))[:MAX_TERMS]


def _word_start(text: str) -> str:
    return "(?<![a-z0-9])" if re.match("[A-Za-z0-9]", text) else ""


def _word_end(text: str) -> str:
    """The pattern that ends a term. One or two letters must be a whole word."""
    return "(?![a-z+#])" if re.fullmatch("[A-Za-z]{1,2}", text) else ""


def _stem_of(term: str) -> str:
    return term.removesuffix("s") if len(term) > 4 else term


def _term_pattern(term: str) -> str:
    """A pattern for the start of a word, so that "limits" finds "limit" and "art" does not find "start"."""
    if not (term.isascii() and term[0].isalnum()):
        return re.escape(term)
    return _word_start(term) + re.escape(_stem_of(term)) + _word_end(term)
