"""Reads a text of questions: lines with labels such as "Q:" and "A:", or a question, lettered options and an answer."""

import re
from dataclasses import dataclass, field
from string import ascii_uppercase

from deeptutor_mcp.material.decks.tables.headings import holds_of
from deeptutor_mcp.material.decks.tables.rows import CardTable, ColumnLayout, TableRow

MAX_OPTIONS = 10
# In a text that may be a document, a question with more lines than this is taken for prose.
MAX_QUESTION_LINES = 4

# A label may stand in a heading or a list, and be bold with or without its text.
_LABEL = re.compile(r"(?:#+ +|[-*] +)?(?:\d+[.)] *)?\**([^\W\d][^\d:：*]{0,20}?) ?\d*\**[:：]\** *")
# A code block counts as a part of the line that opens it, so that nothing in the code is taken for a label.
_LINE = re.compile(r"((?:[^\n]*```\w*\n.*?\n *```)?[^\n]*)\n", re.DOTALL)
_HEADING = re.compile(r"#+ ")
_RULE = re.compile(r"[-_*=]{3,}")
_SHORT_LABELS = {"q": "front", "问": "front", "問": "front", "a": "back", "答": "back"}
_OPTION = re.compile(r"[(（]?([A-Ja-j])[.)、．）]\s*(?=\S)")
_BARE_LETTERS = re.compile(r"[A-Ja-j](?:[ ,]*[A-Ja-j]){0,5}\.?")
_NUMBER = re.compile(r"^\d+[.)、] +")
# An answer may follow in the line of its question, or after a tab in the line of the last option.
_BEFORE_ANSWER = re.compile(r"(?i)(?:::|[|;\t]) *(?=(?:A|Answer): )|(?<=\S)\t(?=[A-J]{1,6}$)")


@dataclass
class _ParsedQuestion:
    number: int
    # The lines of the "front", "back", "example" and "tags". The last key is the part that is being read.
    parts: dict[str, list[str]]
    options: list[str] = field(default_factory=list)
    is_labelled: bool = False


def has_questions(sample: str) -> bool:
    return any("back" in entry.parts for entry in _entries_in(sample))


def table_of_questions(text: str, *, is_surely_a_deck: bool) -> CardTable:
    """Make a row of each question. Lines that belong to no question make rows of one cell, which do not fit."""
    rows = []
    for entry in _entries_in(text):
        front, back, example, tags = (
            "\n".join(entry.parts.get(part, ())) for part in ("front", "back", "example", "tags")
        )
        is_prose = max(map(len, entry.parts.values())) > MAX_QUESTION_LINES and not is_surely_a_deck
        if back and (entry.options or entry.is_labelled) and not is_prose:
            # The comma makes the tags a list with commas, so that a tag of two words is not split at its space.
            rows.append(TableRow(entry.number, [_NUMBER.sub("", front), back, example, f"{tags},", *entry.options]))
        elif is_prose:
            rows += [TableRow(entry.number, [line]) for lines in entry.parts.values() for line in lines]
        else:
            rows.append(TableRow(entry.number, [front]))
    options = list(range(4, 4 + MAX_OPTIONS)) if any(len(row.cells) > 4 for row in rows) else []
    layout = ColumnLayout(0, 1, [2], {3: "tags"}, is_certain=True, options=options, key_style="letter")
    return CardTable(rows, layout=layout)


def _entries_in(text: str) -> list[_ParsedQuestion]:
    entries: list[_ParsedQuestion] = []
    is_after_gap = False
    number = 1
    for whole_line in _LINE.findall(f"{text}\n"):
        lines = [""] if _RULE.fullmatch(whole_line.strip()) else _BEFORE_ANSWER.split(whole_line)
        for line in lines:
            if line.strip():
                was_added = bool(entries) and _add_to_entry(entries[-1], line, is_after_gap=is_after_gap)
                if not was_added:
                    entries.append(_entry_beginning_with(line, number))
            is_after_gap = not line.strip()
        number += 1 + whole_line.count("\n")
    return entries


def _entry_beginning_with(line: str, number: int) -> _ParsedQuestion:
    part, rest = _labelled(line)
    if part == "front":
        return _ParsedQuestion(number, {"front": [rest]}, is_labelled=True)
    return _ParsedQuestion(number, {"front": [line]})


def _labelled(line: str) -> tuple[str | None, str]:
    """Tell which part of a card a line's label names, if any, and give the line without the label."""
    label = _LABEL.match(line.strip())
    part = label and (_SHORT_LABELS.get(label[1].lower()) or holds_of(label[1]))
    if label and part in ("front", "back", "key", "example", "tags"):
        rest = line.strip()[label.end() :]
        is_bold_throughout = label[0].count("**") == 1
        return part.replace("key", "back"), rest.replace("**", "", 1) if is_bold_throughout else rest
    return None, line


def _add_to_entry(entry: _ParsedQuestion, line: str, *, is_after_gap: bool) -> bool:
    """Add the line to the entry and return True, or return False if the line begins the next entry."""
    part, rest = _labelled(line)
    is_answered = "back" in entry.parts
    awaits_its_key = bool(entry.options) and not is_answered
    option = _OPTION.match(line.strip())
    is_the_next_option = option is not None and option[1].upper() == ascii_uppercase[len(entry.options)]
    if option and is_the_next_option and not is_answered:
        entry.options.append(line.strip()[option.end() :])
    elif part and part not in entry.parts:
        entry.parts[part] = [rest]
    elif awaits_its_key and _BARE_LETTERS.fullmatch(line.strip()):
        entry.parts["back"] = [line]
    elif part == "front" or _has_ended(entry, line, is_after_gap=is_after_gap):
        return False
    elif awaits_its_key:
        # The last option runs over several lines.
        entry.options[-1] += f" {line.strip()}"
    else:
        list(entry.parts.values())[-1].append(line)
    return True


def _has_ended(entry: _ParsedQuestion, next_line: str, *, is_after_gap: bool) -> bool:
    """Whether a line with no label or option must belong to the next entry."""
    is_answered = "back" in entry.parts
    if is_answered and _HEADING.match(next_line):
        return True
    if entry.options and (is_after_gap or list(entry.parts)[-1] == "back"):
        return True
    if entry.is_labelled or (entry.options and not is_answered):
        return False
    was_a_title = entry.parts["front"][0].startswith("#")
    return was_a_title or (is_after_gap and _NUMBER.match(next_line) is not None)
