"""Where the learner stands on each knowledge point, on what evidence, and whether they are on time."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from typing import Any

from deeptutor_mcp.courses.model import Attempt, MasteryPath, PathPoint, PointKey
from deeptutor_mcp.study.checks.observed import observations_in
from deeptutor_mcp.study.context import StudyContext
from deeptutor_mcp.study.ledger.checks import first_answered_at
from deeptutor_mcp.study.ledger.counts import OpenMistakes, open_mistakes_by_point
from deeptutor_mcp.study.ledger.database import Transaction
from deeptutor_mcp.study.subjects.goals import goal_that_began_preparation

# A point's state depends on this many of its latest attempts, as DeepTutor's own mastery level does.
LATEST_ATTEMPTS = 5
MAX_NAMED = 5
# A learner who has tried every point, and does well on this share of them, is never reported as behind.
WELL_ENOUGH = 0.8

_JUDGES = {"key": "the key", "client": "the chat's tutor", "deeptutor": "DeepTutor's model"}
_SCORES = {"free": 1.0, "partial": 0.5, "missed": 0.0}


class State(StrEnum):
    # DeepTutor has assessed the point as mastered.
    ASSESSED = "assessed"
    # The latest attempts went well, but DeepTutor has not assessed the point as mastered.
    OBSERVED = "observed"
    WEAK = "weak"
    UNTOUCHED = "untouched"


@dataclass(frozen=True)
class Readiness:
    """The evidence on one point: the attempts that DeepTutor `graded`, and those that were only `seen` in chats."""

    path_id: str
    point: PathPoint
    graded: Sequence[Attempt] = ()
    seen: Sequence[Attempt] = ()
    open_mistakes: OpenMistakes = field(default_factory=OpenMistakes)
    # How many answers in checks were judged by the key, by the client and by DeepTutor.
    judges: Mapping[str, int] = field(default_factory=dict)

    @property
    def key(self) -> PointKey:
        return self.path_id, self.point.id

    @cached_property
    def attempts(self) -> list[Attempt]:
        return sorted([*self.graded, *self.seen], key=lambda each: each.at)

    @cached_property
    def state(self) -> State:
        last_success = max((each.at for each in self.attempts if each.went_well), default=0)
        latest = [each.went_well for each in self.attempts[-LATEST_ATTEMPTS:]]
        has_just_failed = bool(latest) and not latest[-1]
        if self.open_mistakes.latest_at > last_success or has_just_failed:
            return State.WEAK
        if self.point.is_assessed_mastered:
            return State.ASSESSED
        if not self.attempts:
            # A path can have a point in progress in DeepTutor, and no longer have the attempts on it.
            return State.WEAK if self.point.status == "learning" else State.UNTOUCHED
        return State.WEAK if latest.count(False) > latest.count(True) else State.OBSERVED

    @property
    def next_step(self) -> str:
        if self.state is State.ASSESSED:
            return "review" if self.point.is_review_due else "nothing"
        if self.state is State.WEAK:
            return "repair"
        return "check" if self.state is State.OBSERVED or self.point.is_declared else "learn"

    @property
    def is_done(self) -> bool:
        """Whether the point needs no lesson, because it goes well or the learner says that they know it."""
        return self.next_step not in ("learn", "repair")

    @property
    def evidence(self) -> list[str]:
        facts = ["DeepTutor assessed it as mastered."] if self.point.is_assessed_mastered else []
        if self.graded:
            facts.append(f"DeepTutor recorded {len(self.graded)} answer(s): {_tally(self.graded)}")
        facts += self.evidence_from_chats
        if self.judges:
            judged = ", ".join(f"{_JUDGES[name]} judged {count}" for name, count in self.judges.items())
            facts.append(f"In checks, {judged}.")
        if self.open_mistakes.count:
            facts.append(f"{self.open_mistakes.count} unresolved mistake(s).")
        if self.point.is_declared:
            facts.append("The learner declared it mastered.")
        return facts

    @property
    def evidence_from_chats(self) -> list[str]:
        fact = f"Chats saw {len(self.seen)} result(s) that DeepTutor did not grade: {_tally(self.seen)}"
        return [fact] if self.seen else []

    def reference(self) -> dict[str, str]:
        return {"name": self.point.name, "path_id": self.path_id, "knowledge_point_id": self.point.id}

    def view(self, context: StudyContext) -> dict[str, Any]:
        last_at = max([self.open_mistakes.latest_at, *(each.at for each in self.attempts)])
        last = context.calendar.day_of(last_at) if last_at else None
        age = {"last": last and str(last), "days_ago": last and max(0, (context.today - last).days)}
        return self.reference() | {"state": self.state.value, "evidence": self.evidence, **age, "next": self.next_step}


def _tally(attempts: Sequence[Attempt]) -> str:
    return f"{sum(each.went_well for each in attempts)} right with no help."


def readiness_of(ledger: Transaction, subject_ids: Iterable[str], paths: Sequence[MasteryPath]) -> list[Readiness]:
    """Each point of the paths, with what DeepTutor has recorded on it and what those subjects' chats have seen."""
    observed = observations_in(ledger, subject_ids) if paths else {}
    mistakes = open_mistakes_by_point(ledger, [path.id for path in paths])
    points = []
    for path in paths:
        for point in path.points:
            key = (path.id, point.id)
            graded = [_dated_by_the_answer(ledger, each) for each in point.attempts]
            seen = [
                Attempt(each.at, each.result == "free", _SCORES.get(each.result) if each.is_an_answer else None)
                for each in observed.get(key, ())
                if not each.is_assessed
            ]
            judges = Counter(each.judged_by for each in observed.get(key, ()) if each.judged_by in _JUDGES)
            points.append(Readiness(path.id, point, graded, seen, mistakes.get(key, OpenMistakes()), judges))
    return points


