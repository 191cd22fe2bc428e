"""Rows of cells, as a reader of any format hands them on."""

import re
from dataclasses import dataclass
from typing import NamedTuple

# A comment that has commas is split into cells like a card. A lower-case word, as in "# of roots", is a real front.
_COMMENT_WITH_COMMAS = re.compile(r"#+ +[^\Wa-z]|#[a-z ]+:")


class Row(NamedTuple):
    # The row's number in its file, from 1.
    number: int
    cells: list[str]

    @property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell.strip()]

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""


@dataclass
class Table:
    rows: list[Row]
    # The sheet's name, if its workbook has several sheets.
    name: str = ""
    is_html: bool = False

    def __post_init__(self) -> None:
        """Drop blank rows, comments, and the titles above the first row that could be a card."""
        rows = [row for row in self.rows if row.filled and not _is_comment(row)]
        first_card = next((index for index, row in enumerate(rows) if not _may_be_title(row)), 0)
        # A cloze needs only one cell.
        clozes_above = [row for row in rows[:first_card] if "{{c" in row.filled[0]]
        self.rows = clozes_above + rows[first_card:]


def _may_be_title(row: Row) -> bool:
    return len(row.filled) < 2 or _COMMENT_WITH_COMMAS.match(row.cells[0]) is not None


def _is_comment(row: Row) -> bool:
    return len(row.filled) == 1 and row.cells[0].startswith(("#", "//"))
