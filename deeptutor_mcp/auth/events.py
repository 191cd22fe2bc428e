"""Writes to the audit log and the service's log why a client was refused or lost an OAuth connection."""

import logging
from pathlib import Path

from cachetools import TTLCache

from deeptutor_mcp.auth.limits import MAX_TRACKED
from deeptutor_mcp.auth.oauth.store import Ending, Grant
from deeptutor_mcp.state.audit import AuditLog

logger = logging.getLogger(__name__)

# What a sign-in event has in the audit log in place of a tool's name.
SIGN_IN = "(sign-in)"
# A flood of refusals must not push the record of calls out of the log.
QUIET_SECONDS = 600


class SignInEvents:
    def __init__(self, state_dir: Path) -> None:
        self._audit = AuditLog(state_dir)
        self._recent: TTLCache[tuple[str, str], None] = TTLCache(MAX_TRACKED, QUIET_SECONDS)

    def refused(self, client: str, cause: str, detail: str = "") -> None:
        """Log a refusal, at most once in QUIET_SECONDS for each client and cause.

        Text that a sender can vary belongs in `detail`, which does not make a refusal count as new.
        """
        if (client, cause) not in self._recent:
            self._recent[client, cause] = None
            self._record(client, "REFUSED", f"{cause} {detail}".strip())

    def ended(self, grant: Grant, ending: Ending) -> None:
        self._record(grant.client, "GRANT_ENDED", f"An OAuth connection ended: {ending}.", grant_id=str(grant.id))

    def _record(self, client: str, outcome: str, cause: str, **targets: str) -> None:
        logger.warning("Client %s: %s", client, cause)
        self._audit.add(client=client, tool=SIGN_IN, write=False, targets=targets, outcome=outcome, ms=0, cause=cause)
