"""What the learner would score today, and how much each point counts. docs/reference/checks.md has the method."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from deeptutor_mcp.courses.model import Attempt, MasteryPath, PointKey
from deeptutor_mcp.study.days import DAY_SECONDS
from deeptutor_mcp.text.likeness import normal

# An answer counts half as much as one on the same point that came this many days later.
HALF_LIFE_DAYS = 5
# Old answers say less about today, so they also widen the range, more slowly.
TRUST_HALF_LIFE_DAYS = 21
FEWEST_ANSWERS = 5
# The z-score of a range that holds the true score eight times in ten.
Z = 1.2816


@dataclass(frozen=True)
class Outlook:
    expected: float
    low: float
    high: float
    untested_points: int
    answers: int
    tested_points: int

    def view(self) -> dict[str, Any]:
        basis = (
            f"{self.answers} unaided first answers on {self.tested_points} point(s), recent ones counting more. The "
            "range holds the true score about 8 times in 10."
        )
        untested = " Untested points count as 0, except in high." if self.untested_points else ""
        shares = {"expected": round(self.expected, 2), "low": round(self.low, 2), "high": round(self.high, 2)}
        return shares | {"untested_points": self.untested_points, "basis": basis + untested}


def outlook_of(points: Sequence[tuple[float, Sequence[Attempt]]], now: float) -> Outlook | None:
    """Estimate the score from each point's share of the marks and its attempts. None with too few answers."""
    scored = [(share, [each for each in attempts if each.score is not None]) for share, attempts in points]
    tested = [(share, attempts) for share, attempts in scored if attempts]
    tested_share = sum(share for share, _ in tested)
    answers = sum(len(attempts) for _, attempts in tested)
    if answers < FEWEST_ANSWERS or not tested_share:
        return None
    score = spread = trust = 0.0
    for share, attempts in tested:
        latest = max(each.at for each in attempts)
        weights = [_faded(latest - each.at, HALF_LIFE_DAYS) for each in attempts]
        for attempt, weight in zip(attempts, weights, strict=True):
            part = share / tested_share * weight / sum(weights)
            score += part * (attempt.score or 0)
            spread += part**2
            trust += part * _faded(now - attempt.at, TRUST_HALF_LIFE_DAYS)
    # The effective sample size: this many equal, fresh answers would say as much.
    middle, margin = _wilson(score, max(trust / spread, 1e-6))
    return Outlook(
        expected=tested_share * (score + middle) / 2,
        low=tested_share * max(0, middle - margin),
        high=min(1, middle + margin),
        untested_points=len(points) - len(tested),
        answers=answers,
        tested_points=len(tested),
    )


def _faded(seconds: float, half_life_days: float) -> float:
    return float(0.5 ** (max(0, seconds) / DAY_SECONDS / half_life_days))


def _wilson(score: float, count: float) -> tuple[float, float]:
    """The middle of Wilson's interval for a share, and half of its width."""
    widening = 1 + Z**2 / count
    margin = Z * math.sqrt(max(0, score * (1 - score)) / count + Z**2 / (4 * count**2))
    return (score + Z**2 / (2 * count)) / widening, margin / widening


def points_named(topic: str, paths: Sequence[MasteryPath]) -> list[PointKey]:
    """The points of the module that has this name or id, or else of such a point, or else of such a path."""

    def is_named(*names: str) -> bool:
        return normal(topic) in map(normal, names)

    modules = [(path, module) for path in paths for module in path.modules]
    return (
        [(path.id, point.id) for path, module in modules if is_named(module.name, module.id) for point in module.points]
        or [(path.id, point.id) for path in paths for point in path.points if is_named(point.name, point.id)]
        or [(path.id, point.id) for path in paths if is_named(path.name, path.id) for point in path.points]
    )


def shares_of(paths: Sequence[MasteryPath], topic_weights: Mapping[str, float] | None) -> dict[PointKey, float]:
    """Each point's share of the marks, adding up to 1. Points that the weights leave out share what is left."""
    keys = [(path.id, point.id) for path in paths for point in path.points]
    topics = [(points_named(topic, paths), weight) for topic, weight in (topic_weights or {}).items()]
    total = sum(weight for points, weight in topics if points)
    weights: dict[PointKey, float] = {}
    # The largest topics go first, so that a point's own weight replaces its module's.
    for points, weight in sorted(topics, key=lambda topic: -len(topic[0])):
        weights |= {key: weight / len(points) for key in points}
    others = [key for key in keys if key not in weights]
    # The weights are percentages, or else shares of 1.
    left = max(0, (1 if total <= 1 else 100) - total)
    weights |= {key: left / len(others) for key in others}
    whole = sum(weights.values())
    return {key: weights[key] / whole if whole else 1 / len(keys) for key in keys}
