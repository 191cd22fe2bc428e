"""What the rules need to know of a card's reviews, as a marker. DeepTutor itself shows only the last review."""

import re
from dataclasses import dataclass
from datetime import date
from typing import NamedTuple, Self

MAX_USES = 20
# A format 1 review did not say which session it was in.
UNKNOWN_SESSION = "?"

_LETTERS = {"free": "f", "with_help": "h", "missed": "m"}
_RESULTS = {letter: result for result, letter in _LETTERS.items()}
_MARKER = re.compile(
    r"\[study-2 reviews=(\d{1,9}) free_days=(\d{1,5}) counted=(?:(\d{4}-\d\d-\d\d)@(\d{1,11}))? uses=(\S*)"
    r"(?: before=(\d{1,9}),(\d{1,5}),(?:(\d{4}-\d\d-\d\d)@(\d{1,11}))?)?\]$"
)
_USE = re.compile(r"([fhm])(\d{1,11}\.\d\d)([a-z?]{0,6})")


class Use(NamedTuple):
    result: str
    at: float
    # A short tag of the session. Empty with no session id.
    session: str


@dataclass(frozen=True)
class ReviewLog:
    # DeepTutor's number of reviews when this was written. If it has more now, they were made elsewhere.
    reviews: int = 0
    # Different days with free use since it last needed help. 0 if the last use needed help.
    free_days: int = 0
    # The day and time of the last free use that counted as a day. For one in DeepTutor's app, the day is `date.min`.
    counted: tuple[date, float] | None = None
    # The latest uses, oldest first.
    uses: tuple[Use, ...] = ()
    # The first three fields as they were before the last use, so that a slip can be corrected.
    before: "ReviewLog | None" = None

    def __str__(self) -> str:
        uses = ",".join(f"{_LETTERS[each.result]}{each.at:.2f}{each.session}" for each in self.uses[-MAX_USES:])
        earlier = self.before
        before = f" before={earlier.reviews},{earlier.free_days},{_written(earlier.counted)}" if earlier else ""
        return (
            f"[study-2 reviews={self.reviews} free_days={self.free_days} counted={_written(self.counted)} "
            f"uses={uses}{before}]"
        )

    @classmethod
    def parse(cls, text: str) -> Self | None:
        if (match := _MARKER.search(text[-1000:])) is None:
            return None
        found = (_USE.fullmatch(each) for each in match[5].split(","))
        uses = tuple(Use(_RESULTS[each[1]], float(each[2]), each[3]) for each in found if each)
        try:
            before = cls(int(match[6]), int(match[7]), _moment(match[8], match[9])) if match[6] else None
            return cls(int(match[1]), int(match[2]), _moment(match[3], match[4]), uses, before)
        except ValueError:
            return None

    @classmethod
    def split(cls, judgment: str) -> tuple[str, Self | None]:
        """An entry's judgment without our last line, and the log in that line."""
        above, _, last = judgment.rpartition("\n")
        return (above, log) if (log := cls.parse(last)) else (judgment, None)


def _written(counted: tuple[date, float] | None) -> str:
    return f"{counted[0]}@{counted[1]:.0f}" if counted else ""


def _moment(day: str | None, at: str) -> tuple[date, float] | None:
    return (date.fromisoformat(day), int(at)) if day else None


def with_log_of(stored: str, judgment: str) -> str:
    """A new judgment for an entry, ending in the stored one's line of ours, if that has one."""
    if ReviewLog.split(stored)[1] is None:
        return judgment
    return "\n".join(filter(None, (ReviewLog.split(judgment)[0], stored.rpartition("\n")[2])))
