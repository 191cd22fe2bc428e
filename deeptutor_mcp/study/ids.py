"""The ids of what we store. Stored data is found by them, so their forms must not change."""

import hashlib
import json
import re
import secrets
from datetime import date

from deeptutor_mcp.text.likeness import normal

# DeepTutor knows three sources of imported chats, and its web app lists this one's. The title names the real client.
CHAT_SOURCE = "claude_code"

_SESSION_ID = re.compile(r"s-([0-9a-f]{10})-[0-9]{8}-[0-9a-z]{9}")
_ITEM_ID = re.compile(r"[cm]-[0-9a-f]{12}")
_IMPORT_PREFIX = "import-"
_AS_JSON = json.JSONEncoder(default=str).encode


def digest(*parts: object, length: int = 20) -> str:
    """A hash in ASCII: DeepTutor turns other characters in an id into dashes, after which ids collide."""
    return hashlib.sha256(_AS_JSON(parts).encode()).hexdigest()[:length]


def new_subject_id() -> str:
    return secrets.token_hex(5)


def earlier_subject_id(first_name: str) -> str:
    """The id that a subject had before release 0.3, which was made from the name that it was created with."""
    return digest(normal(first_name), length=10)


def new_session_id(subject_id: str, day: date) -> str:
    """A session id includes the subject, so later calls can leave that out."""
    return f"s-{subject_id}-{day:%Y%m%d}-r{secrets.token_hex(4)}"


def subject_in(session_id: str | None) -> str | None:
    """The subject id within one of our session ids. None for an id that a client made up."""
    match = _SESSION_ID.fullmatch(session_id or "")
    return match[1] if match else None


def is_from_words(session_id: str | None) -> bool:
    """Whether the session id is a hash of a debrief's text. Before release 0.3, a finish with no id got such a one.

    The last of the id's four parts begins with "c" if it is a hash of content, and with "r" if it is random.
    """
    return subject_in(session_id) is not None and str(session_id)[-9] == "c"


def chat_id_of(subject_id: str, session: str, number: int) -> str:
    """The id that a part of a transcript is imported under."""
    return f"study-{digest(subject_id, session)}-{number}"


def conversation_id_of(subject_id: str, session: str, number: int, source: str = CHAT_SOURCE) -> str:
    """The id that DeepTutor gives a part of a transcript once it is imported."""
    return f"imported_{source}_{chat_id_of(subject_id, session, number)}"


def new_item_id(kind: str) -> str:
    """An id such as c-3f9a0c11b2e4 for a card, or m-… for a mistake. It cannot be confused with a card's front."""
    return f"{kind[0]}-{secrets.token_hex(6)}"


def item_id_for(kind: str, first_id: str) -> str:
    """Turn an id from an earlier release into today's form, always the same way. An id of today's form is unchanged."""
    return first_id if is_item_id(first_id) else f"{kind[0]}-{digest(first_id, length=12)}"


def is_item_id(text: str) -> bool:
    return _ITEM_ID.fullmatch(text) is not None


def is_number(text: str) -> bool:
    """Whether the text could be an entry's id in DeepTutor."""
    return re.fullmatch(r"[0-9]{1,18}", text) is not None


def new_write_id() -> str:
    return secrets.token_hex(6)


def new_import_id() -> str:
    return f"{_IMPORT_PREFIX}{secrets.token_hex(6)}"


def is_import_id(text: str | None) -> bool:
    return (text or "").startswith(_IMPORT_PREFIX)
