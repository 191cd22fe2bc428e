"""The two key files that existing installations have."""

import json
from dataclasses import dataclass
from pathlib import Path

from deeptutor_mcp.auth.credential import CLIENT_ID, Client, Credential, PlainKey
from deeptutor_mcp.auth.keys import weakness_of
from deeptutor_mcp.caller import OWNER
from deeptutor_mcp.errors import SetupError, shown
from deeptutor_mcp.files import only_line, read_text
from deeptutor_mcp.program import MANAGE

CLIENT_KEYS_FILE = "DEEPTUTOR_MCP_CLIENT_KEYS_FILE"


@dataclass(frozen=True)
class ClientKeys:
    usable: dict[str, PlainKey]
    # By client id, why the entry lets nobody in.
    unusable: dict[str, str]


def read_owner_file(path: Path) -> Client:
    """The owner, from a file that holds either a credential or a plain key."""
    text = read_text(path, "The owner's key file")
    try:
        if text.lstrip().startswith("{") or "$argon2" in text:
            return Client(OWNER, Credential.read(path))
        key = only_line(text, f"The owner's key file {path}")
        weakness = weakness_of(key)
        if weakness:
            raise SetupError(f"The owner's key in {path} {weakness}.")
    except SetupError as error:
        raise SetupError(f"{error} `{MANAGE} rotate` makes a new owner key.") from None
    return Client(OWNER, Credential(keys=()), PlainKey(key))


def read_client_keys(path: Path) -> ClientKeys:
    """Read a JSON object of client id to plain key. A bad entry does not spoil the others."""
    where = f"{CLIENT_KEYS_FILE}: {path}"
    try:
        entries = json.loads(read_text(path, CLIENT_KEYS_FILE))
    except json.JSONDecodeError as error:
        raise SetupError(f"{where} is not valid JSON at line {error.lineno}: {error.msg}.") from None
    except (ValueError, RecursionError):
        entries = None
    if not isinstance(entries, dict):
        raise SetupError(f"{where} must be a JSON object of client id to key.")
    keys = ClientKeys({}, {})
    for written_id, key in entries.items():
        client_id = written_id.strip()
        weakness = weakness_of(key.strip()) if isinstance(key, str) else "is not text"
        if not CLIENT_ID.fullmatch(client_id):
            keys.unusable[client_id] = f"{where}: the id {shown(client_id)} must be 1 to 200 ASCII characters."
        elif weakness:
            keys.unusable[client_id] = f"{where}: the key of {shown(client_id)} {weakness}."
        else:
            keys.usable[client_id] = PlainKey(key.strip())
    return keys
