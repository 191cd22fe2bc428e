"""Estimates what the learner would score in the exam today. docs/reference/checks.md has the method.

A point is a knowledge point, and its share is how much of the exam's score it stands for. Scores run from 0 to 1.
"""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from deeptutor_mcp.courses.model import MasteryPath, PointKey
from deeptutor_mcp.study.checks.regression import Estimate, mixture
from deeptutor_mcp.study.checks.scores import FirstAnswer, PointAnswers, chance_of, score_on
from deeptutor_mcp.text.likeness import normal

FEWEST_ANSWERS = 5
# A day counts as a mock exam if it has MOCK_ANSWERS answers. They must cover MOCK_SHARE_OF_POINTS of the tested points,
# or MOCK_POINTS points if that is fewer.
MOCK_ANSWERS = 10
MOCK_SHARE_OF_POINTS = 0.8
MOCK_POINTS = 20
# The z-score of a range that holds the true score eight times in ten.
Z = 1.2816


@dataclass(frozen=True)
class Outlook:
    # The best estimate of the score, and the range around it, each rounded to a whole percent.
    expected: float
    low: float
    high: float
    untested_points: int
    # What the estimate rests on, in words.
    basis: str


def has_enough_answers(points: Sequence[PointAnswers]) -> bool:
    """Whether a score can be estimated."""
    return sum(len(point.answers) for point in _tested(points)) >= FEWEST_ANSWERS


def outlook_of(points: Sequence[PointAnswers]) -> Outlook | None:
    """Estimate today's score. None if there are too few answers."""
    if not has_enough_answers(points):
        return None
    tested = _tested(points)
    answer_count = sum(len(point.answers) for point in tested)
    estimate = _drawn_towards_the_latest_mock(score_on(tested), tested)
    chance = chance_of(estimate.value, answer_count)
    # This many right-or-wrong answers of equal weight would give an estimate that is as certain as this one.
    effective_answers = chance * (1 - chance) / estimate.variance
    middle, margin = _wilson(estimate.value, effective_answers)
    # With few answers the estimate can be extreme, while Wilson's middle is drawn too far towards 0.5.
    score_on_tested_points = (estimate.value + middle) / 2
    tested_share = sum(point.share for point in tested)
    untested = sum(not point.answers for point in points)
    basis = (
        f"{answer_count} unaided first answers, on {len(tested)} of {len(points)} points. The range holds "
        "the true score about 8 times in 10."
    )
    if untested:
        basis += " Untested points count as 0. For the top of the range they count like the tested ones."
    return Outlook(
        expected=round(tested_share * score_on_tested_points, 2),
        low=round(tested_share * max(0, middle - margin), 2),
        high=round(min(1, middle + margin), 2),
        untested_points=untested,
        basis=basis,
    )


def answers_since(points: Sequence[PointAnswers], days_ago: int) -> list[PointAnswers]:
    """The points with only the answers of that day and later."""
    return [PointAnswers(share, [each for each in answers if each.days_ago <= days_ago]) for share, answers in points]


def answers_as_of(points: Sequence[PointAnswers], days_ago: int) -> list[PointAnswers]:
    """The points as they stood at the end of that day."""
    return [
        PointAnswers(share, [FirstAnswer(age - days_ago, score) for age, score in answers if age >= days_ago])
        for share, answers in points
    ]


def _tested(points: Sequence[PointAnswers]) -> list[PointAnswers]:
    return [point for point in points if point.answers and point.share]


def _drawn_towards_the_latest_mock(estimate: Estimate, tested: Sequence[PointAnswers]) -> Estimate:
    """Move the estimate towards what the latest mock exam and later answers say, the further the more they disagree.

    A learner can change faster than any trend, and older answers must not outvote a test of the whole exam.
    """
    points_by_day = defaultdict(list)
    for number, point in enumerate(tested):
        for answer in point.answers:
            points_by_day[answer.days_ago].append(number)
    fewest_points = min(MOCK_POINTS, MOCK_SHARE_OF_POINTS * len(tested))
    mock_days = [
        day for day, asked in points_by_day.items() if len(asked) >= MOCK_ANSWERS and len(set(asked)) >= fewest_points
    ]
    if not mock_days:
        return estimate
    recent = score_on(_tested(answers_since(tested, min(mock_days))))
    gap = recent.value - estimate.value
    # The variance that the gap has by chance alone, if the learner has not changed. The recent answers are part
    # of both estimates, so the variances subtract.
    by_chance = max(recent.variance - estimate.variance, 1e-9)
    trust = gap**2 / (gap**2 + by_chance)
    return mixture([estimate, recent], [1 - trust, trust])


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
    weights: dict[PointKey, float] = {}
    # The largest topics go first, so that a point's own weight replaces its module's.
    for points, weight in sorted(topics, key=lambda topic: -len(topic[0])):
        weights |= {key: weight / len(points) for key in points}
    total_given = round(sum(weights.values()), 6)
    unweighted = [key for key in keys if key not in weights]
    # Weights that add up to 1 or less are read as fractions, and any others as percentages.
    full_weight = 1 if total_given <= 1 else 100
    weights |= {key: max(0, full_weight - total_given) / len(unweighted) for key in unweighted}
    total = sum(weights.values())
    return {key: weights[key] / total if total else 1 / len(keys) for key in keys}
