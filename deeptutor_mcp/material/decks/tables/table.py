"""Rows of cells, as a reader of any format hands them on."""

import re
from dataclasses import dataclass
from typing import NamedTuple

# "# of roots" is a front.
_COMMENT_WITH_COMMAS = re.compile(r"#+ +[^\Wa-z]|#[a-z ]+:")


class Row(NamedTuple):
    # In its file, from 1.
    number: int
    cells: list[str]

    @property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell.strip()]

    def cell(self, column: int | None) -> str:
        return self.cells[column] if column is not None and column < len(self.cells) else ""


@dataclass
class Table:
    rows: list[Row]
    # Of a sheet, if its workbook has several.
    name: str = ""
    is_html: bool = False

    def __post_init__(self) -> None:
        """Drops blank rows, comments, and the titles above the first row that could be a card."""
        rows = [row for row in self.rows if row.filled and not _is_comment(row)]
        is_title = (len(row.filled) < 2 or _COMMENT_WITH_COMMAS.match(row.cells[0]) for row in rows)
        first = next((place for place, each in enumerate(is_title) if not each), 0)
        self.rows = [row for place, row in enumerate(rows) if place >= first or "{{c" in row.filled[0]]


def _is_comment(row: Row) -> bool:
    return len(row.filled) == 1 and row.cells[0].startswith(("#", "//"))
