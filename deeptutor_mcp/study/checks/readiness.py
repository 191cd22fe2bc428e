"""Where the learner stands on each knowledge point, and on what evidence."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from enum import StrEnum
from typing import Any

from deeptutor_mcp.courses.model import Attempt, MasteryPath, PathEvidence, PathPoint
from deeptutor_mcp.study.checks.observed import observations_in
from deeptutor_mcp.study.checks.outlook import Outlook, Tested, outlook_of
from deeptutor_mcp.study.context import StudyContext
from deeptutor_mcp.study.ledger.checks import first_answered_at
from deeptutor_mcp.study.ledger.counts import OpenMistakes, open_mistakes_by_point
from deeptutor_mcp.study.ledger.database import Transaction
from deeptutor_mcp.study.model import PointKey

# As many as DeepTutor's own level looks back on.
LATEST = 5
MAX_PROPOSED = 5

_JUDGES = {"key": "the key", "client": "the chat's tutor", "deeptutor": "DeepTutor's model"}
_SCORES = {"free": 1.0, "partial": 0.5, "missed": 0.0}


class State(StrEnum):
    ASSESSED = "assessed"
    OBSERVED = "observed"
    WEAK = "weak"
    UNTOUCHED = "untouched"


@dataclass(frozen=True)
class Readiness:
    path_id: str
    point: PathPoint
    graded: Sequence[Attempt] = ()
    # In chats, and not graded by DeepTutor.
    seen: Sequence[Attempt] = ()
    open_mistakes: OpenMistakes = field(default_factory=OpenMistakes)
    # How many of the answers in checks each judged: key, client or deeptutor.
    judges: Mapping[str, int] = field(default_factory=dict)

    @property
    def attempts(self) -> list[Attempt]:
        return sorted([*self.graded, *self.seen], key=lambda each: each.at)

    @property
    def state(self) -> State:
        attempts = self.attempts
        last_success = max((each.at for each in attempts if each.went_well), default=0)
        latest = [each.went_well for each in attempts[-LATEST:]]
        if self.open_mistakes.latest_at > last_success or latest[-1:] == [False]:
            return State.WEAK
        if self.point.is_assessed_mastered:
            return State.ASSESSED
        if not attempts:
            # An older outline may have kept a level and lost the attempts.
            return State.WEAK if self.point.status == "learning" else State.UNTOUCHED
        return State.WEAK if latest.count(False) > latest.count(True) else State.OBSERVED

    @property
    def is_done(self) -> bool:
        """For the pace: it goes well, or the learner says that they know it."""
        return self.state in (State.ASSESSED, State.OBSERVED) or (
            self.state is State.UNTOUCHED and self.point.is_declared
        )

    @property
    def next_step(self) -> str:
        match self.state:
            case State.ASSESSED:
                return "review" if self.point.is_review_due else "nothing"
            case State.WEAK:
                return "repair"
            case State.OBSERVED:
                return "check"
        return "check" if self.point.is_declared else "learn"

    @property
    def evidence(self) -> list[str]:
        facts = (
            self.point.is_assessed_mastered and "DeepTutor assessed it as mastered.",
            self.graded
            and f"DeepTutor recorded {len(self.graded)} answer(s): {_right(self.graded)} right with no help.",
            self.seen_in_chats,
            self.judges
            and f"In checks, {', '.join(f'{_JUDGES[name]} judged {count}' for name, count in self.judges.items())}.",
            self.open_mistakes.count and f"{self.open_mistakes.count} unresolved mistake(s).",
            self.point.is_declared and "The learner declared it mastered.",
        )
        return [each for each in facts if each and isinstance(each, str)]

    @property
    def seen_in_chats(self) -> str | None:
        counts = f"{len(self.seen)} result(s) that DeepTutor did not grade: {_right(self.seen)} right with no help"
        return f"Chats saw {counts}." if self.seen else None

    def reference(self) -> dict[str, str]:
        return {"name": self.point.name, "path_id": self.path_id, "knowledge_point_id": self.point.id}

    def view(self, context: StudyContext) -> dict[str, Any]:
        times = [*(each.at for each in self.attempts), *filter(None, [self.open_mistakes.latest_at])]
        last: date | None = context.calendar.day_of(max(times)) if times else None
        age = {"last": last and str(last), "days_ago": last and max(0, (context.today - last).days)}
        return self.reference() | {"state": self.state.value, "evidence": self.evidence, **age, "next": self.next_step}


def readiness_of(
    ledger: Transaction, subject_ids: Iterable[str], paths: Sequence[tuple[MasteryPath, PathEvidence]]
) -> list[Readiness]:
    """Each point of the paths, with what those subjects' chats have seen of it."""
    observed = observations_in(ledger, subject_ids) if paths else {}
    mistakes = open_mistakes_by_point(ledger, [path.id for path, _ in paths])
    return [
        Readiness(
            path.id,
            point,
            [_as_answered(ledger, each) for each in evidence.attempts.get(point.id, ())],
            [
                Attempt(each.at, each.result == "free", _SCORES.get(each.result) if each.is_an_answer else None)
                for each in observed.get((path.id, point.id), ())
                if not each.is_assessed
            ],
            mistakes.get((path.id, point.id), OpenMistakes()),
            Counter(each.judged_by for each in observed.get((path.id, point.id), ()) if each.judged_by in _JUDGES),
        )
        for path, evidence in paths
        for point in path.points
    ]


def _as_answered(ledger: Transaction, attempt: Attempt) -> Attempt:
    """DeepTutor dates an answer by when it heard of it, which can be days later."""
    ours = re.fullmatch(r"mcp-(\w+)-[0-9]+", attempt.question_id)
    return attempt._replace(at=(ours and first_answered_at(ledger, ours[1])) or attempt.at)


def readiness_view(context: StudyContext, points: Sequence[Readiness]) -> dict[str, Any]:
    return {
        "counts": counts_by_state(points),
        "summary": summary_of(points),
        "points": [each.view(context) for each in points],
    }


def counts_by_state(points: Sequence[Readiness]) -> dict[str, int]:
    return {state.value: sum(each.state is state for each in points) for state in State}


def summary_of(points: Sequence[Readiness]) -> str | None:
    counts, weak = counts_by_state(points), [each.point.name for each in points if each.state is State.WEAK]
    named = ", ".join(weak[:MAX_PROPOSED]) + (", …" if len(weak) > MAX_PROPOSED else "")
    parts = [
        f"{counts['assessed'] + counts['observed']} of {len(points)} points went well.",
        weak and f"Repair {len(weak)}: {named}.",
        counts["untouched"] and f"{counts['untouched']} not tried yet.",
    ]
    return " ".join(str(part) for part in parts if part) if points else None


def outlook_for(points: Sequence[Readiness], shares: Mapping[PointKey, float], now: float) -> Outlook | None:
    whole = sum(shares[each.path_id, each.point.id] for each in points) or 1
    return outlook_of([Tested(shares[each.path_id, each.point.id] / whole, each.attempts) for each in points], now)


def names_by_step(points: Iterable[tuple[str, str]]) -> dict[str, Any]:
    """Takes each point's name and next step. Gives the first few names for each thing that there is to do."""
    pairs = list(points)
    names = {step: [name for name, own in pairs if own == step] for step in ("repair", "check", "learn")}
    return {f"to_{step}": found[:MAX_PROPOSED] for step, found in names.items() if found}


def _right(attempts: Sequence[Attempt]) -> int:
    return sum(each.went_well for each in attempts)
