"""Parses one of DeepTutor's memory documents into its facts, and the other lines, which DeepTutor's next update drops.

A fact is a list item under a `##` heading that ends in an id. Its footnotes name its sources (`refs`).
"""

import re
from dataclasses import dataclass, field

from deeptutor_mcp.upstream.api import Api

MEMORY_KEYS = {
    "L2": ("chat", "notebook", "quiz", "kb", "book", "partner", "cowriter"),
    "L3": ("recent", "profile", "scope", "preferences"),
}

_ID = r"m_[0-9A-HJKMNP-TV-Z]{26}"
_ID_AT_END = re.compile(rf"<!--\s*({_ID})\s*-->$|\[\^({_ID})\]$")
_CITATION = re.compile(r"\[\^([^\]]{1,40})\]")
_FOOTNOTE = re.compile(r"\[\^([^\]]+)\]:\s*(.*)")


@dataclass(frozen=True)
class Fact:
    id: str
    section: str
    text: str
    refs: list[str]


@dataclass
class MemoryDocument:
    facts: list[Fact] = field(default_factory=list)
    # The lines that belong to no fact. The learner typed them, and the next consolidation would erase them.
    loose_lines: list[str] = field(default_factory=list)


async def read_document(api: Api, name: str) -> MemoryDocument:
    """Fetch the document with a name such as L2/chat."""
    stored = await api.get("/api/memory/doc/{}/{}", *name.split("/"))
    return parse_document(stored["content"])


def parse_document(markdown: str) -> MemoryDocument:
    lines = [line.rstrip() for line in markdown.splitlines() if line.strip() not in ("", "---")]
    footnotes = {match[1]: match[2] for match in map(_FOOTNOTE.fullmatch, lines) if match}
    document = MemoryDocument()
    has_title = False
    headings = []
    cited: set[str] = set()
    for line in lines:
        id_at_end = _ID_AT_END.search(line)
        if not has_title and re.match(r"#\s+\S", line):
            has_title = True
        elif re.match(r"##\s+\S", line):
            headings.append(line[2:].strip())
        elif headings and re.match(r"\s*-\s", line) and id_at_end:
            fact, labels = _parse_fact(line, id_at_end, headings[-1], footnotes)
            document.facts.append(fact)
            cited.update(labels)
        elif not _FOOTNOTE.fullmatch(line):
            document.loose_lines.append(line)
    headings_with_facts = {fact.section for fact in document.facts}
    document.loose_lines += [f"## {heading}" for heading in headings if heading not in headings_with_facts]
    document.loose_lines += [
        f"[^{label}]: {note}" for label, note in footnotes.items() if label not in cited and _looks_typed(note)
    ]
    return document


def _parse_fact(line: str, id_at_end: re.Match[str], section: str, footnotes: dict[str, str]) -> tuple[Fact, list[str]]:
    """The fact on this line, and the labels of the footnotes that it cites."""
    body = line[: id_at_end.start()].lstrip().removeprefix("-")
    text = _CITATION.sub("", body).strip(" ,")
    id_in_comment, id_as_footnote = id_at_end.groups()
    if id_in_comment:
        # "- text [^1] [^2] <!-- id -->", with one footnote for each source.
        labels = _CITATION.findall(body)
        refs = [footnotes[label] for label in labels if label in footnotes]
        return Fact(id_in_comment, section, text, refs), labels
    # DeepTutor's older layout: "- text [^id]", with one footnote that lists all the sources.
    sources = footnotes[id_as_footnote].split(",") if id_as_footnote in footnotes else []
    return Fact(id_as_footnote, section, text, [source.strip() for source in sources]), [id_as_footnote]


def _looks_typed(footnote: str) -> bool:
    """Whether a footnote is the learner's: it has several words, and the first is not a source such as chat:12."""
    first_word, _, _ = footnote.partition(" ")
    return " " in footnote and ":" not in first_word
