"""Cuts an oversized result into pages that each keep its shape.

Lists are cut between items. An item too large for a page is cut in the same way, down to its text. An object's small
fields come with every page. Each large field is shown on its own pages, and is empty on the others. `page.parts` says
what was cut. Sizes and `room`, the space that is left on a page, are in characters of compact JSON.
"""

import hashlib
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from deeptutor_mcp.catalog.cleaning import compact
from deeptutor_mcp.errors import Code, ToolError, invalid

MAX_RESULT_CHARS = 30_000

_WRAPPER_CHARS = len('{"result":}')
_PAGE_CHARS = 300  # the room kept for the `page` object, without its parts
_PART_CHARS = 90  # the room kept for one part, without its path
_MAX_KEY_CHARS = 200
_CURSOR = re.compile(r"([1-9][0-9]{0,5})-([0-9a-f]{16})")
# A cursor's digest leaves out fractions, because times and decaying scores differ from one read to the next.
_FRACTION = re.compile(r"[0-9]+\.[0-9]+")

# Says which range of the list, text or object at a path is on this page.
PageRange = dict[str, Any]


@dataclass(frozen=True)
class Page:
    result: Any
    text: str
    info: dict[str, Any] | None = None
    # For a widget, and not for the model.
    meta: dict[str, Any] | None = None
    image: tuple[str, bytes] | None = None


@dataclass(frozen=True)
class _Excerpt:
    value: Any
    parts: list[PageRange]


def check_cursor(cursor: str) -> None:
    if not _CURSOR.fullmatch(cursor):
        raise invalid("cursor", "cursor must be the page.next_cursor of the previous reply. Leave it out to start.")


def page_of(result: Any, text: str, cursor: str | None) -> Page:
    """The page that `cursor` asks for. `text` is the whole result as compact JSON.

    Nothing is kept between calls. A cursor holds the number of pages already read and their digest. If those pages have
    changed, the next page could skip or repeat something, so the cursor is refused. Items added at the end do no harm.
    """
    if cursor is None and len(text) + _WRAPPER_CHARS <= MAX_RESULT_CHARS:
        return Page(result, text)
    pages_read = int(cursor.partition("-")[0]) if cursor else 0
    digest = hashlib.blake2b(digest_size=8)
    pieces = _split(result, len(text), MAX_RESULT_CHARS - _PAGE_CHARS, "")
    for number, piece in enumerate(pieces):
        if number == pages_read and cursor and cursor != f"{number}-{digest.hexdigest()}":
            break
        piece_text = compact(piece.value)
        bounds = [(part["path"], part["from"], part["to"]) for part in piece.parts]
        digest.update(f"{_FRACTION.sub('', piece_text)}{bounds}".encode())
        if number == pages_read:
            info: dict[str, Any] = {"next_cursor": None, "number": number + 1, "parts": piece.parts}
            if next(pieces, None):
                info["next_cursor"] = f"{number + 1}-{digest.hexdigest()}"
                info["hint"] = "There is more. Repeat this call with cursor set to next_cursor."
            return Page(piece.value, piece_text, info)
    raise ToolError(
        Code.CONFLICT,
        "The data has changed since this cursor was given, or the other arguments are not the same. Start again "
        "without cursor.",
        "cursor",
    )


def _size(value: Any) -> int:
    return len(compact(value))


def _part(path: str, start: int, end: int, total: int) -> PageRange:
    return {"path": path, "from": start, "to": end, "total": total}


def _child(path: str, step: str | int) -> str:
    """The JSON Pointer of a field or item of the value at `path`."""
    return f"{path}/{str(step).replace('~', '~0').replace('/', '~1')}"


def _split(value: Any, size: int, room: int, path: str) -> Iterator[_Excerpt]:
    """Pieces whose value and parts together take at most `room` characters. `size` is the whole value's."""
    if size <= room:
        yield _Excerpt(value, [])
        return
    room -= _size(path) + _PART_CHARS
    # A list or object is split as JSON text if its path or its keys would leave little room for content.
    can_keep_shape = room >= 2000 + 3 * _size(path)
    if isinstance(value, str):
        yield from _split_text(value, room, path)
    elif isinstance(value, list) and can_keep_shape:
        yield from _split_list(value, room, path)
    elif isinstance(value, dict) and can_keep_shape and max(map(_size, value)) <= _MAX_KEY_CHARS:
        yield from _split_object(value, room, path)
    else:
        for piece in _split_text(compact(value), room, path):
            yield _Excerpt(piece.value, [piece.parts[0] | {"json_text": True}])