def _dated_by_the_answer(ledger: Transaction, attempt: Attempt) -> Attempt:
    """Date an answer to one of our checks by when it was given. DeepTutor may have heard of it days later."""
    ours = re.fullmatch(r"mcp-(\w+)-[0-9]+", attempt.question_id)
    return attempt._replace(at=(ours and first_answered_at(ledger, ours[1])) or attempt.at)


def counts_by_state(points: Sequence[Readiness]) -> dict[str, int]:
    return {state.value: sum(each.state is state for each in points) for state in State}


def summary_of(points: Sequence[Readiness]) -> str | None:
    if not points:
        return None
    counts = counts_by_state(points)
    summary = f"{counts['assessed'] + counts['observed']} of {len(points)} points went well."
    weak = [each.point.name for each in points if each.state is State.WEAK]
    if weak:
        summary += f" Repair {len(weak)}: {', '.join(weak[:MAX_NAMED])}{', …' if len(weak) > MAX_NAMED else ''}."
    if counts["untouched"]:
        summary += f" {counts['untouched']} not tried yet."
    return summary


def names_by_step(points: Sequence[Readiness]) -> dict[str, list[str]]:
    """The names of the first few points to repair, to check and to learn."""
    steps = ("repair", "check", "learn")
    names = {step: [each.point.name for each in points if each.next_step == step] for step in steps}
    return {f"to_{step}": found[:MAX_NAMED] for step, found in names.items() if found}


def pace_view(context: StudyContext, points: Sequence[Readiness]) -> dict[str, Any] | None:
    """Compare the points that are done with an even pace from the day that the deadline was set."""
    deadline = context.goal.deadline
    start = goal_that_began_preparation(context.ledger, context.subject.id)
    if deadline is None or start is None or not points:
        return None
    left = [each for each in points if not each.is_done]
    # Only points that were first tried after the deadline was set count towards the pace.
    done = sum(each.attempts[0].at >= start.at for each in points if each.is_done and each.attempts)
    days_gone = len(context.goal.study_days(start.day, min(context.today, deadline)))
    days_in_all = max(1, len(context.goal.study_days(start.day, deadline)))
    expected_by_now = (done + len(left)) * days_gone // days_in_all
    ahead = done - expected_by_now
    if all(each.state is State.WEAK for each in left) and len(left) <= round((1 - WELL_ENOUGH) * len(points)):
        ahead = max(0, ahead)
    unconfirmed = counts_by_state(points)["observed"]
    status = "ahead" if ahead > 0 else "behind"
    if context.today > deadline:
        status = "deadline_passed"
        ahead = 0
    elif not (left or unconfirmed):
        status = "done"
    elif ahead == 0:
        status = "on_pace"
    return {
        "points": len(points),
        "points_left": len(left),
        "left_but_seen_to_go_well": unconfirmed,
        "days_left": (deadline - context.today).days,
        "points_ahead": ahead,
        "status": status,
        "since": str(start.day),
    }
