"""Stores a dataclass as a row, with a column for each field. Queries are plain SQL."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import fields
from datetime import date
from functools import cache, cached_property
from itertools import chain, islice
from operator import attrgetter, itemgetter
from types import NoneType
from typing import Any, Generic, Literal, NamedTuple, TypeVar, get_args, get_origin, get_type_hints

from pydantic import TypeAdapter

from deeptutor_mcp.study.ledger.database import Transaction

Value = TypeVar("Value")
Convert = Callable[[Any], Any]
# A value as the cells of its row.
Row = list[Any]

# SQLite takes a negative LIMIT as none.
NO_LIMIT = -1
# Write `column IN {AMONG}` in a query, and pass `among=as_list(...)`.
AMONG = "(SELECT value FROM json_each(:among))"
# A statement with triggers or foreign keys copies each page that it changes. With many rows, it copies far fewer.
_ROWS_PER_STATEMENT = 50


def as_list(values: Iterable[object]) -> str:
    return json.dumps(list(values))


class Insert(NamedTuple):
    """An INSERT statement in three parts, of which the middle one stands for a row."""

    start: str
    row: str
    end: str = ""

    def for_rows(self, count: int) -> str:
        return f"{self.start} VALUES {', '.join([self.row] * count)} {self.end}"

    def run_for_all(self, ledger: Transaction, rows: Iterable[Sequence[Any]]) -> None:
        statement = self.for_rows(_ROWS_PER_STATEMENT)
        unsaved = iter(rows)
        batch = list(islice(unsaved, _ROWS_PER_STATEMENT))
        while len(batch) == _ROWS_PER_STATEMENT:
            ledger.db.execute(statement, list(chain.from_iterable(batch)))
            batch = list(islice(unsaved, _ROWS_PER_STATEMENT))
        # The rest go one by one, so that the connection need not keep a statement for each size of batch.
        ledger.db.executemany(self.for_rows(1), batch)


class Table(Generic[Value]):
    def __init__(
        self,
        name: str,
        *value_types: type[Value],
        key: Sequence[str] = ("id",),
        is_numbered: bool = False,
        derived: Mapping[str, Callable[[Value], object]] | None = None,
    ) -> None:
        """Describe a table.

        With several types, each has a class variable `kind`, and the column `kind` says which type a row has.
        With `is_numbered`, SQLite gives each new row its key. `derived` columns are written and never read back.
        """
        self._name = name
        self._types: Sequence[type] = value_types
        self._key = key
        self._is_numbered = is_numbered
        self._derived = derived or {}
        self._statements: dict[type, Insert] = {}

    def where(self, ledger: Transaction, condition: str = "true", order: str = "", **values: object) -> list[Value]:
        return list(self.each(ledger, condition, order, **values))

    def each(self, ledger: Transaction, condition: str = "true", order: str = "", **values: object) -> Iterator[Value]:
        """Read the matching rows one at a time. `order` is SQL that follows the condition, and may end in a LIMIT."""
        rows = ledger.db.execute(f"SELECT {self._column_list} FROM {self._name} WHERE {condition} {order}", values)
        if len(self._readers) == 1:
            return map(self._readers[None], rows)
        # With several types, the last column is `kind`.
        return (self._readers[row[-1]](row) for row in rows)

    def first(self, ledger: Transaction, condition: str = "true", order: str = "", **values: object) -> Value | None:
        return next(iter(self.where(ledger, condition, f"{order} LIMIT 1", **values)), None)

    def count(self, ledger: Transaction, condition: str = "true", **values: object) -> int:
        return int(ledger.value(f"SELECT count(*) FROM {self._name} WHERE {condition}", **values))

    def save(self, ledger: Transaction, value: Value) -> Value:
        """Insert or update the value's row. In a numbered table, a new value gets its key."""
        row_id = ledger.db.execute(self._upsert_for(type(value)).for_rows(1), self.row_of(value)).lastrowid
        if self._is_numbered and not getattr(value, self._key[0]):
            setattr(value, self._key[0], row_id)
        return value

    def save_all(self, ledger: Transaction, values: Sequence[Value]) -> None:
        """Save many values of one type quickly. New values of a numbered table are not told their keys."""
        if values:
            self.save_rows(ledger, type(values[0]), map(self.row_of, values))

    def row_of(self, value: Value) -> Row:
        return _field_cells(value) + [derive(value) for derive in self._derived.values()]

    def save_rows(self, ledger: Transaction, value_type: type, rows: Iterable[Row], **cells: object) -> None:
        """Save rows that `row_of` has made. Each gets these texts or numbers, from which no column is derived."""
        places = [(_field_names(value_type).index(name), cell) for name, cell in cells.items()]

        def with_cells(row: Row) -> Row:
            for place, cell in places:
                row[place] = cell
            return row

        self._upsert_for(value_type).run_for_all(ledger, map(with_cells, rows))

    def update(self, ledger: Transaction, value: Value, columns: Sequence[str]) -> None:
        """Write only these columns. SQLite rewrites each index on a column that is written, changed or not."""
        value_type: type = type(value)
        conversions = _conversions(value_type)
        cells = {}
        for name in (*columns, *self._key):
            if name in self._derived:
                cells[name] = self._derived[name](value)
            elif hasattr(value, name):
                cell = getattr(value, name)
                cells[name] = conversions[name][0](cell) if name in conversions and cell is not None else cell
        assignments = ", ".join(f"{name} = :{name}" for name in columns if name in cells)
        condition = " AND ".join(f"{name} = :{name}" for name in self._key)
        ledger.db.execute(f"UPDATE {self._name} SET {assignments} WHERE {condition}", cells)

    def delete(self, ledger: Transaction, condition: str = "true", **values: object) -> int:
        return ledger.run(f"DELETE FROM {self._name} WHERE {condition}", **values).rowcount

    def _upsert_for(self, value_type: type) -> Insert:
        if value_type not in self._statements:
            columns = [*_field_names(value_type), *self._derived]
            # A new value has the key 0. That is sent as null, so that SQLite numbers the row.
            cells = ", ".join("nullif(?, 0)" if self._is_numbered and name in self._key else "?" for name in columns)
            updates = ", ".join(f"{name} = excluded.{name}" for name in columns if name not in self._key)
            self._statements[value_type] = Insert(
                f"INSERT INTO {self._name} ({', '.join(columns)})",
                f"({cells})",
                f"ON CONFLICT ({', '.join(self._key)}) DO UPDATE SET {updates}",
            )
        return self._statements[value_type]

    @cached_property
    def _columns(self) -> list[str]:
        names = list(dict.fromkeys(name for value_type in self._types for name in _field_names(value_type)))
        return [*names, "kind"] if len(self._types) > 1 else names

    @cached_property
    def _column_list(self) -> str:
        return ", ".join(self._columns)

    @cached_property
    def _readers(self) -> dict[str | None, Callable[[Sequence[Any]], Value]]:
        """The function that turns a row into a value, by the row's kind. A table of one type has one, under None."""
        if len(self._types) == 1:
            return {None: _reader_for(self._types[0], self._columns)}
        return {vars(value_type)["kind"]: _reader_for(value_type, self._columns) for value_type in self._types}


