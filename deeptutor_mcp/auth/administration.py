"""The owner's changes to clients. Each change holds the lock from reading a file until it has replaced the file.

A client has a credential file of its own, or else is an entry with an unhashed key in the client keys file.
"""

import sqlite3
from contextlib import closing, suppress
from datetime import UTC, datetime, timedelta
from typing import Any

from deeptutor_mcp.auth.credential import Client, Credential, StoredKey, generate_key
from deeptutor_mcp.auth.directory import Directory
from deeptutor_mcp.auth.oauth.store import Ending, GrantStore, store_path
from deeptutor_mcp.caller import OWNER
from deeptutor_mcp.errors import SetupError, shown
from deeptutor_mcp.files import write_private
from deeptutor_mcp.settings import Settings
from deeptutor_mcp.state.audit import Usage
from deeptutor_mcp.state.installation import changing_access
from deeptutor_mcp.state.links import Links, ProgressLink, ReviewLink, TransferLink
from deeptutor_mcp.state.records import delete_record

MAX_CLIENTS = 500
MAX_KEYS_IN_GRACE = 5
# A change to one of these rights ends the client's review links: they must not come back, or open other data.
_RIGHTS_BEHIND_A_REVIEW_LINK = ("read_only", "account", "username", "workspace", "identity")


