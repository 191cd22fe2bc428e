"""A table's rows, and how well they fit its format. Columns are counted from 0."""

import re
from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

from deeptutor_mcp.material.decks.media import SOUND
from deeptutor_mcp.material.decks.tables.headings import Holds, are_headings
from deeptutor_mcp.material.decks.tables.multiple_choice import KeyStyle
from deeptutor_mcp.text.cloze import has_cloze

# A table's layout is judged from this many rows.
SAMPLE_ROWS = 200
MAX_CHOOSABLE_COLUMNS = 40
# A table fits its format if at least this share of its rows do.
NEARLY_ALL = 0.9
# Further titles count as rows that do not fit, or else any text would fit after its prose.
MAX_TITLES = 3

# Matches a comment line that its commas have split into cells. "# of roots", in lower case, is a card's front instead.
_COMMENT_WITH_COMMAS = re.compile(r"#+ +[^\Wa-z]|#[a-z ]+:")
_NUMBER = re.compile(r"[-+]?[0-9][0-9.,]*")


class TableRow(NamedTuple):
    # The row's number in its file, from 1.
    number: int
    cells: list[str]

    @property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell.strip()]

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""


@dataclass
class ColumnLayout:
    """What each of a table's columns holds."""

    front: int
    back: int
    examples: list[int] = field(default_factory=list)
    # The columns that hold tags, suspension or the kind of card.
    others: dict[int, Holds] = field(default_factory=dict)
    has_headings: bool = False
    is_certain: bool = False
    # In a bank of multiple-choice questions, the columns of the options. The back is then the key.
    options: list[int] = field(default_factory=list)
    key_style: KeyStyle = "letter"


class CardTable:
    """The rows of a sheet, of a note type in Anki's text export, or of a text.

    `delimiter` stands between the cells of a CSV or a TSV. `layout` is given if the text's format decides it, and
    `marks_headings` if the format marks the first row as headings, as Markdown does.
    """

    def __init__(
        self,
        rows: list[TableRow],
        name: str = "",
        delimiter: str = "",
        layout: ColumnLayout | None = None,
        *,
        marks_headings: bool = False,
    ) -> None:
        self.name = name
        self.delimiter = delimiter
        self.layout = layout
        self._marks_headings = marks_headings
        self.rows: list[TableRow] = []
        # The titles and comments, which are not among `rows`.
        self.remarks: list[TableRow] = []
        filled = [row for row in rows if row.filled]
        first_card = next((row.number for row in filled if not _may_be_title(row)), 0)
        for row in filled:
            if (row.number < first_card or _is_comment(row)) and not has_cloze(row.filled[0]):
                self.remarks.append(row)
            else:
                self.rows.append(row)
        # A row with more cells than this has a delimiter in its text, so its sides are unknown.
        self.most_cells = self._usual_cell_count()
        self.misfits = list(filter(self._is_misfit, self.rows))
        titles = [row for row in self.remarks if not _is_comment(row)]
        self.share_that_fits = (len(self.rows) - len(self.misfits)) / max(1, len(self.rows) + len(titles[MAX_TITLES:]))
        # Whether the rows may become cards without a preview. Whoever has read the text may know better.
        self.fits = self.share_that_fits >= NEARLY_ALL

    @property
    def sample(self) -> list[TableRow]:
        return self.rows[:SAMPLE_ROWS]

    @cached_property
    def has_headings(self) -> bool:
        """Whether the first row is surely headings."""
        second_row = self.rows[1].cells if len(self.rows) > 1 else []
        return self._marks_headings or are_headings(self.rows[0].cells, second_row)

    @cached_property
    def width(self) -> int:
        """Count the columns up to the last with text, without those that only rows with too many cells have."""
        filled = (column for row in self.sample for column, cell in enumerate(row.cells) if cell.strip())
        return min(max(filled, default=0) + 1, self.most_cells or MAX_CHOOSABLE_COLUMNS, MAX_CHOOSABLE_COLUMNS)

    @cached_property
    def columns(self) -> list[int]:
        """The columns that have more than sounds in them."""
        return [
            column
            for column in range(self.width)
            if any(SOUND.sub("", row.cell(column)).strip() for row in self.sample)
        ]

    @property
    def continues(self) -> bool:
        """Whether a line with no tab follows a card. Such a line continues a back from Quizlet, or is a title."""
        if self.delimiter != "\t" or any(len(row.cells) > 2 for row in self.rows):
            return False
        misfits = {row.number for row in self.misfits}
        return any(row.number + 1 in misfits for row in self.rows if len(row.cells) == 2)

    def join_continued_lines(self) -> None:
        """Make each line with no tab a part of the back above it."""
        groups: list[list[TableRow]] = []
        for row in self.rows:
            if groups and self._is_misfit(row):
                groups[-1].append(row)
            else:
                groups.append([row])
        for first, *rest in groups:
            first.cells[-1] = "\n".join([first.cells[-1], *(row.cells[0] for row in rest)])
        self.rows = [group[0] for group in groups]

    def is_too_wide(self, row: TableRow) -> bool:
        return self.most_cells is not None and any(map(str.strip, row.cells[self.most_cells :]))

    def _is_misfit(self, row: TableRow) -> bool:
        """Whether the row has no separator, or too many. A fill-in-the-blank card needs only one cell."""
        return self.is_too_wide(row) or (len(row.cells) == 1 and not has_cloze(row.cells[0]))

    def _usual_cell_count(self) -> int | None:
        # Nobody types a tab by accident.
        if not self.rows or self.delimiter in ("", "\t"):
            return None
        counts = Counter(sorted(len(row.cells) for row in self.rows if len(row.cells) > 1))
        if self.has_headings or not counts:
            return len(self.rows[0].cells)
        return counts.most_common(1)[0][0]


def _may_be_title(row: TableRow) -> bool:
    return len(row.filled) < 2 or _COMMENT_WITH_COMMAS.match(row.cells[0]) is not None


def _is_comment(row: TableRow) -> bool:
    return len(row.filled) == 1 and row.cells[0].startswith(("#", "//"))


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell.strip()) is not None


def without_id_columns(columns: list[int], known: dict[int, Holds | None], rows: list[TableRow]) -> list[int]:
    """Leave out the columns of ids or row numbers, unless a card would then lack a side."""

    def holds_ids(column: int) -> bool:
        return known[column] == "id" if known.get(column) else _looks_like_ids(rows, column)

    kept = [column for column in columns if not holds_ids(column)]
    return kept if len(kept) >= 2 else columns


def _looks_like_ids(rows: list[TableRow], column: int) -> bool:
    """Whether a column has only long numbers, or numbers that mostly count up by one."""
    cells = [row.cell(column).strip().rstrip(".)") for row in rows]
    if not (cells and all(cell.isdecimal() and len(cell) < 20 for cell in cells)):
        return False
    if all(len(cell) > 9 for cell in cells):
        return True
    if len(cells) == 1:
        return cells == ["1"]
    steps = [int(later) - int(earlier) for earlier, later in pairwise(cells)]
    return steps.count(1) >= 0.8 * len(steps)
