"""When two things happened together."""

from datetime import date

# Midnight, or a second client in another time zone, does not make a new day within this.
OCCASION_SECONDS = 6 * 3600
OVERNIGHT_SECONDS = 18 * 3600

# A learner's day, and a time on it.
Moment = tuple[date, float]


def is_near(one: float, other: float) -> bool:
    """Whether two times are close, in either order: a clock can step back."""
    return abs(one - other) < OCCASION_SECONDS


def is_same_occasion(one: Moment, other: Moment) -> bool:
    return one[0] == other[0] or is_near(one[1], other[1])
