"""Puts ids into route templates, so that no id can address anything but its own item."""

import re
from urllib.parse import quote

from deeptutor_mcp.errors import Code, ToolError, invalid, shown

# Words that DeepTutor reads as a route, or as its own index file, where an id belongs.
RESERVED_IDS = {
    "/api/knowledge-bases/{}": {
        "configs",
        "default",
        "embedding-usage",
        "health",
        "kiwix-articles",
        "kiwix-catalog",
        "rag-providers",
        "supported-file-types",
    },
    "/api/notebooks/{}": {"health", "statistics", "actions", "notebooks_index"},
    "/api/mastery-paths/topics/{}": {"index", "draft"},
    "/api/reading/workspaces/{}": {"index"},
    "/api/books/{}": {"health", "estimate-basis", "block-types"},
    "/api/sessions/{}": {"capabilities", "submission-replacement", "search", "recycle-bin"},
}

MAX_FILE_NAME_BYTES = 255
# Under these routes, DeepTutor makes an id into a file's name.
_NAMING_FILES = ("/api/notebooks/", "/api/mastery-paths/")

_UNSAFE = re.compile(r"[/\\\x00-\x1f\x7f]")


class FilePath(str):
    """A route value that may span folders."""


def check_id(value: str) -> str:
    # HTTP clients collapse dots even when quoted, and DeepTutor decodes %2F before it routes.
    if not value.strip(". ") or _UNSAFE.search(value):
        raise ValueError("must be an id as DeepTutor gave it: not empty, not dots alone, and with no slash")
    return value


def check_file_path(value: str) -> FilePath:
    try:
        for part in value.split("/"):
            check_id(part)
    except ValueError:
        raise ValueError("must be a file's name as listed, such as notes/week1.md, with no '..' in it") from None
    return FilePath(value)


def check_unreserved(template: str, value: str) -> None:
    """Refuse an id that DeepTutor would read as a route, or that is too long for a file's name."""
    if isinstance(value, FilePath):
        is_too_long = any(len(part.encode()) > MAX_FILE_NAME_BYTES for part in value.split("/"))
    else:
        # Room is left for the suffix.
        is_too_long = template.startswith(_NAMING_FILES) and len(value.encode()) > MAX_FILE_NAME_BYTES - 20
    if is_too_long or value.casefold() in RESERVED_IDS.get(template, ()):
        raise ToolError(Code.NOT_FOUND, f"Nothing has the id {shown(value)}.")


def fill(template: str, ids: tuple[str | int, ...]) -> str:
    """The path for a route template, with each id checked and quoted."""
    path, *rest = template.split("{}")
    for value, following in zip(ids, rest, strict=True):
        text = value if isinstance(value, str) else str(value)
        check_unreserved(template, text)
        try:
            if isinstance(value, FilePath):
                check_file_path(text)
            else:
                check_id(text)
        except ValueError as error:
            raise invalid(None, f"{shown(text)} {error}.") from None
        path += quote(text) + following
    return path
