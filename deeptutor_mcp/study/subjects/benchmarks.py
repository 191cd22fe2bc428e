"""Scorecards: those that a client logs, and checks that have a title."""

import re
from datetime import date
from typing import Any

from deeptutor_mcp.errors import invalid
from deeptutor_mcp.study.context import StudyContext
from deeptutor_mcp.study.days import WEEKDAYS, is_same_day
from deeptutor_mcp.study.ledger.records import RECORDS, data_of, save_record
from deeptutor_mcp.study.records import Benchmark, Record, RecordData, Results, Score
from deeptutor_mcp.text.likeness import close_names, distinct, normal

# More than anyone logs in a day.
_LOOKED_BACK = 50
_OUT_OF = re.compile(
    r"(?:[^\d]*?(?:\b(?:of|out of|de|von|sur)|/|满分|共)) ?([0-9]{1,9}(?:\.[0-9]+)?)[^\d]*", re.IGNORECASE
)


def is_benchmark_day(context: StudyContext) -> bool:
    """Whether a benchmark is planned for today and not yet logged."""
    is_the_day = context.goal.benchmark_weekday == WEEKDAYS[context.today.weekday()]
    return is_the_day and all(each.day != context.today for each in _latest(context))


def save_benchmark(context: StudyContext, measures: list[Score], note: str | None) -> str:
    """Returns "saved" or "already_saved"."""
    if len({normal(each.name) for each in measures}) < len(measures):
        raise invalid("measures", "Two measures have the same name. Give each its own, such as 'speed (wpm)'.")
    todays = [each for each in _latest(context) if is_same_day((each.day, each.at), context.moment)]
    latest = {normal(measure.name): measure for each in todays for measure in each.measures}
    still_holds = all(latest.get(normal(each.name)) == each for each in measures)
    if still_holds and any((each.measures, each.note) == (measures, note) for each in todays):
        return "already_saved"
    lines = [
        f"- {each.name}: {'not measured' if each.value is None else f'{each.value:.10g} {each.unit or str()}'.strip()}"
        for each in measures
    ]
    record = Record(
        Benchmark(**context.stamp, session=context.session, measures=measures, note=note),
        title=f"{context.subject.name} benchmark, {context.today}",
        summary=note or f"A scorecard of {len(measures)} measure(s).",
        text="\n".join([*lines, "", f"As {context.client} reported it."]),
    )
    save_record(context.ledger, record)
    return "saved"


def similar_measures(context: StudyContext, measures: list[Score]) -> dict[str, list[str]]:
    """For each name that has not been used yet, the earlier names that are like it."""
    known = [measure.name for each in _latest(context) for measure in each.measures]
    known_names = set(map(normal, known))
    new = {
        each.name: set(re.findall(r"\w{3,}", normal(each.name)))
        for each in measures
        if normal(each.name) not in known_names
    }
    similar = {
        name: list(
            distinct(
                [*close_names(name, known), *(each for each in known if words & set(re.findall(r"\w+", normal(each))))]
            )
        )[:3]
        for name, words in new.items()
    }
    return {name: others for name, others in similar.items() if others}


def benchmarks_over_time(context: StudyContext, latest: int = -1) -> list[dict[str, Any]]:
    """A row for each day, and another for each second score. All measures are in each, as None if not measured.

    `latest` limits how many records are looked at.
    """
    condition = "subject_id = :subject AND kind IN ('benchmark', 'results')"
    order = "ORDER BY +position DESC LIMIT :latest"
    records = RECORDS.where(context.ledger, condition, order, subject=context.subject.id, latest=latest)
    columns: dict[str, str] = {}
    rows: list[tuple[date, dict[str, Score]]] = []
    for benchmark in (record.data for record in reversed(records)):
        if not (measures := _measures_of(benchmark)):
            continue
        named = {columns.setdefault(normal(each.name), each.name): each for each in measures}
        measured = {name: each for name, each in named.items() if each.value is not None}
        day, row = rows[-1] if rows else (None, {})
        agrees = all(row[name].value == each.value for name, each in measured.items() if name in row)
        if day == benchmark.day and agrees:
            row |= measured
        else:
            rows.append((benchmark.day, measured))
    return [
        {
            "date": str(day),
            "measures": {name: row[name].value if name in row else None for name in columns.values()},
            "units": {name: measure.unit for name, measure in row.items() if measure.unit},
        }
        | ({"shares": shares} if (shares := _shares_in(row)) else {})
        for day, row in rows
    ]


def _shares_in(row: dict[str, Score]) -> dict[str, float]:
    """3 of 4 is better than 4 of 10, so scores out of a total are compared as shares."""
    totals = {name: float(match[1]) for name, score in row.items() if (match := _OUT_OF.fullmatch(score.unit or ""))}
    return {name: round((row[name].value or 0) / total, 3) for name, total in totals.items() if total}


def _latest(context: StudyContext) -> list[Benchmark]:
    return data_of(context.ledger, context.subject.id, Benchmark, _LOOKED_BACK)


def _measures_of(record: RecordData) -> list[Score]:
    """A check with a title is a benchmark once all of it is answered. Its score is of the answers that are judged."""
    if isinstance(record, Results) and record.title and len(record.observations) == record.questions:
        judged = [each.result for each in record.observations if each.result != "unjudged"]
        return [Score(name=record.title, value=judged.count("free"), unit=f"of {len(judged)}")] if judged else []
    return record.measures if isinstance(record, Benchmark) else []
