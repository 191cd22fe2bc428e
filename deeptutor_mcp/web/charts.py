"""The geometry of the progress page's charts. The template draws it."""

import math
from datetime import date, timedelta
from typing import Any

from deeptutor_mcp.study.subjects.benchmarks import total_in

CALENDAR_WEEKS = 12
BAR_WEEKS = 8
POINTS_PER_LINE = 12
# The share of a chart's width that one character of a value takes, with its space.
CHARACTER_WIDTH = 0.025

Row = dict[str, Any]


def calendar_of(today: date, reviews: dict[str, int], sessions: dict[str, int]) -> list[list[Row]]:
    """Each day's sessions and reviews up to today, in weeks from Monday. Both arguments are counts by date."""
    # A session in a time zone further east may be dated tomorrow. The calendar then runs to that day.
    last = max([today, *map(date.fromisoformat, sessions)])
    first = last - timedelta(days=last.weekday(), weeks=CALENDAR_WEEKS - 1)
    days = [first + timedelta(days=number) for number in range((last - first).days + 1)]
    cells = [{"date": day, "sessions": sessions.get(str(day), 0), "reviews": reviews.get(str(day), 0)} for day in days]
    return [cells[start : start + 7] for start in range(0, len(cells), 7)]


def weekly_totals(today: date, reviews: dict[str, int], mistakes: dict[str, int]) -> list[Row]:
    """The reviews and mistakes in spans of seven days, the last of which ends today. Both dicts count by date."""
    weeks: list[Row] = [{"ends": today - timedelta(weeks=ago), "reviews": 0, "mistakes": 0} for ago in range(BAR_WEEKS)]
    for name, counts in (("reviews", reviews), ("mistakes", mistakes)):
        for day, count in counts.items():
            # A mistake made in a time zone further east may be dated tomorrow. It counts for today.
            weeks_ago = max(0, (today - date.fromisoformat(day)).days) // 7
            if weeks_ago < BAR_WEEKS:
                weeks[weeks_ago][name] += count
    highest = max(1, *(max(week["reviews"], week["mistakes"]) for week in weeks))
    for week in weeks:
        week["share"] = {name: week[name] / highest for name in ("reviews", "mistakes")}
    return weeks[::-1]


def benchmark_lines(benchmarks: list[Row]) -> list[Row]:
    """A chart line for each measure: all of its `values`, and the most recent ones as `points` to draw."""
    if not benchmarks:
        return []
    lines = []
    for name in benchmarks[-1]["measures"]:
        values = [
            {
                "value": row["measures"][name],
                "date": date.fromisoformat(row["date"]),
                "unit": row["units"].get(name, ""),
                "total": total_in(row["units"].get(name, "")),
                "share": row.get("shares", {}).get(name),
            }
            for row in benchmarks
            if row["measures"][name] is not None
        ]
        if values:
            drawn = _comparable(values)[-POINTS_PER_LINE:]
            lines.append({"name": name, "unit": drawn[-1]["unit"], "values": values, "points": _points(drawn)})
    return lines


def _comparable(values: list[Row]) -> list[Row]:
    """The values that can be drawn on one line with the latest value: those with its unit, or with no unit.

    A score such as 7/10 has a `share`, 0.7. Scores out of different totals become percentages.
    """
    last = values[-1]
    scores = [each for each in values if each["share"] is not None]
    if last["share"] is not None and len({each["unit"] for each in scores}) > 1:
        return [each | {"value": round(100 * each["share"]), "unit": "%", "total": None} for each in scores]
    return [each for each in values if not (each["unit"] and last["unit"]) or each["unit"] == last["unit"]]


def _points(values: list[Row]) -> list[Row]:
    """Give each value an x and y from 0 to 1. Labels are placed from the right, and left out where they overlap."""
    low = min(each["value"] for each in values)
    high = max(each["value"] for each in values)
    points: list[Row] = []
    next_label_starts = math.inf
    for place, each in reversed(list(enumerate(values))):
        x = place / (len(values) - 1) if len(values) > 1 else 0.5
        y = (each["value"] - low) / (high - low) if high > low else 0.5
        half_label = (len(f"{each['value']:.6g}") + 1) * CHARACTER_WIDTH / 2
        is_labelled = x + half_label <= next_label_starts
        if is_labelled:
            next_label_starts = x - half_label
        points.insert(0, each | {"x": x, "y": y, "is_labelled": is_labelled})
    return points
