"""Stores a dataclass as a row, with a column for each field. Queries are plain SQL."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import fields
from datetime import date
from functools import cached_property
from types import NoneType
from typing import Any, Generic, Literal, TypeVar, get_args, get_origin, get_type_hints

from pydantic import TypeAdapter

from deeptutor_mcp.study.ledger.database import Book

Value = TypeVar("Value")
Convert = Callable[[Any], Any]

# For `column IN {AMONG}`, with `among=as_list(...)`.
AMONG = "(SELECT value FROM json_each(:among))"


def as_list(values: Iterable[object]) -> str:
    return json.dumps(list(values))


class Table(Generic[Value]):
    """Every method sees one learner's rows alone."""

    def __init__(
        self,
        name: str,
        value_type: type[Value],
        key: Sequence[str] = ("learner", "id"),
        derived: Mapping[str, Callable[[Value], object]] | None = None,
    ) -> None:
        """With the key `("id",)`, SQLite numbers the rows. `derived` columns are written and never read back."""
        self._name, self._type, self._key, self._derived = name, value_type, key, derived or {}
        self._fields = [each.name for each in fields(value_type)]  # type: ignore[arg-type]

    def where(self, book: Book, condition: str = "true", order: str = "", **values: object) -> list[Value]:
        return list(self.each(book, condition, order, **values))

    def each(self, book: Book, condition: str = "true", order: str = "", **values: object) -> Iterator[Value]:
        """`order` follows the condition as it is, and may end in a LIMIT."""
        query = f"SELECT {', '.join(self._fields)} FROM {self._name} WHERE learner = :learner AND ({condition}) {order}"
        for row in book.run(query, **values):
            stored = zip(self._fields, self._conversions, row, strict=True)
            yield self._type(**{name: cell if cell is None else read(cell) for name, (_, read), cell in stored})

    def first(self, book: Book, condition: str, order: str = "", **values: object) -> Value | None:
        return next(self.each(book, condition, f"{order} LIMIT 1", **values), None)

    def count(self, book: Book, condition: str = "true", **values: object) -> int:
        return int(
            book.value(f"SELECT count(*) FROM {self._name} WHERE learner = :learner AND ({condition})", **values)
        )

    def save(self, book: Book, value: Value) -> Value:
        """Insert or update it. A numbered row that is new gets its `id`."""
        cells = {name: derive(value) for name, derive in self._derived.items()}
        for name, (write, _) in zip(self._fields, self._conversions, strict=True):
            cells[name] = None if (cell := getattr(value, name)) is None else write(cell)
        is_new = self._key == ("id",) and not cells["id"]
        row_id = book.run(self._upsert, **cells | ({"id": None} if is_new else {})).lastrowid
        if is_new:
            value.id = row_id  # type: ignore[attr-defined]
        return value

    def delete(self, book: Book, condition: str, **values: object) -> int:
        return book.run(f"DELETE FROM {self._name} WHERE learner = :learner AND ({condition})", **values).rowcount

    @cached_property
    def _upsert(self) -> str:
        columns = ["learner", *self._fields, *self._derived]
        updates = ", ".join(f"{name} = excluded.{name}" for name in columns if name not in self._key)
        return (
            f"INSERT INTO {self._name} ({', '.join(columns)}) VALUES ({', '.join(f':{name}' for name in columns)}) "
            f"ON CONFLICT ({', '.join(self._key)}) DO UPDATE SET {updates}"
        )

    @cached_property
    def _conversions(self) -> list[tuple[Convert, Convert]]:
        hints = get_type_hints(self._type, include_extras=True)
        return [_conversion_for(hints[name]) for name in self._fields]


def _conversion_for(hint: Any) -> tuple[Convert, Convert]:
    """How a field is written, and how it is read. What is no number, text or date is JSON."""
    plain = next(each for each in get_args(hint) if each is not NoneType) if NoneType in get_args(hint) else hint
    if plain in (str, int, float, bool):
        return plain, plain
    if get_origin(plain) is Literal:
        return str, str
    if plain is date:
        return date.isoformat, date.fromisoformat
    adapter = TypeAdapter(plain)
    return lambda value: adapter.dump_json(value).decode(), adapter.validate_json
