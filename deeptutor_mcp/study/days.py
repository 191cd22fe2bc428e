"""The learner's days, which begin at an hour of their choosing in their time zone."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from functools import lru_cache
from typing import Self
from zoneinfo import ZoneInfo

DAY_SECONDS = 86400
# Moments that are less than this apart are one day's, even across the start of a day or across time zones.
SAME_DAY_SECONDS = 6 * 3600
# Times are capped at the year 3000, since a damaged record may hold a number that `datetime` refuses.
LATEST_TIME = 32_503_680_000

WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")

# A study day, and a time on it.
Moment = tuple[date, float]


@dataclass(frozen=True)
class Calendar:
    zone: str = "UTC"
    # As HH:MM.
    day_starts: str = "04:00"

    def __str__(self) -> str:
        return f"{self.zone} {self.day_starts}"

    @classmethod
    def parse(cls, text: str) -> Self:
        return cls(*text.split())

    @property
    def starting_hour(self) -> int:
        return time.fromisoformat(self.day_starts).hour

    def local_time(self, at: float) -> datetime:
        return datetime.fromtimestamp(max(0, min(at, LATEST_TIME)), ZoneInfo(self.zone))

    def day_of(self, at: float) -> date:
        return _day_of(self.zone, self.day_starts, at)

    def start_of(self, day: date) -> float:
        return _start_of(self.zone, self.day_starts, day)

    def start_after(self, at: float, days: int) -> float:
        """The start of the study day that comes `days` days after the day of `at`."""
        return self.start_of(self.day_of(at) + timedelta(days=days))

    def carried_over(self, due_at: float | None, before: "Calendar") -> float | None:
        """A due time that was the start of a day in `before`, as the start of that date here. Any other is kept."""
        if due_at is None:
            return None
        day = before.day_of(due_at)
        return self.start_of(day) if due_at == before.start_of(day) else due_at


# One call asks about the same few moments many times, and thousands of cards fall due at the start of one day.
@lru_cache(maxsize=1024)
def _day_of(zone: str, day_starts: str, at: float) -> date:
    local = Calendar(zone).local_time(at)
    is_before_the_start = local.time() < time.fromisoformat(day_starts)
    return local.date() - timedelta(days=1 if is_before_the_start else 0)


@lru_cache(maxsize=1024)
def _start_of(zone: str, day_starts: str, day: date) -> float:
    return datetime.combine(day, time.fromisoformat(day_starts), ZoneInfo(zone)).timestamp()


def is_same_day(one: Moment, other: Moment) -> bool:
    """Whether two moments count as one day of study. They may come in either order, since a clock can step back."""
    return one[0] == other[0] or abs(one[1] - other[1]) < SAME_DAY_SECONDS


def streak_of(days: Collection[date], today: date, is_day_off: Callable[[date], bool]) -> int:
    """Count the days studied in a row, back from today. Days off, and today, are skipped if they have no study."""
    first = min(days, default=today)
    day = today
    length = 0
    while day >= first and (day in days or day == today or is_day_off(day)):
        length += day in days
        day -= timedelta(days=1)
    return length
