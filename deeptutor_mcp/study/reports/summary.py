"""The one answer to "Am I ready?". The briefing, the widget, the progress page and `learner list` all say it."""

import tomllib
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any, Literal

from deeptutor_mcp.study.checks.outlook import Outlook
from deeptutor_mcp.study.checks.pace import PaceStatus


@dataclass(frozen=True)
class BestStep:
    """What would gain the most marks. With "no_time", the plan has no task on any point."""

    action: Literal["learn", "repair", "check", "review_mistake", "no_time"]
    point_name: str


@dataclass(frozen=True)
class ReadinessSummary:
    # None while there are too few answers.
    outlook: Outlook | None
    target: float
    is_default_target: bool
    # These two are None without a deadline. `days_left` is negative after the deadline.
    days_left: int | None
    status: PaceStatus | None
    days_away: int
    best_step: BestStep

    @property
    def short_of_target(self) -> float:
        """How far the expected score is under the target, or negative if it is above. No score counts as 0."""
        return round(self.target - (self.outlook.expected if self.outlook else 0), 2)

    def sentence(self, language: str = "en") -> str:
        words = _words()[language]
        target = words["default_target" if self.is_default_target else "target"].format(self.target)
        score = words["no_score"].format(target=target)
        advice = words["take_a_check"]
        if self.outlook:
            score = words["score"].format(outlook=self.outlook, target=target)
            advice = words["best_step"][self.best_step.action].format(self.best_step.point_name)
        if self.days_left == 0:
            advice = words["light_review"]
        if self.status == "deadline_passed":
            return str(words["after_the_deadline"].format(score=score))
        return str(words["sentence"].format(timing=self._timing(words), score=score, advice=advice))

    def in_each_language(self) -> dict[str, str]:
        return {language: self.sentence(language) for language in _words()}

    def _timing(self, words: dict[str, Any]) -> str:
        """The first part of the sentence: the pace, the days left and the days away."""
        timing: str = words["no_deadline"]
        if self.days_left == 0:
            timing = words["on_the_day"].get(self.status, words["on_the_day"]["unknown"])
        elif self.days_left is not None:
            left = words["one_day_left"] if self.days_left == 1 else words["days_left"].format(self.days_left)
            timing = words["pace"][self.status].format(left)
        return timing + (words["days_away"].format(self.days_away) if self.days_away else "")


@cache
def _words() -> dict[str, Any]:
    return tomllib.loads((files(__package__) / "summary.toml").read_text(encoding="utf-8"))
