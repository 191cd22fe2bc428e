"""Reads a memory document as DeepTutor's consolidation does, to find its facts and what a rewrite would drop."""

import re
from dataclasses import dataclass, field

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
class Document:
    facts: list[Fact] = field(default_factory=list)
    # What the learner typed, which the next consolidation would erase.
    loose_lines: list[str] = field(default_factory=list)


def parse_document(markdown: str) -> Document:
    lines = [line.rstrip() for line in markdown.splitlines() if line.strip() not in ("", "---")]
    footnotes = {match[1]: match[2] for line in lines if (match := _FOOTNOTE.fullmatch(line))}
    document, titled, headings = Document(), False, []
    cited: set[str] = set()
    for line in lines:
        if not titled and re.match(r"#\s+\S", line):
            titled = True
        elif re.match(r"##\s+\S", line):
            headings.append(line[2:].strip())
        elif headings and re.match(r"\s*-\s", line) and (ending := _ID_AT_END.search(line)):
            body = line[: ending.start()].lstrip()[1:]
            # An older layout has one footnote for each fact, named by its id and listing all its sources.
            labels = [ending[2]] if ending[2] else _MARKER.findall(body)
            cited.update(labels)
            notes = [footnotes[label] for label in labels if label in footnotes]
            refs = [ref.strip() for note in notes for ref in note.split(",")] if ending[2] else notes
            text = _MARKER.sub("", body).strip(" ,")
            document.facts.append(Fact(ending[1] or ending[2], headings[-1], text, refs))
        elif not _FOOTNOTE.fullmatch(line):
            document.loose_lines.append(line)
    filled = {fact.section for fact in document.facts}
    document.loose_lines += [f"## {heading}" for heading in headings if heading not in filled]
    # A source whose fact was deleted is no loss, but a footnote in words is the learner's own.
    document.loose_lines += [
        f"[^{label}]: {note}"
        for label, note in footnotes.items()
        if label not in cited and ":" not in note.partition(" ")[0] and " " in note
    ]
    return document
