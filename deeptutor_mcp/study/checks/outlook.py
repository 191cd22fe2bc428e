"""Estimates what the learner would score in the exam today. docs/reference/checks.md has the method.

A point is a knowledge point, and its share is how much of the exam's score it stands for. Scores run from 0 to 1.
"""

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
FRESHNESS_HALF_LIFE_DAYS = 21
FEWEST_ANSWERS = 5
# The z-score of a range that holds the true score eight times in ten.
Z = 1.2816


@dataclass(frozen=True)
class Outlook:
    # The best estimate of the score, and the range around it.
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
        # "high" is the field `high`, which assumes that untested points go as well as tested ones.
        untested = " Untested points count as 0, except in high." if self.untested_points else ""
        scores = {"expected": round(self.expected, 2), "low": round(self.low, 2), "high": round(self.high, 2)}
        return scores | {"untested_points": self.untested_points, "basis": basis + untested}


def outlook_of(points: Sequence[tuple[float, Sequence[Attempt]]], now: float) -> Outlook | None:
    """Estimate the score from each point's share and attempts. None if there are too few scored answers."""
    scored = [(share, [each for each in attempts if each.score is not None]) for share, attempts in points]
    tested = [(share, attempts) for share, attempts in scored if attempts]
    tested_share = sum(share for share, _ in tested)
    answers = sum(len(attempts) for _, attempts in tested)
    if answers < FEWEST_ANSWERS or not tested_share:
        return None
    mean_score = 0.0
    sum_of_squared_weights = 0.0
    # 1 if every answer was given just now, and nearer 0 the older the answers are.
    freshness = 0.0
    for share, attempts in tested:
        latest = max(each.at for each in attempts)
        recencies = [_faded(latest - each.at, HALF_LIFE_DAYS) for each in attempts]
        for attempt, recency in zip(attempts, recencies, strict=True):
            # The weights of all answers on all points add up to 1.
            weight = share / tested_share * recency / sum(recencies)
            mean_score += weight * (attempt.score or 0)
            sum_of_squared_weights += weight**2
            freshness += weight * _faded(now - attempt.at, FRESHNESS_HALF_LIFE_DAYS)
    # The effective sample size: this many equal, fresh answers would say as much.
    sample_size = max(freshness / sum_of_squared_weights, 1e-6)
    middle, margin = _wilson(mean_score, sample_size)
    return Outlook(
        # With few answers the mean can be extreme, and `middle` is drawn far towards 0.5. This lies halfway between.
        expected=tested_share * (mean_score + middle) / 2,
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
    """The points that a name or id stands for. It is tried as a module, then as a single point, then as a path."""

    def is_named(*names: str) -> bool:
        return normal(topic) in map(normal, names)

    modules = [(path, module) for path in paths for module in path.modules]
    by_module = [(path.id, point.id) for path, each in modules if is_named(each.name, each.id) for point in each.points]
    by_point = [(path.id, point.id) for path in paths for point in path.points if is_named(point.name, point.id)]
    by_path = [(path.id, point.id) for path in paths if is_named(path.name, path.id) for point in path.points]
    return by_module or by_point or by_path


def shares_of(paths: Sequence[MasteryPath], topic_weights: Mapping[str, float] | None) -> dict[PointKey, float]:
    """Each point's share of the exam. The shares add up to 1.

    `topic_weights` gives weights to modules, points or paths by name, and each is split evenly among its points. The
    points with no weight split what is left of 100%.
    """
    keys = [(path.id, point.id) for path in paths for point in path.points]
    topics = [(points_named(topic, paths), weight) for topic, weight in (topic_weights or {}).items()]
    total_given = sum(weight for points, weight in topics if points)
    weights: dict[PointKey, float] = {}
    # The largest topics go first, so that a point's own weight replaces its module's.
    for points, weight in sorted(topics, key=lambda topic: -len(topic[0])):
        weights |= {key: weight / len(points) for key in points}
    unweighted = [key for key in keys if key not in weights]
    # Weights that add up to 1 or less are read as fractions, and any others as percentages.
    full_weight = 1 if total_given <= 1 else 100
    weights |= {key: max(0, full_weight - total_given) / len(unweighted) for key in unweighted}
    total = sum(weights.values())
    return {key: weights[key] / total if total else 1 / len(keys) for key in keys}
