"""The owner's key file: a credential, or a plain key as existing installations have."""

from pathlib import Path

from deeptutor_mcp.auth.credential import Credential, StoredKey
from deeptutor_mcp.auth.keys import check_plain_key, generate_key
from deeptutor_mcp.files import only_line, read_text, write_private
from deeptutor_mcp.settings import Settings


def owner_file(settings: Settings) -> Path:
    # Resolved, so that rotating replaces a linked file and not the link.
    return settings.api_key_file.resolve() if settings.api_key_file else settings.state_dir / "clients" / "owner.json"


def read_owner_file(path: Path) -> Credential | str:
    text = read_text(path, "The owner's key file")
    if text.lstrip().startswith("{") or "$argon2" in text:
        return Credential.from_text(text, path)
    key = only_line(text, f"The owner's key file {path}")
    check_plain_key(key, f"The owner's key in {path}")
    return key


def rotate_owner_key(settings: Settings) -> str:
    key = generate_key()
    write_private(owner_file(settings), Credential(keys=(StoredKey.of(key),)).as_text())
    return key
