"""A look into a state folder's ledgers."""

import asyncio
from contextlib import closing

from deeptutor_mcp.state.learners import OWNERS_USER, Learner, learners_with_a_ledger
from deeptutor_mcp.state.locks import SharedLocks
from deeptutor_mcp.study.ledger.database import LedgerFile
from deeptutor_mcp.study.ledger.items import save_former_ids
from deeptutor_mcp.study.ledger.learner import change_learner_settings
from tests.support.service import wait_for

# Each result that has not been voided, in the order of time, with its card's front.
STANDING = (
    "SELECT front, result FROM reviews JOIN items ON items.id = item_id WHERE NOT is_void ORDER BY at, reviews.id"
)


def begin_an_empty_ledger(state):
    """Give the owner a ledger that expects nothing from DeepTutor, as after the first import."""
    path = Learner(state, instance="", user=OWNERS_USER, workspace=None).ledger_path
    with closing(LedgerFile(path)) as file, file.writing() as ledger:
        change_learner_settings(ledger, is_imported=True)


def rows(state, query):
    """The rows that the query finds, in every learner's ledger."""
    found = []
    for learner in learners_with_a_ledger(state):
        with closing(LedgerFile(learner.ledger_path)) as file, file.reading() as ledger:
            found += ledger.db.execute(query).fetchall()
    return found


def undelivered(state):
    """For each change that DeepTutor has not had yet, "waiting" or "failed". Practice is sent only after a pause."""
    return [
        ["waiting", "failed"][has_failed]
        for (has_failed,) in rows(state, "SELECT has_failed FROM changes WHERE kind != 'practice'")
    ]


def delivered(state, seconds=60):
    wait_for(lambda: not undelivered(state), seconds)


def ledger_path(state):
    """The file of the only learner who has a ledger."""
    (only,) = learners_with_a_ledger(state)
    return only.ledger_path


def lose_the_ledger(state):
    """Delete the only learner's ledger between two deliveries. A delivery under way would fail, and log an error."""
    (only,) = learners_with_a_ledger(state)

    async def delete():
        async with SharedLocks(state).hold(only.lock_name("copy")):
            only.ledger_path.unlink()

    asyncio.run(delete())


def give_former_id(state, item_id, number):
    """Make it as if an earlier release had given this number out as the item's id."""
    with closing(LedgerFile(ledger_path(state))) as file, file.writing() as ledger:
        save_former_ids(ledger, item_id, None, [number])
