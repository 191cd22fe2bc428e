"""What a key looks like, and how it is hashed."""

import hashlib
import re
import secrets

from argon2 import PasswordHasher
from argon2.exceptions import InvalidHashError, VerificationError

PREFIX = "dtmcp_"
MIN_KEY_CHARS = 24
MAX_KEY_CHARS = 512

_GENERATED = re.compile(rf"{PREFIX}([0-9a-f]{{16}})_(\w+)", re.ASCII)
_PLACEHOLDER = re.compile(
    r"change.?(me|this)|replace|your.?(api|key|secret|token)|example|placeholder|key.?(goes.?)?here|^<.*>$",
    re.IGNORECASE,
)
# OWASP's minimum for Argon2id: 19 MiB a hash suits a Raspberry Pi, where the default 64 MiB does not.
_HASHER = PasswordHasher(time_cost=2, memory_cost=19 * 1024, parallelism=1)


def generate_key() -> str:
    secret = secrets.token_hex(24)
    return f"{PREFIX}{_id_for(secret)}_{secret}"


def claimed_id(key: str) -> str | None:
    match = _GENERATED.fullmatch(key)
    return match[1] if match else None


def true_id(key: str) -> str | None:
    """The id is derived from the secret, so a guess is turned away without the cost of Argon2."""
    match = _GENERATED.fullmatch(key)
    return match[1] if match and secrets.compare_digest(match[1], _id_for(match[2])) else None


def hash_key(key: str) -> str:
    return _HASHER.hash(key)


def steady_hash(key: str) -> str:
    """A repeatable hash, to stand for a plain key where it must be no easier to guess than in its own file."""
    return _HASHER.hash(key, salt=b"deeptutor-mcp key reference")


def matches_hash(key: str, hashed: str) -> bool:
    try:
        return _HASHER.verify(hashed, key)
    except (VerificationError, InvalidHashError):
        return False


def weakness_of(key: str) -> str | None:
    """Why a key that someone else chose cannot be used."""
    if len(key) < MIN_KEY_CHARS:
        return f"is too short: it has {len(key)} characters and needs {MIN_KEY_CHARS}"
    if len(key) > MAX_KEY_CHARS:
        return f"is longer than {MAX_KEY_CHARS} characters"
    if _PLACEHOLDER.search(key) or len(set(key)) < 8:
        return "is a placeholder that anyone could guess"
    if not re.fullmatch(r"[!-~]+", key) or key[0] in "\"'":
        return "must stand alone, with no quotes, spaces or characters beyond ASCII"
    return None


def digest_of(text: str) -> str:
    """Protects only what is too random to guess."""
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()


def _id_for(secret: str) -> str:
    return digest_of(secret)[:16]
