"""Estimates today's score on the points that the learner has answered questions about.

The chance of a right answer on a point has two parts. The learner's "traits" bear on every point, and each point has an
"offset" of its own. Each day's answers on a point are compared with what was expected of them, and the difference
corrects both parts.

A mean of each point's answers would be simpler, but too high. Lessons go on until a point goes well, and then stop. So
bad luck is soon replaced by later answers, while good luck stays.
"""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import pairwise
from operator import sub
from statistics import fmean
from typing import NamedTuple

from deeptutor_mcp.study.checks.regression import Estimate, Fit, Measurement, assumptions, mixture

# What is assumed of a learner until their own answers say more. A spread is a standard deviation among learners.
# A gain is a fraction of the missing marks, which are 1 less the score.
SPREAD_OF_DAILY_GAIN = 0.02
USUAL_LESSON_GAIN = 0.6
SPREAD_OF_LESSON_GAIN = 0.4
SPREAD_OF_LARGE_SHARE_BONUS = 0.3
# This is so large that the answers alone decide the level.
SPREAD_OF_LEVEL = 100
# An old answer is credited with at most this many days of gain. Any further days count as days without answers.
MOST_DAYS_OF_GAIN = 10
# What each day adds to the variance of a point's offset, as a multiple of the variance of an answer.
DAILY_OFFSET_VARIANCE = 0.005


class _Kind(NamedTuple):
    """A kind of learner."""

    # How common the kind is, beside the others.
    odds: float
    # How much the points differ, and how much the answers on one point differ. Both are multiples of the variance of
    # an answer on any point.
    offset_variance: float
    noise: float
    # The fraction of the missing marks that a day with answers usually gains.
    daily_gain: float
    # The fraction of the score that a day without answers usually loses.
    daily_loss: float


_EVEN = _Kind(odds=1, offset_variance=0.05, noise=1, daily_gain=0.013, daily_loss=0.003)
_UNEVEN = _EVEN._replace(odds=0.5, offset_variance=1.2, noise=0.5, daily_gain=0.004)
_FORGETFUL = _EVEN._replace(odds=0.15, daily_loss=0.025)
_KINDS = (_EVEN, _UNEVEN, _FORGETFUL)


class FirstAnswer(NamedTuple):
    """An unaided first answer to a question."""

    days_ago: int
    score: float


class PointAnswers(NamedTuple):
    # How much of the exam's score the point stands for.
    share: float
    answers: Sequence[FirstAnswer]


class _PerTrait(NamedTuple):
    """The learner's five traits, each with one number.

    The numbers are the traits' usual values, their spreads, or their weights in a chance of a right answer.
    """

    # Today's chance on a point that no other trait bears on.
    level: float
    # What a day with answers adds to every point.
    daily_gain: float
    # The most score that forgetting can take.
    forgetting: float
    # What a point gains by going wrong, since it is taught before it is asked again.
    lesson_gain: float
    # How much better the point with the largest share is known than a point with next to none.
    large_share_bonus: float


class _DayOnAPoint(NamedTuple):
    days_ago: int
    scores: Sequence[float]
    # The weight of each trait in that day's chance of a right answer.
    weights: _PerTrait


class _Offset:
    """How far one point lies above what the traits give.

    The traits are not known until every point has been read. So the offset is kept as a formula:
    offset = score - sum(each trait * its weight).
    """

    def __init__(self, variance: float) -> None:
        self.score = 0.0
        self.weights = [0.0] * len(_PerTrait._fields)
        self.variance = variance

    def residual_weights_of(self, weights: _PerTrait) -> list[float]:
        """The weights that the traits still have in a chance, once this offset is added."""
        return list(map(sub, weights, self.weights))

    def learn(self, day: _DayOnAPoint, noise: float) -> Measurement:
        """Correct the offset by the day's answers, as a Kalman filter does. Return what they say about the traits."""
        residual_weights = self.residual_weights_of(day.weights)
        residual_score = fmean(day.scores) - self.score
        variance = noise / len(day.scores) + self.variance
        trust = self.variance / variance
        self.score += trust * residual_score
        self.weights = [own + trust * each for own, each in zip(self.weights, residual_weights, strict=True)]
        self.variance *= 1 - trust
        return Measurement(residual_weights, residual_score, variance)


