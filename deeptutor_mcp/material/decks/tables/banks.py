"""Finds the columns of a bank of multiple-choice questions: its question, its options, and its key of right answers."""

import re

from deeptutor_mcp.material.decks.tables.headings import Holds, holds_of
from deeptutor_mcp.material.decks.tables.multiple_choice import KeyStyle, question_of, styles_that_fit
from deeptutor_mcp.material.decks.tables.rows import CardTable, ColumnLayout, TableRow, is_number, without_id_columns

_QUESTION = re.compile(r"[?？_…]|(?:\S+ +){3}|[\u3040-\u9fff]{6}")


def layout_of_a_bank(table: CardTable) -> ColumnLayout | None:
    """Find a bank's question, options and key: by the headings, or else in that order. None for any other table."""
    first, *body = table.sample
    known = _holds_by_column(first, table.columns)

    def holding(*kinds: Holds | None) -> list[int]:
        return [column for kind in kinds for column, holds in known.items() if holds == kind]

    # The key goes by the letters or numbers in the headings, in whichever order the columns stand.
    options = sorted(holding("option", "wrong"), key=lambda column: re.sub(r"\W", "", first.cell(column).lower()))
    # Beside the key, a column of "answers" has the options.
    if not options and holding("key") and key_styles(body, holding("back"), holding("key")[0]):
        options = holding("back")
    if options and holding("key", "back") and holding("front", None):
        layout = ColumnLayout(holding("front", None)[0], holding("key", "back")[0], holding("example"), options=options)
        layout.others = dict.fromkeys(holding("tags"), "tags")
        layout.has_headings = True
    else:
        columns = without_id_columns(table.columns, {}, body)
        if len(columns) < 5 or sum(_is_question(row.cell(columns[0])) for row in body) <= len(body) / 2:
            return None
        layout = ColumnLayout(columns[0], columns[-1], options=columns[1:-1])

    styles = [] if holding("wrong") else key_styles(body, layout.options, layout.back)
    if not (styles or layout.has_headings):
        return None
    if not (key_styles([first], layout.options, layout.back) or _is_question(first.cell(layout.front))):
        layout.has_headings = True
    layout.key_style = styles[0] if styles else "extra"
    # People count options from 1. Only a key that is called an index may as well count from 0.
    is_counted = styles == ["from 1", "from 0"] and "index" not in first.cell(layout.back).lower()
    # Without headings for the options, a last column of numbers may as well be a score or a level.
    may_be_a_score = layout.options != options and all(is_number(row.cell(layout.back)) for row in body)
    is_key_clear = len(styles) == 1 or is_counted or bool(holding("wrong"))
    layout.is_certain = is_key_clear and not may_be_a_score
    return layout


def key_styles(rows: list[TableRow], options: list[int], key: int) -> list[KeyStyle]:
    return styles_that_fit([question_of([row.cell(column) for column in options], row.cell(key)) for row in rows])


def _holds_by_column(headings: TableRow, columns: list[int]) -> dict[int, Holds | None]:
    """Read a bank's headings. Single letters and digits name options only in order, and beside another heading."""
    known = {column: holds_of(headings.cell(column)) for column in columns}
    if {"front", "back", "key"}.isdisjoint(known.values()):
        return known
    label_by_column = {column: headings.cell(column).strip(" .)").lower() for column in columns}
    for labels in (list("abcdefghij"), list("123456789")):
        labelled = [column for column in columns if label_by_column[column] in labels]
        if len(labelled) > 1 and sorted(label_by_column[column] for column in labelled) == labels[: len(labelled)]:
            known |= dict.fromkeys(labelled, "option")
    return known


def _is_question(cell: str) -> bool:
    """Whether a cell asks something, has a blank, or is longer than a term."""
    return _QUESTION.search(cell[:300]) is not None
