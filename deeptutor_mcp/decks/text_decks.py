"""Reads cards from text: Anki's text export, Quizlet's export, and a spreadsheet's CSV or TSV."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice

from deeptutor_mcp.decks.anki_notes import Sides, cloze_sides_of
from deeptutor_mcp.decks.cards import MAX_NOTE_CHARS, MAX_SIDE_CHARS, DeckCard, FileDeck
from deeptutor_mcp.decks.html_fields import as_text, count_media
from deeptutor_mcp.decks.reasons import Reason
from deeptutor_mcp.decks.table_rows import rows_of
from deeptutor_mcp.text.cloze import has_cloze
from deeptutor_mcp.text.likeness import normal

SAMPLE_ROWS, SAMPLE_CHARS = 200, 200_000
HEADER_WITHIN_ROWS, HEADER_WITHIN_COLUMNS = 10, 100
SETTING_CHARS = 2000

_ANKI_SETTING = re.compile(r"#(separator|html|tags|columns|notetype|deck|(?:guid|notetype|deck|tags) column):(.*)\n")
_ANKI_SEPARATORS = {"tab": "\t", "comma": ",", "semicolon": ";", "space": " ", "pipe": "|", "colon": ":"}
_SENTENCE = re.compile(r"(, |，)[^,，]*[.!?。！？]$")
_HEADINGS = {
    "front": "front,question,term,word,prompt,正面,问题,题目,单词,词语,术语",
    "back": "back,answer,definition,meaning,translation,背面,答案,释义,定义,翻译,意思",
    "example": "example,examples,extra,notes,note,例句,例子,备注",
    "tags": "tags,tag,标签",
    "suspended": "suspended",
    "kind": "kind",
}
_ROLES = {word: role for role, words in _HEADINGS.items() for word in words.split(",")}
# What keeps a spreadsheet from reading a cell as a formula.
GUARDED = re.compile(r"'*[=+\-@\t\r]")


def is_ankis(text: str) -> bool:
    return _ANKI_SETTING.match(text) is not None


def read_ankis(text: str) -> FileDeck:
    settings, place, deck = {}, 0, FileDeck()
    while line := _ANKI_SETTING.match(text, place):
        settings[line[1]], place = line[2][:SETTING_CHARS], line.end()
    named = settings.get("separator", "tab")
    columns = {
        name: int(value) - 1
        for name, value in settings.items()
        if name.endswith(" column") and value.strip().isdecimal()
    }
    convert = as_text if settings.get("html", "").strip().lower() == "true" else str
    for number, row in enumerate(
        rows_of(text[place:], _ANKI_SEPARATORS.get(named.strip().lower(), named[:1] or "\t")), 1
    ):
        if not _is_readable(deck, number, row):
            continue
        special = {name: row[column] for name, column in columns.items() if 0 <= column < len(row)}
        fields = [cell for column, cell in enumerate(row) if column not in columns.values()] + ["", "", ""]
        count_media(deck, " ".join(row))
        tags: tuple[str, ...] = ()
        try:
            tags = tuple(convert(f"{settings.get('tags', '')} {special.get('tags column', '')}").split())
            cards = _of_note_type(
                special.get("notetype column") or settings.get("notetype", ""), [*map(convert, fields)]
            )
        except (ValueError, RecursionError):
            cards = [Reason.UNREADABLE]
        _add_all(deck, number, fields[0], cards, DeckCard("", "", tags=tags))
    return deck


def is_table(text: str) -> bool:
    """Whether a text with no telling name has headings, or a spreadsheet's quoted cells."""
    sample = text[:SAMPLE_CHARS]
    has_quoted_cells = re.search(r'(?m)(^|\t)"(?:[^"]|"")*+"(\t|$)', sample[:20_000]) and "\t" in sample
    widths = [len(row) for row in islice(rows_of(sample, ","), SAMPLE_ROWS) if row]
    is_csv = ',"' in sample and "\t" not in sample and len(widths) > 2 and set(widths) == {2}
    return bool(has_quoted_cells) or is_csv or any(_headings(rows_of(sample, delimiter))[0] for delimiter in "\t,;")


def read_table(text: str) -> FileDeck:
    """Columns are known by a row of headings, or else are the front, the back, and what is left as the example."""
    if hint := re.match(r'"?sep=(.)"?\n', text):
        text, delimiter = text[hint.end() :], hint[1]
    else:
        delimiter = max("\t,;|", key=lambda each: _rows_split_by(text[:SAMPLE_CHARS], each))
    first, roles, deck = *_headings(rows_of(text, delimiter)), FileDeck()
    # Pasted from several sheets, a table has its headings more than once.
    headings = next(islice(rows_of(text, delimiter), first - 1, None)) if first else None
    for number, row in islice(enumerate(rows_of(text, delimiter), 1), first, None):
        if row == headings or not _is_readable(deck, number, row):
            continue
        cells = [cell[1:] if cell[:1] == "'" and GUARDED.match(cell) else cell for cell in row]
        named = {role: cells[column] for role, column in roles.items() if column < len(cells)}
        others = [cell.strip() for column, cell in enumerate(cells) if column not in roles.values()]
        front, back, tags = (named.get(role, "") for role in ("front", "back", "tags"))
        example = "\n".join(filter(None, (named.get("example"), *others)))
        is_suspended = named.get("suspended", "").strip().lower() in ("yes", "true", "1")
        common = DeckCard(
            "", "", "", tuple(re.split("[,;，；]" if re.search("[,;，；]", tags) else r"\s", tags)), is_suspended
        )
        # Our own export, which has this column, holds cards and not notes.
        cards = (
            [(front, back, example)] if named.get("kind") in ("card", "mistake") else _cards_of(front, back, example)
        )
        _add_all(deck, number, front, cards, common)
    return deck


