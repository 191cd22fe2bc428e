"""When two texts are the same, and the ids that follow from that. Stored ids depend on this, so it must not change."""

import hashlib
import json
import re
import secrets
import unicodedata
from datetime import date

_INVISIBLE = dict.fromkeys(map(ord, "\u200b\ufeff\u00ad"))
# "every day" is not "everyday", but a space beside punctuation or Chinese means nothing.
_IDLE_SPACE = re.compile(r" (?=[^\w]|[\u3040-\u9fff])|(?<=[^\w]|[\u3040-\u9fff]) ")
_HEIGHT_MARKS = {"<super>": "^", "<sub>": "_"}
_SESSION_ID = re.compile(r"s-([0-9a-f]{10})-[0-9]{8}-[0-9a-z]{9}")


def one_line(text: str) -> str:
    return " ".join(text.split())


def normal(text: str) -> str:
    """Regardless of case, spacing and Unicode form."""
    kept = text if text.isascii() else "".join(map(_with_its_height, text))
    folded = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", kept).casefold())
    return _IDLE_SPACE.sub("", one_line(folded.translate(_INVISIBLE)))


def _with_its_height(character: str) -> str:
    """NFKC alone would make 2³ the same as 23."""
    return _HEIGHT_MARKS.get(unicodedata.decomposition(character).partition(" ")[0], "") + character


def digest(*parts: object, length: int = 20) -> str:
    """ASCII, because DeepTutor turns other characters in an id into dashes, after which ids collide."""
    return hashlib.sha256(json.dumps(parts, default=str).encode()).hexdigest()[:length]


def subject_id_of(name: str) -> str:
    return digest(normal(name), length=10)


def new_session_id(subject_id: str, day: date, content: str | None = None) -> str:
    """It names its subject, so that later calls need not. With `content`, the same content gives the same id."""
    suffix = f"c{content[:8]}" if content else f"r{secrets.token_hex(4)}"
    return f"s-{subject_id}-{day:%Y%m%d}-{suffix}"


def subject_in(session_id: str | None) -> str | None:
    match = _SESSION_ID.fullmatch(session_id or "")
    return match[1] if match else None


def is_derived(session_id: str) -> bool:
    return subject_in(session_id) is not None and session_id[-9] == "c"
