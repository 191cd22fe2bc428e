"""What the learner would score today, from their unaided first answers. docs/reference/checks.md has the method."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from deeptutor_mcp.courses.model import Attempt
from deeptutor_mcp.study.days import DAY_SECONDS

HALF_LIFE_DAYS = 5
# Old answers say less about today, so they also widen the range, more slowly.
TRUST_HALF_LIFE_DAYS = 21
FEWEST_ANSWERS = 5
# Of a normal distribution, for a range that holds the true score eight times in ten.
Z = 1.2816


@dataclass(frozen=True)
class Tested:
    """One point's share of the marks, and the answers on it."""

    share: float
    attempts: Sequence[Attempt]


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


def outlook_of(points: Sequence[Tested], now: float) -> Outlook | None:
    """None with too little evidence."""
    scored = [(point.share, [each for each in point.attempts if each.score is not None]) for point in points]
    tested = [(share, attempts) for share, attempts in scored if attempts]
    tested_share, answers = sum(share for share, _ in tested), sum(len(attempts) for _, attempts in tested)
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
    # So many equal, fresh answers would say as much.
    worth = trust / spread
    middle, margin = _wilson(score, max(worth, 1e-6))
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
