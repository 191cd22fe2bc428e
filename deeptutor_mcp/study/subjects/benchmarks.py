"""Scorecards: those that a client logs, and checks that have a title."""

import re
from collections.abc import Iterable
from datetime import date
from typing import Any

from deeptutor_mcp.errors import invalid
from deeptutor_mcp.study.context import StudyContext
from deeptutor_mcp.study.days import WEEKDAYS, is_same_day
from deeptutor_mcp.study.ledger.records import data_of, save_record, scores_of
from deeptutor_mcp.study.records import Benchmark, Record, RecordData, Results, Score
from deeptutor_mcp.text.likeness import close_names, distinct, normal

# More than anyone logs in a day.
_LOOKED_BACK = 50
# A unit that is a total, such as "of 20" or "/20".
_OUT_OF = re.compile(
    r"(?:[^\d]*?(?:\b(?:of|out of|de|von|sur)|/|满分|共)) ?([0-9]{1,9}(?:\.[0-9]+)?)[^\d]*", re.IGNORECASE
)


def is_benchmark_day(context: StudyContext) -> bool:
    """Whether a benchmark is planned for today and not yet logged."""
    is_the_day = context.goal.benchmark_weekday == WEEKDAYS[context.today.weekday()]
    return is_the_day and all(each.day != context.today for each in _latest(context))


def save_benchmark(context: StudyContext, measures: list[Score], note: str | None) -> str:
    """Save a scorecard, unless it repeats today's. Return "saved" or "already_saved"."""
    if len({normal(each.name) for each in measures}) < len(measures):
        raise invalid("measures", "Two measures have the same name. Give each its own, such as 'speed (wpm)'.")
    todays = [each for each in _latest(context) if is_same_day((each.day, each.at), context.moment)]
    latest = {normal(measure.name): measure for each in todays for measure in each.measures}
    still_holds = all(latest.get(normal(each.name)) == each for each in measures)
    if still_holds and any((each.measures, each.note) == (measures, note) for each in todays):
        return "already_saved"
    record = Record(
        Benchmark(**context.stamp, session=context.session, measures=measures, note=note),
        title=f"{context.subject.name} benchmark, {context.today}",
        summary=note or f"A scorecard of {len(measures)} measure(s).",
        text="\n".join([*map(_line_for, measures), "", f"As {context.client} reported it."]),
    )
    save_record(context.ledger, record)
    return "saved"


def similar_measures(context: StudyContext, measures: list[Score]) -> dict[str, list[str]]:
    """For each name that has not been used yet, the earlier names that are like it."""
    known = [measure.name for each in _latest(context) for measure in each.measures]
    similar = {}
    for measure in measures:
        if normal(measure.name) not in map(normal, known):
            sharing = [name for name in known if _words_in(name) & _words_in(measure.name)]
            similar[measure.name] = list(distinct([*close_names(measure.name, known), *sharing]))[:3]
    return {name: others for name, others in similar.items() if others}


def benchmarks_over_time(context: StudyContext, latest: int = -1) -> list[dict[str, Any]]:
    """A row for each day, and another for each second score. A measure that a row lacks is None there.

    `latest` limits how many records are looked at.
    """
    # Each measure's name as it was first spelt.
    columns: dict[str, str] = {}
    rows: list[tuple[date, dict[str, Score]]] = []
    for record in scores_of(context.ledger, context.subject.id, latest):
        named = {columns.setdefault(normal(each.name), each.name): each for each in _measures_of(record.data)}
        measured = {name: each for name, each in named.items() if each.value is not None}
        day, row = rows[-1] if rows else (None, {})
        agrees = all(row[name].value == each.value for name, each in measured.items() if name in row)
        if day == record.data.day and agrees:
            row |= measured
        elif named:
            rows.append((record.data.day, measured))
    return [{"date": str(day)} | _row_view(row, columns.values()) for day, row in rows]


def _row_view(row: dict[str, Score], names: Iterable[str]) -> dict[str, Any]:
    view = {
        "measures": {name: row[name].value if name in row else None for name in names},
        "units": {name: score.unit for name, score in row.items() if score.unit},
    }
    # 3 of 4 is better than 4 of 10, so scores out of a total are compared as shares.
    shares = {}
    for name, score in row.items():
        total = _OUT_OF.fullmatch(score.unit or "")
        if total and float(total[1]):
            shares[name] = round((score.value or 0) / float(total[1]), 3)
    return view | ({"shares": shares} if shares else {})


def _line_for(score: Score) -> str:
    value = "not measured" if score.value is None else f"{score.value:.10g} {score.unit or ''}"
    return f"- {score.name}: {value.strip()}"


def _words_in(name: str) -> set[str]:
    return set(re.findall(r"\w{3,}", normal(name)))


def _latest(context: StudyContext) -> list[Benchmark]:
    return data_of(context.ledger, context.subject.id, Benchmark, _LOOKED_BACK)


def _measures_of(record: RecordData) -> list[Score]:
    """A check with a title is a benchmark once all of it is answered. Its score is of the answers that are judged."""
    if isinstance(record, Results) and record.title and len(record.observations) == record.questions:
        judged = [each.result for each in record.observations if each.result != "unjudged"]
        return [Score(name=record.title, value=judged.count("free"), unit=f"of {len(judged)}")] if judged else []
    return record.measures if isinstance(record, Benchmark) else []