class Administration:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.directory = Directory(settings)
        self._links = Links(settings.state_dir)

    def add(self, name: str, **rights: Any) -> str:
        """Add a client, and return its key."""
        key = generate_key()
        credential = Credential(keys=(StoredKey.of(key),), **rights)
        with changing_access(self._settings.state_dir):
            taken = {OWNER, *self.directory.stored_names(), *self.directory.clients()}
            if name.casefold() in map(str.casefold, taken):
                raise SetupError(f"The name {name} is taken. Use `rotate {name}` for a new key, or `set {name}`.")
            if len(taken) > MAX_CLIENTS:
                raise SetupError(f"There are already {MAX_CLIENTS} clients. Revoke one first.")
            self._check_identity(name, credential.identity)
            # Links may be left from a client of this name that was deleted by hand.
            self._links.revoke(name, ProgressLink, ReviewLink, TransferLink)
            credential.write(self.directory.path_of(name))
        return key

    def change(self, name: str, **rights: Any) -> None:
        """Change the given rights of a client, and keep the others."""
        if name == OWNER:
            raise SetupError("The owner's rights are settings: see DEEPTUTOR_MCP_READ_ONLY and DEEPTUTOR_MCP_TOOLS.")
        with changing_access(self._settings.state_dir):
            client = self.find(name)
            self._check_identity(client.name, rights.get("identity"))
            changed = Credential(**vars(client.hashed()) | rights)
            if any(getattr(changed, each) != getattr(client.credential, each) for each in _RIGHTS_BEHIND_A_REVIEW_LINK):
                self._links.revoke(client.name, ReviewLink)
            changed.write(self.directory.path_of(client.name))
            if client.plain_key:
                self._retire_plain_entry(client)

    def rotate(self, name: str = OWNER, grace: timedelta | None = None) -> str:
        """Give a client a new key, and return it. Its earlier keys work for `grace`, or else stop at once."""
        key = generate_key()
        with changing_access(self._settings.state_dir):
            if name == OWNER and OWNER not in self.directory.clients():
                client = Client(OWNER, Credential(keys=()))
            else:
                client = self.find(name)
            keys = [StoredKey.of(key)]
            if grace:
                keys += _keys_in_grace(client, grace)
            client.credential.model_copy(update={"keys": tuple(keys)}).write(self.directory.path_of(client.name))
            self._retire_plain_entry(client)
            if grace:
                self._log_ended_grants(client, Ending.KEY_IN_GRACE)
            else:
                self._links.revoke(client.name, ReviewLink, TransferLink)
                self._log_ended_grants(client, Ending.KEY_GONE)
        return key

    def revoke(self, name: str) -> None:
        """Delete a client, and end its keys, links and OAuth grants."""
        if name == OWNER:
            raise SetupError("The owner cannot be revoked. `rotate` ends the old key.")
        with changing_access(self._settings.state_dir):
            if name in self.directory.stored_names() and name not in self.directory.clients():
                # The file is damaged. It may have replaced an entry of the client keys file whose id is this name.
                client = Client(name, Credential.model_construct(keys=(), client_id=name))
            else:
                client = self.find(name)
            self._retire_plain_entry(client)
            delete_record(self.directory.path_of(client.name))
            self._links.revoke(client.name, ProgressLink, ReviewLink, TransferLink)
            Usage(self._settings.state_dir).forget(client.name)
            self._log_ended_grants(client, Ending.KEY_GONE)

    def new_progress_link(self, name: str) -> str:
        """Replace the client's progress link, and return the new link's secret."""
        with changing_access(self._settings.state_dir):
            return self._links.new_progress_secret(self._name_of(name))

    def revoke_progress_link(self, name: str) -> None:
        with changing_access(self._settings.state_dir):
            if not self._links.revoke(self._name_of(name), ProgressLink):
                raise SetupError(f"{name} has no progress link.")

    def revoke_review_links(self, name: str) -> None:
        with changing_access(self._settings.state_dir):
            if not self._links.revoke(name, ReviewLink):
                raise SetupError(f"{name} has no review link.")

    def import_keys(self) -> list[str]:
        """Give each entry of the client keys file a credential file, and return those clients' names."""
        with changing_access(self._settings.state_dir):
            clients = [each for each in self.directory.clients().values() if each.plain_key and each.name != OWNER]
            for client in clients:
                client.hashed().write(self.directory.path_of(client.name))
                self._retire_plain_entry(client)
        return [client.name for client in clients]

    def find(self, name: str) -> Client:
        """The client with that name, or with that id in the client keys file."""
        clients = self.directory.clients()
        if name in clients:
            return clients[name]
        if name in self.directory.stored_names():
            raise SetupError(f"The file of {name} is damaged, so its rights are unknown. Revoke it and add it again.")
        for client in clients.values():
            if client.plain_key and client.credential.client_id == name:
                return client
        raise SetupError(f"There is no client {shown(name)}. `list` shows them. `add` or `learner add` makes one.")

    def _name_of(self, typed: str) -> str:
        """The name of the client that `find` gives. The owner needs no key to have links."""
        return OWNER if typed == OWNER else self.find(typed).name

    def _retire_plain_entry(self, client: Client) -> None:
        """Stop the client's entry in the client keys file from counting. We never edit that file."""
        if client.credential.client_id:
            write_private(self.directory.retirement_marker(client.credential.client_id), "")

    def _log_ended_grants(self, before: Client, ending: Ending) -> None:
        """Log the end of each OAuth grant that the client's earlier keys approved. Such grants need no deleting."""
        path = store_path(self._settings.state_dir)
        if not path.exists():
            return
        with suppress(SetupError, sqlite3.Error), closing(GrantStore(path, upgrade=False)) as store:
            for grant in store.grants():
                if grant.client == before.name and before.holds(grant.key_reference):
                    store.log_ending(grant, ending)

    def _check_identity(self, name: str, identity: str | None) -> None:
        """Refuse a gateway identity that belongs to another client."""
        if identity is None:
            return
        holders = {each.credential.identity: each.name for each in self.directory.clients().values()}
        holders |= dict.fromkeys(self._settings.gateway_subjects, OWNER)
        for held, holder in holders.items():
            if held and holder != name and held.lower() == identity.lower():
                raise SetupError(f"The identity {shown(identity)} already belongs to {holder}.")


def _keys_in_grace(client: Client, grace: timedelta) -> list[StoredKey]:
    """The client's working keys, each set to expire after `grace`, or at its own expiry if that is sooner."""
    now = datetime.now(UTC)
    keys = []
    for key in client.hashed().keys:
        end = min(key.valid_until or now + grace, now + grace)
        if end > now:
            keys.append(key.model_copy(update={"valid_until": end}))
    return keys[:MAX_KEYS_IN_GRACE]
