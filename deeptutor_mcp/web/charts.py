"""The geometry of the progress page's charts. The template draws it."""

from datetime import date, timedelta
from typing import Any

WEEKS = 12
# The share of a chart's width that one character of a value takes, with its space.
CHARACTER = 0.025


def calendar_of(today: date, daily: list[dict[str, Any]], sessions: dict[str, int]) -> list[list[dict[str, Any]]]:
    """Weeks from Monday, up to today."""
    reviews = {day["date"]: day["reviews"] for day in daily}
    first = today - timedelta(days=today.weekday(), weeks=WEEKS - 1)
    days = [first + timedelta(days=number) for number in range((today - first).days + 1)]
    cells = [{"date": day, "sessions": sessions.get(str(day), 0), "reviews": reviews.get(str(day), 0)} for day in days]
    return [cells[start : start + 7] for start in range(0, len(cells), 7)]


def weekly_totals(
    daily: list[dict[str, Any]], weeks: int = 8, mistakes: dict[str, int] | None = None
) -> list[dict[str, Any]]:
    """Seven days each, the last ending today. `mistakes`, by day, replaces DeepTutor's count of them."""
    if mistakes is not None:
        # One from a client further east may be dated tomorrow.
        ahead = sum(count for day, count in mistakes.items() if day > daily[-1]["date"])
        daily = [day | {"mistakes": mistakes.get(day["date"], 0) + (ahead if day is daily[-1] else 0)} for day in daily]
    spans = [daily[len(daily) - 7 * (back + 1) : len(daily) - 7 * back] for back in reversed(range(weeks))]
    totals = [{name: sum(day[name] for day in span) for name in ("reviews", "mistakes")} for span in spans]
    highest = max(1, *(count for week in totals for count in week.values()))
    return [
        week
        | {
            "ends": date.fromisoformat(span[-1]["date"]),
            "share": {name: count / highest for name, count in week.items()},
        }
        for span, week in zip(spans, totals, strict=True)
    ]


def benchmark_lines(benchmarks: list[dict[str, Any]], latest: int = 12) -> list[dict[str, Any]]:
    """For each measure, all of its `values`, and the latest as `points` with x and y from 0 to 1."""
    lines = []
    for name in benchmarks[-1]["measures"] if benchmarks else ():
        values = [
            {"value": value, "date": date.fromisoformat(row["date"]), "unit": row["units"].get(name, "")}
            | {"share": row.get("shares", {}).get(name)}
            for row in benchmarks
            if (value := row["measures"][name]) is not None
        ]
        if values:
            drawn = _comparable(values)[-latest:]
            lines.append({"name": name, "unit": drawn[-1]["unit"], "values": values, "points": _points(drawn)})
    return lines


def _comparable(values: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Scores out of different totals, as percentages. Values in another unit than the latest are left out."""
    last = values[-1]
    scores = [each for each in values if each["share"] is not None]
    if last["share"] is not None and len({each["unit"] for each in scores}) > 1:
        return [each | {"value": round(100 * each["share"]), "unit": "%"} for each in scores]
    return [each for each in values if not (each["unit"] and last["unit"]) or each["unit"] == last["unit"]]


def _points(values: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """From the last back, each is labelled if its label has room."""
    low, high = min(each["value"] for each in values), max(each["value"] for each in values)
    points: list[dict[str, Any]] = []
    free_up_to = 2.0
    for place, each in reversed(list(enumerate(values))):
        x, half = (
            place / (len(values) - 1) if len(values) > 1 else 0.5,
            (len(f"{each['value']:.6g}") + 1) * CHARACTER / 2,
        )
        if is_labelled := x + half <= free_up_to:
            free_up_to = x - half
        y = (each["value"] - low) / (high - low) if high > low else 0.5
        points.insert(0, each | {"x": x, "y": y, "is_labelled": is_labelled})
    return points