def _reader_for(value_type: type, columns: list[str]) -> Callable[[Sequence[Any]], Any]:
    names = _field_names(value_type)
    own_cells = itemgetter(*map(columns.index, names))
    conversions = [(name, read) for name, (_, read) in _conversions(value_type).items()]

    def read_row(row: Sequence[Any]) -> Any:
        cells = dict(zip(names, own_cells(row), strict=True))
        for name, read in conversions:
            if cells[name] is not None:
                cells[name] = read(cells[name])
        return value_type(**cells)

    return read_row


def _field_cells(value: object) -> list[Any]:
    value_type: type = type(value)
    get_fields, conversions = _writer_for(value_type)
    cells = list(get_fields(value))
    for place, write in conversions:
        if cells[place] is not None:
            cells[place] = write(cells[place])
    return cells


@cache
def _writer_for(value_type: type) -> tuple[Convert, list[tuple[int, Convert]]]:
    """A function that gets a value's fields as a tuple, and (index, conversion) for each field that needs one."""
    names = _field_names(value_type)
    return attrgetter(*names), [(names.index(name), write) for name, (write, _) in _conversions(value_type).items()]


@cache
def _field_names(value_type: type) -> list[str]:
    return [each.name for each in fields(value_type)]


@cache
def _conversions(value_type: type) -> dict[str, tuple[Convert, Convert]]:
    """For each field that SQLite cannot hold as it is, how to write the field and how to read it."""
    hints = get_type_hints(value_type, include_extras=True)
    conversions = {name: _conversion_for(hints[name]) for name in _field_names(value_type)}
    return {name: conversion for name, conversion in conversions.items() if conversion}


def _conversion_for(hint: Any) -> tuple[Convert, Convert] | None:
    """How to write and read a type: a date as ISO text, a bool as a number, the rest as JSON. None for plain types."""
    types = get_args(hint) if NoneType in get_args(hint) else [hint]
    plain = next(each for each in types if each is not NoneType)
    if plain in (str, int, float, Any) or get_origin(plain) is Literal:
        return None
    if plain is bool:
        return int, bool
    if plain is date:
        return date.isoformat, date.fromisoformat
    adapter = TypeAdapter(plain)
    return lambda value: adapter.serializer.to_json(value).decode(), adapter.validator.validate_json
