"""Removes what must not leave the machine, or cannot be sent: host paths and broken Unicode."""

import json
import re
from typing import Any

from deeptutor_mcp.catalog.json_text import compact

HIDDEN = "[host path]"

# Text that a client reads and may write back is never altered, whatever it looks like.
_LEARNER_TEXT = frozenset(
    {"title", "summary", "user_query", "output", "question", "options", "correct_answer", "user_answer"}
    | {"explanation", "ai_judgment", "quote", "note", "source_anchor", "selectors", "text", "excerpt", "query"}
    | {"front", "back", "kept_back", "example", "learner_answer", "debrief", "misconception", "priorities", "mission"}
    | {"goal", "description", "instructions", "objective", "body", "last_answer"}
)
# DeepTutor itself writes these fields, so nothing inside them is the learner's text, whatever its name.
_MACHINERY = frozenset({"events", "statistics", "progress"})
_PATH_FIELD = re.compile(r"(?:^|_)(?:path|dir|directory|folder|root|cwd|home|file|source|location)s?$")
_ERROR_FIELD = re.compile(r"(?:^|_)(?:errors?|detail|traceback)$")

_START = r"(?<![\w:/.~\])-])(?:file://)?(?:/|[A-Za-z]:\\)"
_STEP = r"[^\s\"'<>|/\\]{1,255}"
_WHOLE_PATH = re.compile(_START)
_ANY_PATH = re.compile(rf"{_START}(?!api/)(?:{_STEP}[/\\]){{1,40}}")
# Elsewhere a path counts only if it runs into DeepTutor's own folder layout. Android's /data/user does not.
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
        result = _without_paths(result, "", in_machinery=False)
        text = compact(result)
    return result, text


def clean_message(message: str) -> str:
    return _ANY_PATH.sub(f"{HIDDEN}/", _SURROGATE.sub("\ufffd", message))


def _without_paths(value: Any, field: str, *, in_machinery: bool) -> Any:
    """The value with host paths hidden. `field` is the name under which the value stands."""
    if field in _LEARNER_TEXT and not in_machinery:
        return value
    in_machinery = in_machinery or field in _MACHINERY
    if isinstance(value, dict):
        cleaned = {name: _without_paths(child, name, in_machinery=in_machinery) for name, child in value.items()}
        if _is_learners_message(value) and not in_machinery:
            cleaned["content"] = value["content"]
        return cleaned
    if isinstance(value, list):
        return [_without_paths(item, field, in_machinery=in_machinery) for item in value]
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
