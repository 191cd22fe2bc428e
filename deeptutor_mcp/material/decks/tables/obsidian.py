"""Finds the cards in a note that is written for Obsidian's Spaced Repetition plugin, with its default settings.

A line with :: is a card, and so is a paragraph with a line that is only ?. With ::: and ?? the card is asked both ways.
Any other paragraph is a cloze if it has ==highlights==, and is otherwise no card.
"""

import re
from collections.abc import Iterator
from itertools import count

from deeptutor_mcp.material.decks.tables.rows import CardTable, ColumnLayout, TableRow

_PROPERTIES = re.compile(r"\A---[ \t]*\n.*?\n---[ \t]*(?:\n|\Z)", re.DOTALL)
_DECK_TAG = re.compile(r"(?<!\S)#flashcards(?:/(\S+))?(?!\S)", re.IGNORECASE)
_DECK_PROPERTY = re.compile(r"(?im)^(?:tags?:.*?|\s*- +[\"']?)(?<![\w/])flashcards(?:/([^\s,\]\"']+))?(?![\w-])")
_LEADING_TAGS = re.compile(r"^\s*(?:#(?!\d+\b)[^\s#:]+(?:\s+|$))+")
# Code, maths and Anki's clozes, in which :: and == mean something else.
_VERBATIM = r"^ *(?P<fence>```|~~~).*?(?:^ *(?P=fence)|\Z)|`[^`\n]+`|\$\$.+?\$\$|\{\{c\d+::.*?\}\}"
# As in Obsidian, the dollar signs of "$5 or $6" are no maths.
_MATHS = r"\$(?P<maths>[^\s$][^$\n]*)(?<=\S)\$(?!\d)"
# Comments hold the plugin's schedules, and cards that are switched off.
_COMMENT = r"(?P<comment><!--.*?(?:-->|\Z)|%%.*?%%)"
_NOT_PLAIN = re.compile(f"{_VERBATIM}|{_MATHS}|{_COMMENT}", re.DOTALL | re.MULTILINE)
# While a note is split, characters that are meant for private use stand in for these signs in verbatim text.
_SIGNS = "\n:=#["
_STAND_INS = "\U000f0000\U000f0001\U000f0002\U000f0003\U000f0004"
_SCHEDULE = "\U000f0005"
_HIGHLIGHT = re.compile(r"==(?=[^\s=])(.+?)(?<=\S)==(?:\^\[([^]]*)])?(?:\[\^(\d{1,3})])?", re.DOTALL)
_LINK = re.compile(r"(?<!!)\[\[(?:[^][|]*\|)?([^][]+)]]")
_BULLET = re.compile(r"^\s*(?:[-*+]|\d+[.)]) +")
_TICK = re.compile(r"(?m)^(\s*- )\[[ xX]] ")
_NOT_TEXT = re.compile(r"#+ .*|[-_*]{3,}")


def is_tagged(note: str) -> bool:
    """Whether the note has the tag #flashcards, in its text or among its properties."""
    properties = _PROPERTIES.match(note)
    return bool((properties and _DECK_PROPERTY.search(properties[0])) or _DECK_TAG.search(_NOT_PLAIN.sub(" ", note)))


def table_of_note(note: str, *, lists_prose: bool) -> CardTable:
    """Make a row of each card: its front, back, tags, and whether it is asked both ways.

    With `lists_prose`, each line of prose makes a row of one cell, which does not fit. A text without the tag needs
    that, since it may be a list of another kind that has :: or == in some of its rows.
    """
    properties = _PROPERTIES.match(note)
    decks = _DECK_PROPERTY.findall(properties[0]) if properties else []
    note = _PROPERTIES.sub(lambda match: "\n" * match[0].count("\n"), note)
    rows = []
    for number, lines in _paragraphs(_NOT_PLAIN.sub(_hidden, note)):
        # Tags on a line of their own hold until the next such line. Tags before a question hold for that card.
        own_decks = _DECK_TAG.findall(lines[0])
        lines[0] = _DECK_TAG.sub("", _LEADING_TAGS.sub("", lines[0]))
        sides = _sides_of(lines)
        if sides is None:
            decks = own_decks or decks
            if lists_prose and not _NOT_TEXT.fullmatch(lines[0]):
                rows += [TableRow(place, [_shown(line)]) for place, line in enumerate(lines, number)]
            continue
        front, back, is_both_ways = sides
        tags = " ".join(deck.replace("/", "::") for deck in own_decks or decks)
        rows.append(TableRow(number, [_shown(front), _shown(back), tags, "yes" if is_both_ways else ""]))
    return CardTable(rows, layout=ColumnLayout(0, 1, others={2: "tags", 3: "reverse"}, is_certain=True))


def _hidden(match: re.Match[str]) -> str:
    if match["comment"]:
        return _SCHEDULE * match[0].startswith("<!--SR:") + "\n" * match[0].count("\n")
    # A card's own dollar signs are taken for money beside a digit, so its maths is marked beyond doubt.
    verbatim = rf"\({match['maths']}\)" if match["maths"] else match[0]
    return verbatim.translate(str.maketrans(_SIGNS, _STAND_INS))


def _shown(side: str) -> str:
    return _LINK.sub(r"\1", side).translate(str.maketrans(_STAND_INS, _SIGNS, _SCHEDULE))


def _paragraphs(note: str) -> Iterator[tuple[int, list[str]]]:
    """Yield the lines that may make one card, with the number of the first."""
    lines: list[str] = []
    first = 0
    number = 0
    for line in [*note.split("\n"), ""]:
        is_in_an_answer = any(each.strip() in ("?", "??") for each in lines[:100])
        is_tags = _LEADING_TAGS.fullmatch(line) or _NOT_TEXT.fullmatch(line)
        stands_alone = ("::" in line or is_tags) and not is_in_an_answer
        if lines and (stands_alone or not line.strip()):
            yield first, lines
            lines = []
        number += 1
        if stands_alone:
            yield number, [line]
        elif line.strip(_SCHEDULE + " \t") or (lines and line.strip()):
            if not lines:
                first = number
            lines.append(line.rstrip())
        number += line.count(_STAND_INS[0])


def _sides_of(lines: list[str]) -> tuple[str, str, bool] | None:
    """Give a paragraph's front and back, and whether it is asked both ways. Returns None if it is no card."""
    for place, line in enumerate(lines):
        if line.strip() in ("?", "??"):
            front = "\n".join(lines[:place])
            # A ticked option is the answer, so the ticks come off the front.
            ticked = re.findall(r"(?m)^\s*- \[[xX]] (.*)", front)
            return _TICK.sub(r"\1", front), "\n".join([*ticked, *lines[place + 1 :]]), line.strip() == "??"
    text = "\n".join(lines)
    if "::" in text:
        front, separator, back = _BULLET.sub("", text).partition(":::" if ":::" in text else "::")
        return front, back, separator == ":::"
    numbers = count(1)

    def deletion(highlight: re.Match[str]) -> str:
        hint = f"::{highlight[2]}" if highlight[2] else ""
        return "{{c" + str(highlight[3] or next(numbers)) + "::" + highlight[1] + hint + "}}"

    cloze = _HIGHLIGHT.sub(deletion, text)
    # A paragraph with a schedule is a card with a separator of the learner's own, and is listed as having no back.
    is_card = cloze != text or "{{c" in text or _SCHEDULE in text
    return (cloze, "", False) if is_card else None
