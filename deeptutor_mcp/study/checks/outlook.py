"""Estimates what the learner would score in the exam today. docs/reference/checks.md has the method.

A point is a knowledge point, and its share is how much of the exam's score it stands for. Scores run from 0 to 1.
"""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

from deeptutor_mcp.courses.model import MasteryPath, PointKey
from deeptutor_mcp.text.likeness import normal

FEWEST_ANSWERS = 5
# An answer counts half as much as one on the same point that came this many days later.
HALF_LIFE_DAYS = 5
# A point's earliest answer counts for this part as it was given, and for the rest as the mean of all earliest answers.
OWN_PART_OF_AN_EARLIEST_ANSWER = 0.25
# The part of the missing marks that a day with answers is assumed to gain, until the learner's own answers say more.
USUAL_DAILY_GAIN = 0.013
# The standard deviation of that gain among learners.
SPREAD_OF_DAILY_GAIN = 0.02
# An old answer is credited with at most this many days of gain. Its other days count as days without answers.
MOST_DAYS_OF_GAIN = 10
# The part of the score that a day without answers is assumed to lose, and the standard deviation of that loss.
DAILY_LOSS = 0.003
SPREAD_OF_DAILY_LOSS = 0.004
# A day's answers count as a mock exam if there are this many, on this share of the tested points or on this many.
MOCK_ANSWERS = 10
MOCK_SHARE_OF_POINTS = 0.8
MOCK_POINTS = 20
# The z-score of a range that holds the true score eight times in ten.
Z = 1.2816


class FirstAnswer(NamedTuple):
    """An unaided first answer to a question."""

    days_ago: int
    score: float


class PointAnswers(NamedTuple):
    share: float
    answers: Sequence[FirstAnswer]


@dataclass(frozen=True)
class Outlook:
    # The best estimate of the score, and the range around it, each rounded to a whole percent.
    expected: float
    low: float
    high: float
    untested_points: int
    # What the estimate rests on, in words.
    basis: str


@dataclass(frozen=True)
class _Estimate:
    value: float
    variance: float


def outlook_of(points: Sequence[PointAnswers]) -> Outlook | None:
    """Estimate today's score. None if there are too few answers."""
    tested = _tested(points)
    answer_count = sum(len(point.answers) for point in tested)
    if answer_count < FEWEST_ANSWERS:
        return None
    tested = _with_luck_evened_out(tested)
    estimate = _drawn_towards_the_latest_mock(_estimate(tested), tested)
    # This many right-or-wrong answers of equal weight would give an estimate that is as certain as this one.
    effective_answers = _variance_of_one_answer(estimate.value, answer_count) / estimate.variance
    middle, margin = _wilson(estimate.value, effective_answers)
    # With few answers the estimate can be extreme, while Wilson's middle is drawn too far towards 0.5.
    score_on_tested_points = (estimate.value + middle) / 2
    tested_share = sum(point.share for point in tested)
    untested = sum(not point.answers for point in points)
    basis = (
        f"{answer_count} unaided first answers, on {len(points) - untested} of {len(points)} points. The range holds "
        "the true score about 8 times in 10."
    )
    if untested:
        basis += " Untested points count as 0, except for the top of the range."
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


def _with_luck_evened_out(tested: Sequence[PointAnswers]) -> list[PointAnswers]:
    """Draw each point's earliest answer towards the mean of them all, which leaves that mean as it is.

    Lessons ask again only about the points that were missed. Without this step, lessons would replace every unlucky
    answer and leave every lucky one, and the estimate would rise although the learner has not improved.
    """
    earliest = [max(point.answers, key=lambda answer: answer.days_ago) for point in tested]
    mean = fmean([answer.score for answer in earliest], weights=[point.share for point in tested])
    evened_out = []
    for point, first in zip(tested, earliest, strict=True):
        score = mean + OWN_PART_OF_AN_EARLIEST_ANSWER * (first.score - mean)
        answers = list(point.answers)
        answers[answers.index(first)] = FirstAnswer(first.days_ago, score)
        evened_out.append(PointAnswers(point.share, answers))
    return evened_out