def _split_text(text: str, room: int, path: str) -> Iterator[_Excerpt]:
    start = 0
    while start < len(text):
        chunk = text[start : start + room]
        # JSON's escapes make a text longer than its characters.
        while _size(chunk) > room:
            chunk = chunk[: len(chunk) * room // _size(chunk)]
        yield _Excerpt(chunk, [_part(path, start, start + len(chunk), len(text))])
        start += len(chunk)


def _ranges_that_fit(sizes: list[int], room: int) -> Iterator[tuple[int, int]]:
    """Group the items into consecutive (start, end) ranges that fit in `room`. An oversized item gets its own range."""
    start = 0
    used = 0
    for index, size in enumerate(sizes):
        if index > start and used + size > room:
            yield start, index
            start = index
            used = 0
        used += size
    yield start, len(sizes)


def _split_list(items: list[Any], room: int, path: str) -> Iterator[_Excerpt]:
    room -= len("[]")
    sizes = [_size(item) + len(",") for item in items]
    for start, end in _ranges_that_fit(sizes, room):
        part = _part(path, start, end, len(items))
        if end - start > 1:
            yield _Excerpt(items[start:end], [part])
        else:
            for piece in _split(items[start], sizes[start] - 1, room, _child(path, start)):
                yield _Excerpt([piece.value], [part, *piece.parts])


def _split_object(fields: dict[str, Any], room: int, path: str) -> Iterator[_Excerpt]:
    """Split an object. Every piece repeats the small fields, the `frame`. The large fields are spread over pieces."""
    sizes = {name: _size(name) + _size(value) + len(":,") for name, value in fields.items()}
    frame_room = room // 4
    small = _smallest_that_fit(sizes, frame_room)
    large = [name for name in fields if name not in small]
    stand_ins, absences = _stand_ins({name: fields[name] for name in large}, frame_room, path)
    frame = {name: stand_ins.get(name, value) for name, value in fields.items() if name in small or name in stand_ins}
    room -= _size(frame) + _size(absences)
    for start, end in _ranges_that_fit([sizes[name] for name in large], room):
        names = large[start:end]
        if stand_ins:
            parts = [part for name, part in absences.items() if name not in names]
        else:
            parts = [_part(path, start, end, len(large))]
        if len(names) > 1:
            yield _Excerpt(frame | {name: fields[name] for name in names}, parts)
        else:
            key_size = _size(names[0]) + len(":,")
            for piece in _split(fields[names[0]], sizes[names[0]] - key_size, room - key_size, _child(path, names[0])):
                yield _Excerpt(frame | {names[0]: piece.value}, [*parts, *piece.parts])


def _smallest_that_fit(sizes: dict[str, int], room: int) -> set[str]:
    """The names of the smallest fields, as many as fit into the room together."""
    names = set()
    for name in sorted(sizes, key=sizes.__getitem__):
        room -= sizes[name]
        if room < 0:
            break
        names.add(name)
    return names


def _stand_ins(large: dict[str, Any], room: int, path: str) -> tuple[dict[str, Any], dict[str, PageRange]]:
    """Empty values to show for the large fields that are not on a page, and the parts that say so.

    Both are empty if they would not fit into `room`, or if a field is of a type that has no empty value.
    """
    if all(isinstance(value, str | list | dict) for value in large.values()):
        stand_ins = {name: _emptied(value) for name, value in large.items()}
        absences = {name: _part(_child(path, name), 0, 0, len(value)) for name, value in large.items()}
        if _size(stand_ins) + _size(absences) <= room:
            return stand_ins, absences
    return {}, {}


def _emptied(value: Any, depth: int = 2) -> Any:
    """The value with its texts and lists emptied. Small objects keep their keys, down to `depth`."""
    if isinstance(value, dict):
        keeps_keys = depth and len(value) <= 20
        return {name: _emptied(child, depth - 1) for name, child in value.items()} if keeps_keys else {}
    return value[:0] if isinstance(value, str | list) else value
