"""Turns results into JSON text, without what must not or cannot be sent: this machine's paths and broken Unicode."""

import json
import re
from typing import Any

# Every result is encoded with this, so that its size is measured as it is sent.
compact = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode

HIDDEN = "[host path]"

# Paths are not hidden in these fields, because a client may read such a text and write it back.
_LEARNER_TEXT = frozenset(
    {"title", "summary", "user_query", "output", "question", "options", "correct_answer", "user_answer"}
    | {"explanation", "ai_judgment", "quote", "note", "source_anchor", "selectors", "text", "excerpt", "query"}
    | {"front", "back", "kept_back", "example", "learner_answer", "debrief", "misconception", "priorities", "mission"}
    | {"goal", "description", "instructions", "objective", "body", "last_answer"}
)
# DeepTutor itself writes these fields, so nothing inside them is the learner's text, whatever its name.
_SYSTEM_FIELDS = frozenset({"events", "statistics", "progress"})
_PATH_FIELD = re.compile(r"(?:^|_)(?:path|dir|directory|folder|root|cwd|home|file|source|location)s?$")
_ERROR_FIELD = re.compile(r"(?:^|_)(?:errors?|detail|traceback)$")

_START = r"(?<![\w:/.~\])-])(?:file://)?(?:/|[A-Za-z]:\\)"
_STEP = r"[^\s\"'<>|/\\]{1,255}"
_WHOLE_PATH = re.compile(_START)
_ANY_PATH = re.compile(rf"{_START}(?!api/)(?:{_STEP}[/\\]){{1,40}}")
# Outside error fields, only a path into DeepTutor's own folders is hidden. Android's /data/user is not one.
_DEEPTUTOR_PATH = re.compile(
    rf"{_START}(?:{_STEP}[/\\]){{1,40}}?(?:data[/\\](?:users?|knowledge_bases|memory|system)|\.deeptutor)[/\\]"
)
_SURROGATE = re.compile("[\ud800-\udfff]")


def clean_result(result: Any, *, is_verbatim: bool = False) -> tuple[Any, str]:
    """The result as it may be sent, and the same as compact JSON."""
    text = compact(result)
    if _SURROGATE.search(text):
        text = _SURROGATE.sub("\ufffd", text)
        result = json.loads(text)
    if not is_verbatim and ("/" in text or ":\\\\" in text):
        result = _without_paths(result, "", in_system_field=False)
        text = compact(result)
    return result, text


def clean_message(message: str) -> str:
    return _ANY_PATH.sub(f"{HIDDEN}/", _SURROGATE.sub("\ufffd", message))


def _without_paths(value: Any, field: str, *, in_system_field: bool) -> Any:
    """The value with host paths hidden. `field` is the name under which the value stands."""
    if field in _LEARNER_TEXT and not in_system_field:
        return value
    in_system_field = in_system_field or field in _SYSTEM_FIELDS
    if isinstance(value, dict):
        cleaned = {name: _without_paths(child, name, in_system_field=in_system_field) for name, child in value.items()}
        if _is_learners_message(value) and not in_system_field:
            cleaned["content"] = value["content"]
        return cleaned
    if isinstance(value, list):
        return [_without_paths(item, field, in_system_field=in_system_field) for item in value]
    if not isinstance(value, str) or not ("/" in value or "\\" in value):
        return value
    if _PATH_FIELD.search(field) and _WHOLE_PATH.match(value):
        return re.split(r"[/\\]", value.rstrip("/\\"))[-1]
    paths = _ANY_PATH if _ERROR_FIELD.search(field) else _DEEPTUTOR_PATH
    return paths.sub(f"{HIDDEN}/", value)


def _is_learners_message(message: dict[str, Any]) -> bool:
    """Whether this is a chat message that the learner wrote, or one from a transcript that we saved."""
    metadata = message.get("metadata")
    is_saved = isinstance(metadata, dict) and "deeptutor_mcp" in metadata
    return "content" in message and (message.get("role") == "user" or is_saved)
