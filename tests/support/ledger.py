"""A look into a state folder's ledger."""

from deeptutor_mcp.study.ledger.database import Ledger
from tests.support.service import wait_for


def rows(state, query):
    with Ledger(state).reading() as db:
        return db.execute(query).fetchall()


def outbox(state):
    """The state of each operation, without those that are only put off."""
    return [["waiting", "failed"][failed] for (failed,) in rows(state, "SELECT has_failed FROM outbox WHERE lane != 1")]


def delivered(state, seconds=60):
    wait_for(lambda: not outbox(state), seconds)
