"""The geometry of the progress page's charts. The template draws it."""

from datetime import date, timedelta
from typing import Any

WEEKS = 12


def calendar_of(today: date, daily: list[dict[str, Any]], sessions: dict[str, int]) -> list[list[dict[str, Any]]]:
    """Weeks from Monday, up to today."""
    reviews = {day["date"]: day["reviews"] for day in daily}
    first = today - timedelta(days=today.weekday(), weeks=WEEKS - 1)
    days = [first + timedelta(days=number) for number in range((today - first).days + 1)]
    cells = [{"date": day, "sessions": sessions.get(str(day), 0), "reviews": reviews.get(str(day), 0)} for day in days]
    return [cells[start : start + 7] for start in range(0, len(cells), 7)]


def weekly_totals(daily: list[dict[str, Any]], weeks: int = 8) -> list[dict[str, Any]]:
    """Seven days each, the last ending today, so that every bar covers the same span."""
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
    """For each measure, its values with x and y from 0 to 1. A day on which it was not measured has no point."""
    recent = benchmarks[-latest:]
    lines = []
    for name in recent[-1]["measures"] if recent else ():
        measured = [(place, row) for place, row in enumerate(recent) if row["measures"][name] is not None]
        if not measured:
            continue
        values = [row["measures"][name] for _, row in measured]
        low, high = min(values), max(values)
        points = [
            {
                "x": place / (len(recent) - 1) if len(recent) > 1 else 0.5,
                "y": (value - low) / (high - low) if high > low else 0.5,
                "value": value,
                "date": date.fromisoformat(row["date"]),
            }
            for (place, row), value in zip(measured, values, strict=True)
        ]
        lines.append({"name": name, "unit": measured[-1][1]["units"].get(name, ""), "points": points})
    return lines