def _estimate(tested: Sequence[PointAnswers]) -> _Estimate:
    """Average the answers, then add what has been learnt since they were given and take off what has been forgotten."""
    weighted = _with_weights(tested)
    answer_days = sorted({answer.days_ago for _, answer in weighted})
    # For each day with answers, how many later days have answers too. Those are the days on which the learner gained.
    study_days_since = {days_ago: count for count, days_ago in enumerate(answer_days)}
    # The weights add up to 1, so each of these sums is a mean over the answers.
    mean = sum(weight * answer.score for weight, answer in weighted)
    days_since = sum(weight * answer.days_ago for weight, answer in weighted)
    days_learning = sum(
        weight * min(MOST_DAYS_OF_GAIN, study_days_since[answer.days_ago]) for weight, answer in weighted
    )
    days_forgetting = days_since - days_learning

    noise = _variance_of_one_answer(mean, len(weighted))
    gain = _daily_gain(tested, study_days_since, mean, noise)
    score_with_gain = min(1, max(0, mean + gain.value * days_learning))
    score = score_with_gain * (1 - DAILY_LOSS) ** days_forgetting

    variance_of_mean = noise * sum(weight**2 for weight, _ in weighted)
    variance_of_gain = gain.variance * days_learning**2
    variance_of_loss = (mean * SPREAD_OF_DAILY_LOSS * days_forgetting) ** 2
    return _Estimate(score, variance_of_mean + variance_of_gain + variance_of_loss)


def _with_weights(tested: Sequence[PointAnswers]) -> list[tuple[float, FirstAnswer]]:
    """Every answer with its weight. A point's share is divided among its answers, and the weights add up to 1."""
    tested_share = sum(point.share for point in tested)
    weighted: list[tuple[float, FirstAnswer]] = []
    for share, answers in tested:
        latest = min(each.days_ago for each in answers)
        recencies = [0.5 ** ((each.days_ago - latest) / HALF_LIFE_DAYS) for each in answers]
        scale = share / tested_share / sum(recencies)
        weighted += [(scale * recency, answer) for recency, answer in zip(recencies, answers, strict=True)]
    return weighted


def _daily_gain(
    tested: Sequence[PointAnswers], study_days_since: Mapping[int, int], mean: float, noise: float
) -> _Estimate:
    """How much the score rises on a day with answers.

    This is a Bayesian regression of score on day, within each point, whose prior is the usual gain.
    """
    missing_marks = max(1 - mean, 0.05)
    precision = 1 / (SPREAD_OF_DAILY_GAIN * missing_marks) ** 2
    weighted_sum = precision * USUAL_DAILY_GAIN * missing_marks
    for _, answers in tested:
        days = [-study_days_since[each.days_ago] for each in answers]
        middle_day = fmean(days)
        for day, answer in zip(days, answers, strict=True):
            precision += (day - middle_day) ** 2 / noise
            weighted_sum += (day - middle_day) * answer.score / noise
    return _Estimate(weighted_sum / precision, 1 / precision)


def _drawn_towards_the_latest_mock(estimate: _Estimate, tested: Sequence[PointAnswers]) -> _Estimate:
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
    recent = _estimate(_tested(answers_since(tested, min(mock_days))))
    gap = recent.value - estimate.value
    # The variance that the gap has by chance alone, if the learner has not changed.
    by_chance = max(recent.variance - estimate.variance, 1e-9)
    trust = gap**2 / (gap**2 + by_chance)
    # The variance of a mixture of the two estimates.
    variance = estimate.variance + trust * by_chance + trust * (1 - trust) * gap**2
    return _Estimate(estimate.value + trust * gap, variance)


def _variance_of_one_answer(score: float, answer_count: int) -> float:
    """The variance of a right-or-wrong answer. One right and one wrong answer are added, so that it is never 0."""
    chance = (score * answer_count + 1) / (answer_count + 2)
    return chance * (1 - chance)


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
