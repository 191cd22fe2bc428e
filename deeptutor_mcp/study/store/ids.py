"""The ids of what we store. Stored data is found by them, so none may change."""

import hashlib
import json
import re
import secrets
from collections.abc import Sequence
from datetime import date

from deeptutor_mcp.text.likeness import normal

_SESSION_ID = re.compile(r"s-([0-9a-f]{10})-[0-9]{8}-[0-9a-z]{9}")
_MISTAKE_TIME = re.compile(r"-t([0-9]{1,11})$")
_IN_BULK = "-bulk"
_DIGITS_AS_LETTERS = str.maketrans("0123456789", "ghijklmnop")


def digest(*parts: object, length: int = 20) -> str:
    """A hash in ASCII: DeepTutor turns other characters in an id into dashes, after which ids collide."""
    return hashlib.sha256(json.dumps(parts, default=str).encode()).hexdigest()[:length]


def subject_id_of(name: str) -> str:
    return digest(normal(name), length=10)


def content_hash(report: str, debrief: str) -> str:
    return digest(normal(report), normal(debrief))


def card_key(subject_id: str, front: str, occasion: object, *, in_bulk: bool = False) -> str:
    """A new card's `question_id`. Nothing is found by it, and DeepTutor's memory needs it never to be used again."""
    return f"card-{subject_id}-{digest(front, occasion)}{_IN_BULK if in_bulk else ''}"


def came_in_bulk(key: str) -> bool:
    return key.endswith(_IN_BULK)


def is_study_key(key: str) -> bool:
    return re.match(r"(card|mistake)-[0-9a-f]{10}-", key) is not None


def mistake_key(subject_id: str, texts: Sequence[str], session: str | None, at: float) -> str:
    """A mistake's `question_id`. It holds the time, because DeepTutor stamps a queued mistake only when it arrives."""
    return f"mistake-{subject_id}-{digest(*texts, session)}-t{int(at)}"


def first_mistake_key(subject_id: str, texts: Sequence[str], session: str) -> str:
    """The `question_id` that format 1 gave a mistake."""
    return f"mistake-{subject_id}-{digest(*map(normal, texts))}-{digest(session, length=10)}"


def time_in_key(key: str) -> float | None:
    return float(match[1]) if (match := _MISTAKE_TIME.search(key)) else None


def review_id(entry_id: int, created_at: float, occasion: object, result: str) -> str:
    """A review's request id, which DeepTutor takes only once."""
    return f"study-{digest(entry_id, created_at, occasion, result)}"


def session_tag(session: str | None) -> str:
    """A few letters that tell a card's sessions of one day apart."""
    return digest(session, length=5).translate(_DIGITS_AS_LETTERS) if session else ""


def new_session_id(subject_id: str, day: date, content: str | None = None) -> str:
    """An id that names its subject, so that later calls need not. The same `content` gives the same id."""
    suffix = f"c{content[:8]}" if content else f"r{secrets.token_hex(4)}"
    return f"s-{subject_id}-{day:%Y%m%d}-{suffix}"


def subject_in(session_id: str | None) -> str | None:
    match = _SESSION_ID.fullmatch(session_id or "")
    return match[1] if match else None


def is_derived(session_id: str) -> bool:
    return subject_in(session_id) is not None and session_id[-9] == "c"