def separators_in(text: str, *, is_surely_a_deck: bool) -> tuple[str, str] | None:
    """What Quizlet's user chose to put between cards and between their sides. None if this is no such list."""
    sample = text[:SAMPLE_CHARS].strip()
    runs = [match[0] for match in islice(re.finditer(r"([^\w\s.{}()*$`])\1+|=>|->", sample), 50)]
    fits = []
    for between_cards in dict.fromkeys(["\n", "\n\n", ";", *runs]):
        cards = [each.strip("\n") for each in sample.split(between_cards) if each.strip()][:SAMPLE_ROWS]
        for between_sides in dict.fromkeys(["\t", *runs, " - ", " – ", " = ", "|", ";", ",", "，", ":"]):
            # Prose has commas too, but not exactly one in each line.
            is_strict = between_sides in ";,，:|" and not is_surely_a_deck
            pairs = [each.split(between_sides, 2 if is_strict else 1) for each in cards]
            if is_strict and between_sides in ",，":
                pairs = [each for each, line in zip(pairs, cards, strict=True) if not _SENTENCE.search(line)]
            share = sum(len(each) == 2 and bool(each[0].strip()) for each in pairs) / max(1, len(cards))
            is_enough = share > 0.5 if is_surely_a_deck else share >= (0.9 if is_strict else 0.8)
            if is_enough and len(cards) >= (1 if is_surely_a_deck else 3 if is_strict else 2):
                fits.append(
                    (len(cards) > 1, between_sides not in ";,，:|", round(share, 1), between_cards, between_sides)
                )
    return max(fits, key=lambda each: each[:3])[3:] if fits else None


def read_list(text: str, between_cards: str, between_sides: str) -> FileDeck:
    deck = FileDeck()
    pending: tuple[int, str, str] | None = None
    for number, entry in enumerate(_split(text, between_cards), 1):
        front, found, back = entry.strip("\n").partition(between_sides)
        if found or (entry.strip() and not pending):
            if pending:
                _add_all(deck, *pending[:2], _cards_of(*pending[1:], ""))
            pending = number, front, back
        elif pending and entry.strip() and len(pending[2]) <= MAX_SIDE_CHARS:
            # A definition that holds what stands between cards.
            pending = *pending[:2], f"{pending[2]}{between_cards}{entry}"
    if pending:
        _add_all(deck, *pending[:2], _cards_of(*pending[1:], ""))
    return deck


def _split(text: str, separator: str) -> Iterator[str]:
    start = 0
    while (end := text.find(separator, start)) >= 0:
        yield text[start:end]
        start = end + len(separator)
    yield text[start:]


def _is_readable(deck: FileDeck, number: int, row: list[str]) -> bool:
    """Not if it is blank, or too long, which is listed."""
    if is_too_long := sum(map(len, row)) > MAX_NOTE_CHARS:
        deck.skip(number, row[0], Reason.TOO_LONG)
    return not is_too_long and any(map(str.strip, row))


def _rows_split_by(sample: str, delimiter: str) -> int:
    """How many rows have the usual number of cells, if that is more than one."""
    widths = [len(row) for row in islice(rows_of(sample, delimiter), SAMPLE_ROWS) if len(row) > 1]
    return len(widths) + max(map(widths.count, set(widths)), default=0)


def _headings(rows: Iterator[list[str]]) -> tuple[int, dict[str, int]]:
    """The number of rows before the cards, and each role's column."""
    top = list(islice(rows, HEADER_WITHIN_ROWS))
    for number, row in enumerate(top, 1):
        if {"front", "back"} <= (roles := _roles_of(row)).keys():
            # Below a card, "front,back" is one more card.
            above = [[cell for cell in each if cell.strip()] for each in top[: number - 1]]
            if all(len(each) < 2 for each in above):
                return number, roles
    # A table need not begin in the first column.
    first = min((column for row in top for column, cell in enumerate(row) if cell.strip()), default=0)
    return 0, {"front": first, "back": first + 1}


def _roles_of(row: Sequence[str]) -> dict[str, int]:
    cells = reversed([*enumerate(row[:HEADER_WITHIN_COLUMNS])])
    return {role: column for column, cell in cells if (role := _ROLES.get(normal(cell[:20])))}


def _of_note_type(name: str, fields: list[str]) -> list[Sides]:
    """The export has no templates, so Anki's standard note types are known by their names."""
    front, back, *rest = fields
    if "image-occlusion:" in front:
        return [Reason.PICTURE]
    if not re.search("reversed|翻转|反转", name, re.IGNORECASE):
        return _cards_of(front, back, "\n".join(filter(None, rest)))
    is_reversed = bool(rest[0].strip()) or not re.search("optional|可选", name, re.IGNORECASE)
    return [(front, back, ""), *([(back, front, "")] if is_reversed else [])]


def _cards_of(front: str, back: str, example: str) -> list[Sides]:
    if not has_cloze(front):
        return [(front, back, example)]
    try:
        return list(cloze_sides_of(front, "\n".join(filter(None, (back, example)))).values())
    except (ValueError, RecursionError):
        return [Reason.UNREADABLE]


def _add_all(deck: FileDeck, number: int, text: str, cards: Sequence[Sides], common: DeckCard | None = None) -> None:
    for sides in cards:
        if isinstance(sides, Reason):
            deck.skip(number, text, sides)
        else:
            deck.add(number, DeckCard(*sides, *(common or DeckCard("", ""))[3:]))