def score_on(tested: Sequence[PointAnswers]) -> Estimate:
    """Estimate today's score on these points, each of which has a share and an answer.

    The score is estimated for each kind of learner. A kind counts for more the better it explains the answers.
    """
    mean_of_points = fmean([fmean([answer.score for answer in point.answers]) for point in tested])
    chance = chance_of(mean_of_points, sum(len(point.answers) for point in tested))
    answer_days = sorted({answer.days_ago for point in tested for answer in point.answers})
    # For each day with answers, how many later days have answers too. Those are the days on which the learner gained.
    study_days_since = {days_ago: count for count, days_ago in enumerate(answer_days)}

    by_kind = [_score_for_kind(kind, tested, chance, study_days_since) for kind in _KINDS]
    estimates, log_likelihoods = zip(*by_kind, strict=True)
    best = max(log_likelihoods)
    odds = [kind.odds * math.exp(each - best) for kind, each in zip(_KINDS, log_likelihoods, strict=True)]
    return mixture(estimates, odds)


def chance_of(mean_score: float, answer_count: int) -> float:
    """The chance of a right answer. One right and one wrong answer are added, so that it is never 0 or 1."""
    return (mean_score * answer_count + 1) / (answer_count + 2)


def _score_for_kind(
    kind: _Kind, tested: Sequence[PointAnswers], chance: float, study_days_since: Mapping[int, int]
) -> tuple[Estimate, float]:
    """Today's score if the learner is of this kind, and the log-likelihood of such a learner giving these answers.

    `chance` is a rough chance of a right answer, which scales what is assumed.
    """
    answer_variance = chance * (1 - chance)
    tested_share = sum(point.share for point in tested)
    largest_share = max(point.share for point in tested)

    measurements = _assumed_traits(kind, chance)
    score_of_offsets = 0.0
    variance_of_offsets = 0.0
    weights_in_score = [0.0] * len(_PerTrait._fields)
    for point in tested:
        days = _days_on(point, point.share / largest_share, study_days_since, kind.daily_loss)
        # Today keeps the last day's lesson_gain: a miss earns no gain until the point is asked again.
        today = _DayOnAPoint(0, [], days[-1].weights._replace(daily_gain=0, forgetting=0))
        offset = _Offset(kind.offset_variance * answer_variance)
        for day, next_day in pairwise([*days, today]):
            measurements.append(offset.learn(day, kind.noise * answer_variance))
            offset.variance += DAILY_OFFSET_VARIANCE * answer_variance * (day.days_ago - next_day.days_ago)

        share = point.share / tested_share
        score_of_offsets += share * offset.score
        variance_of_offsets += share**2 * offset.variance
        for trait, weight in enumerate(offset.residual_weights_of(today.weights)):
            weights_in_score[trait] += share * weight

    traits = Fit(measurements)
    of_traits = traits.weighted_sum(weights_in_score)
    score = min(1, max(0, of_traits.value + score_of_offsets))
    return Estimate(score, of_traits.variance + variance_of_offsets), traits.log_likelihood


def _assumed_traits(kind: _Kind, chance: float) -> list[Measurement]:
    missing = 1 - chance
    usual = _PerTrait(
        level=chance,
        daily_gain=kind.daily_gain * missing,
        forgetting=chance,
        lesson_gain=USUAL_LESSON_GAIN * missing,
        large_share_bonus=0,
    )
    spreads = _PerTrait(
        level=SPREAD_OF_LEVEL,
        daily_gain=SPREAD_OF_DAILY_GAIN * missing,
        forgetting=chance,
        lesson_gain=SPREAD_OF_LESSON_GAIN * missing,
        large_share_bonus=SPREAD_OF_LARGE_SHARE_BONUS,
    )
    return assumptions(usual, spreads)


def _days_on(
    point: PointAnswers, relative_share: float, study_days_since: Mapping[int, int], daily_loss: float
) -> list[_DayOnAPoint]:
    """The days with answers on the point, earliest first. `relative_share` is its share divided by the largest."""
    scores_by_day = defaultdict(list)
    for answer in point.answers:
        scores_by_day[answer.days_ago].append(answer.score)
    days = []
    has_gone_wrong = False
    for days_ago, scores in sorted(scores_by_day.items(), reverse=True):
        days_learning = min(MOST_DAYS_OF_GAIN, study_days_since[days_ago])
        # A past day's chance differs from today's: it lacks the later gains, and still has what was later forgotten.
        weights = _PerTrait(
            level=1,
            daily_gain=-days_learning,
            forgetting=1 - (1 - daily_loss) ** (days_ago - days_learning),
            lesson_gain=int(has_gone_wrong),
            large_share_bonus=relative_share,
        )
        days.append(_DayOnAPoint(days_ago, scores, weights))
        has_gone_wrong = has_gone_wrong or min(scores) < 1
    return days
