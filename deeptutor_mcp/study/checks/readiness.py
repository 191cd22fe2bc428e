"""Where the learner stands on each knowledge point, and on what evidence."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from typing import Literal

from deeptutor_mcp.courses.model import Attempt, MasteryPath, PathPoint, PointKey
from deeptutor_mcp.study.checks.observed import observations_in
from deeptutor_mcp.study.context import StudyContext
from deeptutor_mcp.study.ledger.checks import first_answered_at
from deeptutor_mcp.study.ledger.counts import OpenMistakes, open_mistakes_by_point
from deeptutor_mcp.study.ledger.database import Transaction
from deeptutor_mcp.study.views import Row
from deeptutor_mcp.text.plurals import counted

# A point's state depends on this many of its latest attempts, as DeepTutor's own mastery level does.
LATEST_ATTEMPTS = 5
MAX_NAMED = 5

_JUDGES = {"key": "the answer key", "client": "the chat's tutor", "deeptutor": "DeepTutor's model"}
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
    # How many of the attempts were wrong answers in a check that looked for gaps, such as a placement check.
    misses_in_surveys: int = 0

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
    def was_only_found_missing(self) -> bool:
        """Whether all that is known of the point is that it was missed in a survey, so that nobody has taught it."""
        has_other_history = max(len(self.attempts), self.open_mistakes.count) > self.misses_in_surveys
        return self.misses_in_surveys > 0 and not has_other_history and not self.point.is_declared

    @property
    def is_known(self) -> bool:
        return self.state in (State.ASSESSED, State.OBSERVED)

    @property
    def last_tried_at(self) -> float:
        return self.attempts[-1].at if self.attempts else 0

    @property
    def lesson(self) -> Literal["learn", "repair", "check"]:
        """The kind of lesson for a point that is not known yet. One that is declared mastered is only checked."""
        if self.state is State.WEAK and not self.was_only_found_missing:
            return "repair"
        return "check" if self.point.is_declared else "learn"

    @property
    def next_step(self) -> Literal["learn", "repair", "check", "review", "nothing"]:
        if self.state is State.ASSESSED:
            return "review" if self.point.is_review_due else "nothing"
        return "check" if self.state is State.OBSERVED else self.lesson

    @property
    def needs_a_lesson(self) -> bool:
        return self.next_step in ("learn", "repair")

    @property
    def has_only_slipped(self) -> bool:
        """Whether the point is weak although most of its latest attempts went well, and at most one went wrong."""
        went_well = [each.went_well for each in self.attempts[-LATEST_ATTEMPTS:]]
        return self.state is State.WEAK and went_well.count(True) > LATEST_ATTEMPTS / 2 and went_well.count(False) <= 1

    @property
    def evidence(self) -> list[str]:
        facts = []
        if self.state is State.ASSESSED:
            facts.append("DeepTutor assessed it as mastered.")
        elif self.point.is_assessed_mastered:
            facts.append("DeepTutor assessed it as mastered, but it has gone wrong since.")
        if self.was_only_found_missing:
            facts.append("Missed in a check, and not taught yet.")
        elif self.attempts:
            right = sum(each.went_well for each in self.attempts)
            facts.append(f"Right with no help in {right} of {counted(len(self.attempts), 'attempt')}.")
            if right and not self.attempts[-1].went_well:
                facts.append("The latest attempt went badly.")
        if self.open_mistakes.count:
            facts.append(f"{counted(self.open_mistakes.count, 'mistake')} still open.")
        if self.point.is_declared:
            facts.append("The learner declared it mastered.")
        return facts

    @property
    def _who_judged(self) -> list[str]:
        facts = []
        if self.judges:
            judged = [f"{counted(count, 'answer')} by {_JUDGES[name]}" for name, count in self.judges.items()]
            facts.append(f"Graded in checks: {', '.join(judged)}.")
        if self.seen:
            facts.append(f"{counted(len(self.seen), 'attempt')} seen in chats did not count towards mastery.")
        return facts

    def reference(self) -> Row:
        return {"name": self.point.name, "path_id": self.path_id, "knowledge_point_id": self.point.id}

    def report(self, context: StudyContext) -> Row:
        """The point as `get_progress` lists it. `last` is the day of the latest evidence."""
        last_at = max(self.open_mistakes.latest_at, self.last_tried_at)
        last = context.calendar.day_of(last_at) if last_at else None
        return self.reference() | {
            "state": self.state,
            "evidence": self.evidence + self._who_judged,
            "last": last,
            "days_ago": max(0, (context.today - last).days) if last else None,
            "next": self.next_step,
        }


def readiness_of(ledger: Transaction, subject_ids: Iterable[str], paths: Sequence[MasteryPath]) -> list[Readiness]:
    """Each point of the paths, with what DeepTutor has recorded on it and what those subjects' chats have seen."""
    observed = observations_in(ledger, subject_ids) if paths else {}
    mistakes = open_mistakes_by_point(ledger, [path.id for path in paths])
    points = []
    for path in paths:
        for point in path.points:
            key = (path.id, point.id)
            graded = [_dated_by_the_answer(ledger, each) for each in point.attempts]
            results = observed.get(key, [])
            seen = [
                Attempt(each.at, each.result == "free", _SCORES.get(each.result) if each.is_an_answer else None)
                for each in results
                if not each.is_assessed
            ]
            judges = Counter(each.judged_by for each in results if each.judged_by in _JUDGES)
            misses = sum(each.is_from_a_survey and each.result == "missed" for each in results)
            points.append(Readiness(path.id, point, graded, seen, mistakes.get(key, OpenMistakes()), judges, misses))
    return points


def _dated_by_the_answer(ledger: Transaction, attempt: Attempt) -> Attempt:
    """Date an answer to one of our checks by when it was given. DeepTutor may have heard of it days later."""
    ours = re.fullmatch(r"mcp-(\w+)-[0-9]+", attempt.question_id)
    return attempt._replace(at=(ours and first_answered_at(ledger, ours[1])) or attempt.at)


def counts_by_state(points: Sequence[Readiness]) -> dict[str, int]:
    return {state.value: sum(each.state is state for each in points) for state in State}


def names_by_step(points: Sequence[Readiness]) -> dict[str, list[str] | int]:
    """The names of the first few points to repair, to check and to learn, and how many more there are."""
    view: dict[str, list[str] | int] = {}
    for step in ("repair", "check", "learn"):
        names = [each.point.name for each in points if each.next_step == step]
        if names:
            view[f"to_{step}"] = names[:MAX_NAMED]
        if len(names) > MAX_NAMED:
            view[f"more_to_{step}"] = len(names) - MAX_NAMED
    return view
