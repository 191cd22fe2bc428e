"""When two texts are the same, and the ids that follow from that. Stored ids depend on this, so it must not change."""

import hashlib
import json
import re
import secrets
import unicodedata
from datetime import date

from deeptutor_mcp.text.spacing import one_line

_INVISIBLE = dict.fromkeys(map(ord, "\u200b\ufeff\u00ad"))
# "every day" is not "everyday", but a space beside punctuation or Chinese means nothing.
_IDLE_SPACE = re.compile(r" (?=[^\w]|[\u3040-\u9fff])|(?<=[^\w]|[\u3040-\u9fff]) ")
_HEIGHT_MARKS = {"<super>": "^", "<sub>": "_"}
_SESSION_ID = re.compile(r"s-([0-9a-f]{10})-[0-9]{8}-[0-9a-z]{9}")


def normal(text: str) -> str:
    """The text regardless of case, spacing and Unicode form."""
    kept = text if text.isascii() else "".join(map(_with_its_height, text))
    folded = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", kept).casefold())
    return _IDLE_SPACE.sub("", one_line(folded.translate(_INVISIBLE)))


def _with_its_height(character: str) -> str:
    """The character after a mark for a raised or lowered one. NFKC alone would make 2³ the same as 23."""
    return _HEIGHT_MARKS.get(unicodedata.decomposition(character).partition(" ")[0], "") + character


def digest(*parts: object, length: int = 20) -> str:
    """A hash in ASCII: DeepTutor turns other characters in an id into dashes, after which ids collide."""
    return hashlib.sha256(json.dumps(parts, default=str).encode()).hexdigest()[:length]


def subject_id_of(name: str) -> str:
    return digest(normal(name), length=10)


def card_key(subject_id: str, front: str) -> str:
    """A card's `question_id`. It is unique across subjects, because DeepTutor's memory knows an entry by it alone."""
    return f"card-{subject_id}-{digest(normal(front))}"


def new_session_id(subject_id: str, day: date, content: str | None = None) -> str:
    """An id that names its subject, so that later calls need not. The same `content` gives the same id."""
    suffix = f"c{content[:8]}" if content else f"r{secrets.token_hex(4)}"
    return f"s-{subject_id}-{day:%Y%m%d}-{suffix}"


def subject_in(session_id: str | None) -> str | None:
    match = _SESSION_ID.fullmatch(session_id or "")
    return match[1] if match else None


def is_derived(session_id: str) -> bool:
    return subject_in(session_id) is not None and session_id[-9] == "c"
