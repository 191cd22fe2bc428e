"""The clients that may sign in. The files are checked on every request, so a change applies at once.

A client has a credential file of its own, or else is an entry in the client keys file: JSON of client id to plain key.
"""

import json
from dataclasses import dataclass
from pathlib import Path

from deeptutor_mcp.auth.credential import CLIENT_ID, Client, Credential, PlainKey, weakness_of
from deeptutor_mcp.caller import OWNER, Caller, owner_caller
from deeptutor_mcp.errors import SetupError, shown
from deeptutor_mcp.files import digest_of, only_line, read_text
from deeptutor_mcp.program import MANAGE
from deeptutor_mcp.settings import Settings
from deeptutor_mcp.state.records import WatchedFile, is_name, record_names, record_path

CLIENT_KEYS_FILE = "DEEPTUTOR_MCP_CLIENT_KEYS_FILE"


@dataclass(frozen=True)
class ClientKeys:
    usable: dict[str, PlainKey]
    # By client id, what is wrong with the entry.
    unusable: dict[str, str]


class Directory:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._folder = settings.state_dir / "clients"
        self._retired = settings.state_dir / "retired"
        self._owner = WatchedFile(settings.api_key_file or record_path(self._folder, OWNER), read_owner_file)
        self._files: dict[str, WatchedFile[Credential]] = {}
        self._client_keys = None
        if settings.client_keys_file:
            self._client_keys = WatchedFile(settings.client_keys_file, read_client_keys)

    def path_of(self, name: str) -> Path:
        # Resolved, so that rotating replaces a linked file and not the link.
        return self._owner.path.resolve() if name == OWNER else record_path(self._folder, name)

    def retirement_marker(self, client_id: str) -> Path:
        """The file that cancels the id's entry in the client keys file. Revoking the client leaves it in place."""
        return self._retired / digest_of(client_id)

    def stored_names(self) -> list[str]:
        """The name of every client with a file of its own, damaged or not."""
        return [name for name in record_names(self._folder) if name.casefold() != OWNER]

    def clients(self) -> dict[str, Client]:
        """Every usable client by name: the owner, those with a file, and those in the client keys file."""
        self._files = {
            name: self._files.get(name) or WatchedFile(self.path_of(name), Credential.read)
            for name in self.stored_names()
        }
        found = {}
        owner = self._owner.current()
        if owner:
            found[OWNER] = owner
        for name, file in self._files.items():
            credential = file.current()
            if credential:
                found[name] = Client(name, credential)
        for client_id, key in self.client_keys().usable.items():
            name_of_entry = self._name_for(client_id, found)
            if name_of_entry and not self.retirement_marker(client_id).exists():
                found[name_of_entry] = Client(name_of_entry, Credential(keys=(), client_id=client_id), key)
        return found

    def client(self, name: str) -> Client | None:
        """The client with that name. For one that has been seen before, only its own file is read."""
        if name == OWNER:
            return self._owner.current()
        credential = self._files[name].current() if name in self._files else None
        if credential:
            return Client(name, credential)
        return self.clients().get(name)

    def owner_as_caller(self) -> Caller:
        """The owner as a caller with no key. None is needed over stdio, in a command or through a gateway."""
        owner = self.client(OWNER)
        return owner.as_caller(self._settings) if owner else owner_caller(self._settings)

    def caller_named(self, name: str) -> Caller | None:
        """The client with that name as a caller, or None if the client is gone or has expired."""
        if name == OWNER:
            return self.owner_as_caller()
        client = self.client(name)
        return client.as_caller(self._settings) if client and not client.has_expired else None

    def is_working_key(self, name: str, key_reference: str | None) -> bool:
        """Whether the client still has the key with that reference. None stands for an owner who has no key yet."""
        if key_reference is None:
            return name == OWNER and not self.path_of(OWNER).exists()
        client = self.client(name)
        return client is not None and client.holds(key_reference)

    def client_keys(self) -> ClientKeys:
        current = self._client_keys.current() if self._client_keys else None
        return current or ClientKeys({}, {})

    def _name_for(self, client_id: str, found: dict[str, Client]) -> str | None:
        """The client name for an entry of the client keys file: its id, or else a name made from the id's hash.

        None if the credential file of that name replaces the entry, or is damaged and so may replace it.
        """
        for name in (client_id, f"client-{digest_of(client_id)[:12]}"):
            if not is_name(name) or name.casefold() == OWNER:
                continue
            if name not in self._files:
                return name
            if name not in found or found[name].credential.client_id == client_id:
                return None
        return None


def check_key_files(settings: Settings, directory: Directory) -> list[str]:
    """Raise if the key files are unfit to start with. Otherwise return what is wrong with single entries."""
    owner_file = directory.path_of(OWNER)
    if owner_file.exists():
        read_owner_file(owner_file)
    for client in directory.clients().values():
        # If a client's identity were also the owner's, revoking the client would let that person in as the owner.
        if (client.credential.identity or "").lower() in map(str.lower, settings.gateway_subjects):
            raise SetupError(
                f"DEEPTUTOR_MCP_PROXY_JWT_ALLOWED_SUBJECT names the identity of the client {client.name}. Keep one."
            )
    if not settings.client_keys_file:
        return []
    return list(read_client_keys(settings.client_keys_file).unusable.values())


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
