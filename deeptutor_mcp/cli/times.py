"""Durations and moments, as an owner types and reads them."""

import re
from datetime import UTC, date, datetime, time, timedelta
from zoneinfo import ZoneInfo

from deeptutor_mcp.errors import SetupError, shown

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
_DURATION = re.compile(r"([0-9]{1,5}) ?([smhdw])")


def parse_duration(text: str, option: str) -> timedelta:
    match = _DURATION.fullmatch(text.strip())
    if match:
        return timedelta(**{_UNITS[match[2]]: int(match[1])})
    raise SetupError(f"{option} must be a length of time such as 30s, 15m (minutes), 1h, 7d or 2w, not {shown(text)}.")


def parse_expiry(text: str, timezone: str) -> datetime | None:
    """Parse a duration, a date, a moment or `never`. A date lasts to its end in the client's time zone."""
    text = text.strip()
    if text == "never":
        return None
    if _DURATION.fullmatch(text):
        return datetime.now(UTC) + parse_duration(text, "--expires")
    try:
        if re.fullmatch(r"\d{4}-\d\d-\d\d", text):
            moment = datetime.combine(date.fromisoformat(text), time(23, 59, 59))
        else:
            moment = datetime.fromisoformat(text)
        if not 2000 <= moment.year < 9000:
            raise ValueError
        return moment.replace(tzinfo=moment.tzinfo or ZoneInfo(timezone)).astimezone(UTC)
    except (ValueError, OverflowError):
        raise SetupError(
            f"--expires must be like 90d, 2030-06-30, 2030-06-30T18:00 or never, not {shown(text)}."
        ) from None


def local_time(moment: datetime, timezone: str) -> str:
    return f"{moment.astimezone(ZoneInfo(timezone)):%Y-%m-%d %H:%M}"
