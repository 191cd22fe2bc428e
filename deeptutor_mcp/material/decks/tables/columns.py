"""Works out which of a table's columns make a card, and whether that is certain."""

import re
from dataclasses import dataclass, field, replace
from itertools import pairwise

from deeptutor_mcp.material.decks.jobs import Sides
from deeptutor_mcp.material.decks.media import SOUND
from deeptutor_mcp.material.decks.tables.headings import Holds, holds_of
from deeptutor_mcp.material.decks.tables.table import Row, Table
from deeptutor_mcp.text.cloze import has_cloze

SAMPLE_ROWS, MOST_COLUMNS = 200, 40

_NUMBER = re.compile(r"[-+]?[0-9][0-9.,]*")
_SENTENCE = re.compile(r"\S+ \S+.*[.!?]$|[。！？]$")


@dataclass
class Layout:
    """Columns count from 0 here."""

    front: int
    back: int
    examples: list[int] = field(default_factory=list)
    # Those that hold tags, suspension or the kind of card.
    others: dict[int, Holds] = field(default_factory=dict)
    has_headings: bool = False
    is_certain: bool = False

    def as_sides(self) -> Sides:
        example = self.examples[0] + 1 if self.examples else None
        return Sides(self.front + 1, self.back + 1, example, self.has_headings)


def width_of(table: Table) -> int:
    filled = (column for row in table.rows[:SAMPLE_ROWS] for column, cell in enumerate(row.cells) if cell.strip())
    return min(max(filled, default=0) + 1, MOST_COLUMNS)


def layout_of(table: Table, chosen: Sides | None = None) -> Layout:
    layout = _likeliest(table)
    if chosen is None:
        return layout
    columns = [each - 1 for each in (chosen.front, chosen.back, chosen.example) if each]
    has_headings = layout.has_headings if chosen.has_headings is None else chosen.has_headings
    others = {column: holds for column, holds in layout.others.items() if column not in columns}
    return Layout(columns[0], columns[1], columns[2:], others, has_headings, is_certain=True)


def _likeliest(table: Table) -> Layout:
    rows = table.rows[:SAMPLE_ROWS]
    used = [each for each in range(width_of(table)) if any(SOUND.sub("", row.cell(each)).strip() for row in rows)]
    if len(used) < 2:
        first = min(used, default=0)
        return Layout(first, first + 1, is_certain=True)
    headings = {column: holds_of(rows[0].cell(column)) for column in used}
    has_headings = _are_headings(headings, rows)
    named = {column: holds for column, holds in headings.items() if holds and has_headings}
    body = rows[has_headings:]
    ids = [each for each in used if named.get(each) == "id" or (each not in named and _counts_rows(body, each))]
    kept = [each for each in used if each not in ids] if len(used) - len(ids) >= 2 else used
    if has_headings:
        return _by_headings(kept, named)
    layout = _by_content(kept, body)
    if _may_be_headings(headings, rows):
        return replace(layout, has_headings=True, is_certain=False)
    return layout


def _are_headings(headings: dict[int, Holds | None], rows: list[Row]) -> bool:
    """False for a first card that only happens to have words that headings use."""
    kinds = [holds for column, holds in headings.items() if rows[0].cell(column).strip()]
    if {"front", "back"} <= set(kinds):
        return True
    if sum(map(bool, kinds)) < 2 or (len(kinds) == 2 and kinds[0] == kinds[1] != "language"):
        return False
    languages = [column for column, holds in headings.items() if holds == "language"]
    return not (languages and len(rows) > 1 and all(holds_of(rows[1].cell(each)) == "language" for each in languages))


def _may_be_headings(headings: dict[int, Holds | None], rows: list[Row]) -> bool:
    """Whether the first row has a word that headings use, or is unlike the rows below it."""
    first, body = rows[0], rows[1:]
    if len(body) < 2 or any(len(cell) > 30 or _NUMBER.fullmatch(cell.strip()) for cell in first.cells):
        return False
    if all(cell.strip()[:1].isupper() for cell in first.filled):
        if any(holds and not holds_of(body[0].cell(column)) for column, holds in headings.items()):
            return True
        if len(body) > 4 and all(row.cell(each).strip()[:1].islower() for row in body for each in headings):
            return True
    return len(body) > 2 and any(all(_NUMBER.fullmatch(row.cell(each).strip()) for row in body) for each in headings)


def _counts_rows(rows: list[Row], column: int) -> bool:
    cells = [row.cell(column).strip().rstrip(".)") for row in rows]
    if not (cells and all(cell.isdecimal() and len(cell) < 20 for cell in cells)):
        return False
    steps = [int(later) - int(earlier) for earlier, later in pairwise(cells)]
    is_an_id = all(len(cell) > 9 for cell in cells)
    return is_an_id or (steps.count(1) >= 0.8 * len(steps) if steps else cells == ["1"])


def _by_headings(columns: list[int], named: dict[int, Holds]) -> Layout:
    others = {each: named[each] for each in columns if named.get(each) in ("tags", "suspended", "kind")}
    open_to_any = [each for each in columns if named.get(each) in (None, "language", "front", "back", "id")]
    front, back = (next((each for each in columns if named.get(each) == side), None) for side in ("front", "back"))
    is_certain = None not in (front, back) or len(open_to_any) == 2
    left = iter(each for each in dict.fromkeys([*open_to_any, *columns]) if each not in (front, back))
    front, back = (next(left) if side is None else side for side in (front, back))
    others = {column: holds for column, holds in others.items() if column not in (front, back)}
    examples = [each for each in columns if each not in (front, back, *others)]
    return Layout(front, back, examples, others, has_headings=True, is_certain=is_certain)


def _by_content(columns: list[int], rows: list[Row]) -> Layout:
    def is_sentences(column: int) -> bool:
        return sum(bool(_SENTENCE.search(row.cell(column).strip())) for row in rows) > len(rows) / 2

    front, *rest = columns
    if len(rest) > 1 and is_sentences(rest[0]) and not is_sentences(front):
        back = next((each for each in rest if not is_sentences(each)), rest[0])
        return Layout(front, back, [each for each in rest if each != back][:1])
    back, *rest = rest
    # A comma that was not quoted makes a cell in a few rows.
    is_sparse = sum(any(row.cell(each).strip() for each in rest) for row in rows) <= len(rows) / 3
    if is_sparse or all(has_cloze(row.cell(front)) for row in rows) or (len(rest) == 1 and is_sentences(rest[0])):
        return Layout(front, back, rest, is_certain=True)
    third = [row.cell(rest[0]).strip() for row in rows]
    if len(rest) == 1 and len(set(third)) <= 0.7 * len(third) and max(map(len, third)) <= 40:
        return Layout(front, back, others={rest[0]: "tags"}, is_certain=True)
    return Layout(front, back, rest[:1])
