"""What holds for all of a learner's subjects."""

from dataclasses import dataclass, replace
from typing import Any

from deeptutor_mcp.study.days import Calendar
from deeptutor_mcp.study.ledger.database import Transaction
from deeptutor_mcp.study.ledger.table import Table


@dataclass(frozen=True)
class LearnerSettings:
    # The time zone and start of day of the latest write, as text. Background work has no client to take them from.
    calendar: str = str(Calendar())
    # The zone that the learner has set. It overrides each client's zone.
    timezone: str | None = None
    # Whatever an earlier ledger or release left in DeepTutor has been imported. Until then, counts may be too low.
    is_imported: bool = False
    # While that import is under way, how many entries it has yet to read.
    entries_to_import: int = 0
    id: int = 1


_LEARNER = Table("learner", LearnerSettings)


def learner_settings(ledger: Transaction) -> LearnerSettings:
    return _LEARNER.first(ledger) or LearnerSettings()


def change_learner_settings(ledger: Transaction, **changes: Any) -> None:
    _LEARNER.save(ledger, replace(learner_settings(ledger), **changes))


def calendar_of(ledger: Transaction) -> Calendar:
    return Calendar.parse(learner_settings(ledger).calendar)
