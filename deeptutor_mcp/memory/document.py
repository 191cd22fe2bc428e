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
_MARKER = re.compile(r"\[\^([^\]]{1,40})\]")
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
    # What the learner typed, which the next consolidation would erase.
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
            body = line[: id_at_end.start()].lstrip()[1:]
            id_in_comment, id_as_footnote = id_at_end.groups()
            # DeepTutor's older layout has one footnote for each fact, named by its id and listing all its sources.
            labels = [id_as_footnote] if id_as_footnote else _MARKER.findall(body)
            cited.update(labels)
            refs = [footnotes[label] for label in labels if label in footnotes]
            if id_as_footnote:
                refs = [ref.strip() for note in refs for ref in note.split(",")]
            text = _MARKER.sub("", body).strip(" ,")
            document.facts.append(Fact(id_in_comment or id_as_footnote, headings[-1], text, refs))
        elif not _FOOTNOTE.fullmatch(line):
            document.loose_lines.append(line)
    headings_with_facts = {fact.section for fact in document.facts}
    document.loose_lines += [f"## {heading}" for heading in headings if heading not in headings_with_facts]
    # An uncited footnote was typed by the learner if it has several words, and begins with no source such as chat:12.
    document.loose_lines += [
        f"[^{label}]: {note}"
        for label, note in footnotes.items()
        if label not in cited and ":" not in note.partition(" ")[0] and " " in note
    ]
    return document
