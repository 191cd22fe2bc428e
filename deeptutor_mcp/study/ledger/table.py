"""Stores a dataclass as a row, with a column for each field. Queries are plain SQL."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import fields
from datetime import date
from functools import cached_property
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
        self._columns = list(dict.fromkeys(chain.from_iterable(map(_field_names, value_types))))
        if len(value_types) > 1:
            self._columns.append("kind")
        self._select = f"SELECT {', '.join(self._columns)} FROM {name}"
        self._has_the_key = " AND ".join(f"{column} = :{column}" for column in key)
        self._upserts = {value_type: self._upsert_for(value_type) for value_type in self._types}

    def where(self, ledger: Transaction, condition: str = "true", order: str = "", **values: object) -> list[Value]:
        return list(self.each(ledger, condition, order, **values))

    def each(self, ledger: Transaction, condition: str = "true", order: str = "", **values: object) -> Iterator[Value]:
        """Read the matching rows one at a time. `order` is SQL that follows the condition, and may end in a LIMIT."""
        rows = ledger.db.execute(f"{self._select} WHERE {condition} {order}", values)
        if len(self._types) == 1:
            return map(self._formats[self._types[0]].value_from, rows)
        # With several types, the last column is `kind`.
        return (self._formats_by_kind[row[-1]].value_from(row) for row in rows)

    def first(self, ledger: Transaction, condition: str = "true", order: str = "", **values: object) -> Value | None:
        return next(iter(self.where(ledger, condition, f"{order} LIMIT 1", **values)), None)

    def get(self, ledger: Transaction, *key: object) -> Value | None:
        """The value with this key, which has a part for each of the table's key columns."""
        return self.first(ledger, self._has_the_key, "", **dict(zip(self._key, key, strict=True)))

    def count(self, ledger: Transaction, condition: str = "true", **values: object) -> int:
        return int(ledger.value(f"SELECT count(*) FROM {self._name} WHERE {condition}", **values))

    def save(self, ledger: Transaction, value: Value) -> Value:
        """Insert or update the value's row. In a numbered table, a new value gets its key."""
        row_id = ledger.db.execute(self._upserts[type(value)].for_rows(1), self.row_of(value)).lastrowid
        if self._is_numbered and not getattr(value, self._key[0]):
            setattr(value, self._key[0], row_id)
        return value

    def save_all(self, ledger: Transaction, values: Sequence[Value]) -> None:
        """Save many values of one type quickly. New values of a numbered table are not told their keys."""
        if values:
            self.save_rows(ledger, type(values[0]), map(self.row_of, values))

    def row_of(self, value: Value) -> Row:
        return self._formats[type(value)].cells_of(value) + [derive(value) for derive in self._derived.values()]

    def save_rows(self, ledger: Transaction, value_type: type, rows: Iterable[Row], **cells: object) -> None:
        """Save rows that `row_of` has made. Each gets these texts or numbers, from which no column is derived."""
        places = [(self._formats[value_type].names.index(name), cell) for name, cell in cells.items()]

        def with_cells(row: Row) -> Row:
            for place, cell in places:
                row[place] = cell
            return row

        self._upserts[value_type].run_for_all(ledger, map(with_cells, rows))

    def update(self, ledger: Transaction, value: Value, columns: Sequence[str]) -> None:
        """Write only these columns. SQLite rewrites each index on a column that is written, changed or not."""
        row_format = self._formats[type(value)]
        cells = dict(zip(row_format.names, row_format.cells_of(value), strict=True))
        cells |= {name: self._derived[name](value) for name in columns if name in self._derived}
        assignments = ", ".join(f"{name} = :{name}" for name in columns if name in cells)
        ledger.db.execute(f"UPDATE {self._name} SET {assignments} WHERE {self._has_the_key}", cells)

    def erase(self, ledger: Transaction, value: Value) -> None:
        self.delete(ledger, self._has_the_key, **{name: getattr(value, name) for name in self._key})

    def delete(self, ledger: Transaction, condition: str = "true", **values: object) -> int:
        return ledger.run(f"DELETE FROM {self._name} WHERE {condition}", **values).rowcount

    def _upsert_for(self, value_type: type) -> Insert:
        columns = [*_field_names(value_type), *self._derived]
        # A new value has the key 0. That is sent as null, so that SQLite numbers the row.
        cells = ", ".join("nullif(?, 0)" if self._is_numbered and name in self._key else "?" for name in columns)
        updates = ", ".join(f"{name} = excluded.{name}" for name in columns if name not in self._key)
        return Insert(
            f"INSERT INTO {self._name} ({', '.join(columns)})",
            f"({cells})",
            f"ON CONFLICT ({', '.join(self._key)}) DO UPDATE SET {updates}",
        )

    @cached_property
    def _formats(self) -> dict[type, "_RowFormat"]:
        """Each type's format. These are made at the first use, since pydantic is slow to build a conversion."""
        return {value_type: _RowFormat(value_type, self._columns) for value_type in self._types}

    @cached_property
    def _formats_by_kind(self) -> dict[str, "_RowFormat"]:
        return {vars(value_type)["kind"]: row_format for value_type, row_format in self._formats.items()}


class _RowFormat:
    """Turns a dataclass's fields into cells, and a row with these `columns` into that dataclass."""

    def __init__(self, value_type: type, columns: list[str]) -> None:
        self.names = _field_names(value_type)
        self._type = value_type
        self._fields_of = attrgetter(*self.names)
        self._own_cells_of = itemgetter(*map(columns.index, self.names))
        # For each field that SQLite cannot hold as it is: its place, its name, how to write it and how to read it.
        self._conversions: list[tuple[int, str, Convert, Convert]] = []
        hints = get_type_hints(value_type, include_extras=True)
        for place, name in enumerate(self.names):
            conversion = _conversion_for(hints[name])
            if conversion:
                self._conversions.append((place, name, *conversion))

    def cells_of(self, value: object) -> Row:
        cells = list(self._fields_of(value))
        for place, _, write, _ in self._conversions:
            if cells[place] is not None:
                cells[place] = write(cells[place])
        return cells

    def value_from(self, row: Sequence[Any]) -> Any:
        cells = dict(zip(self.names, self._own_cells_of(row), strict=True))
        for _, name, _, read in self._conversions:
            if cells[name] is not None:
                cells[name] = read(cells[name])
        return self._type(**cells)


def _field_names(value_type: type) -> list[str]:
    return [each.name for each in fields(value_type)]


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
