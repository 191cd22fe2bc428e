"""A subject's benchmarks: the scorecards that a client logs, and the checks that have a title."""

import re
from collections.abc import Iterable
from datetime import date
from typing import Any

from deeptutor_mcp.errors import invalid
from deeptutor_mcp.study.context import StudyContext
from deeptutor_mcp.study.days import WEEKDAYS, is_same_day
from deeptutor_mcp.study.ledger.records import data_of, save_record, scores_of
from deeptutor_mcp.study.records import Benchmark, Record, RecordData, Results, Score
from deeptutor_mcp.study.views import unless_empty
from deeptutor_mcp.text.likeness import close_names, distinct, normal

# More benchmarks than anyone logs in a day.
_LOOKED_BACK = 50
# A unit that is a total, such as "of 20" or "/20".
_OUT_OF = re.compile(
    r"(?:[^\d]*?(?:\b(?:of|out of|de|von|sur)|/|满分|共)) ?([0-9]{1,9}(?:\.[0-9]+)?)[^\d]*", re.IGNORECASE
)


def is_benchmark_day(context: StudyContext) -> bool:
    """Whether a benchmark is planned for today and not yet logged."""
    is_the_day = context.goal.benchmark_weekday == WEEKDAYS[context.today.weekday()]
    return is_the_day and all(each.day != context.today for each in _latest_benchmarks(context))


def save_benchmark(context: StudyContext, measures: list[Score], note: str | None) -> str:
    """Save a scorecard, unless it repeats today's. Return "saved" or "already_saved"."""
    if len({normal(each.name) for each in measures}) < len(measures):
        raise invalid("measures", "Two measures have the same name. Give each its own, such as 'speed (wpm)'.")
    todays = [each for each in _latest_benchmarks(context) if is_same_day((each.day, each.at), context.moment)]
    latest = {normal(measure.name): measure for each in todays for measure in each.measures}
    # With the scores 5, 7 and 5 in one day, the second 5 is news and no repeat.
    are_latest_values = all(latest.get(normal(each.name)) == each for each in measures)
    if are_latest_values and any((each.measures, each.note) == (measures, note) for each in todays):
        return "already_saved"
    record = Record(
        Benchmark(**context.stamp, session=context.session, measures=measures, note=note),
        title=f"{context.subject.name} benchmark, {context.today}",
        summary=note or f"Measures in this scorecard: {len(measures)}.",
        text="\n".join([*map(_line_for, measures), "", f"As {context.client} reported it."]),
    )
    save_record(context.ledger, record)
    return "saved"


def similar_measures(context: StudyContext, measures: list[Score]) -> dict[str, list[str]]:
    """For each name that has not been used yet, the earlier names that are like it."""
    known = [measure.name for each in _latest_benchmarks(context) for measure in each.measures]
    similar = {}
    for measure in measures:
        if normal(measure.name) not in map(normal, known):
            sharing = [name for name in known if _words_in(name) & _words_in(measure.name)]
            similar[measure.name] = list(distinct([*close_names(measure.name, known), *sharing]))[:3]
    return {name: others for name, others in similar.items() if others}


def benchmarks_over_time(context: StudyContext, latest: int = -1) -> list[dict[str, Any]]:
    """The measures by day, oldest first. A different score for a measure on the same day starts another row.

    A measure that a row lacks is None there. `latest` limits how many records are read, and -1 reads all.
    """
    # Each measure's name as it was first spelt.
    columns: dict[str, str] = {}
    rows: list[tuple[date, dict[str, Score]]] = []
    for record in scores_of(context.ledger, context.subject.id, latest):
        named = {columns.setdefault(normal(each.name), each.name): each for each in _measures_of(record.data)}
        measured = {name: each for name, each in named.items() if each.value is not None}
        day, row = rows[-1] if rows else (None, {})
        agrees = all(_is_same_score(row[name], each) for name, each in measured.items() if name in row)
        if day == record.data.day and agrees:
            row |= measured
        elif named:
            rows.append((record.data.day, measured))
    return [{"date": str(day)} | _row_view(row, columns.values()) for day, row in rows]


def _is_same_score(one: Score, other: Score) -> bool:
    """Whether two scores say the same. 8 of 20 is not 8 of 10, but a score with no unit may be either."""
    has_other_unit = one.unit and other.unit and normal(one.unit) != normal(other.unit)
    return one.value == other.value and not has_other_unit


def _row_view(row: dict[str, Score], names: Iterable[str]) -> dict[str, Any]:
    view = {
        "measures": {name: row[name].value if name in row else None for name in names},
        "units": {name: score.unit for name, score in row.items() if score.unit},
    }
    # 3 of 4 is better than 4 of 10, so scores out of a total are compared as shares.
    shares = {}
    for name, score in row.items():
        total = total_in(score.unit or "")
        if total:
            shares[name] = round((score.value or 0) / total, 3)
    return view | unless_empty(shares=shares)


def total_in(unit: str) -> float | None:
    """The total that a unit such as "of 20" or "/20" names, or None for any other unit."""
    match = _OUT_OF.fullmatch(unit)
    return float(match[1]) if match else None


def _line_for(score: Score) -> str:
    if score.value is None:
        return f"- {score.name}: not measured"
    return f"- {score.name}: {score.value:.10g} {score.unit or ''}".strip()


def _words_in(name: str) -> set[str]:
    return set(re.findall(r"\w{3,}", normal(name)))


def _latest_benchmarks(context: StudyContext) -> list[Benchmark]:
    return data_of(context.ledger, context.subject.id, Benchmark, _LOOKED_BACK)


def _measures_of(record: RecordData) -> list[Score]:
    """A record's measures. For a finished check with a title, the one measure is how many answers needed no help."""
    # `questions` is the number of the check's questions, and each observation is an answer.
    if isinstance(record, Results) and record.title and len(record.observations) == record.questions:
        judged = [each.result for each in record.observations if each.result != "unjudged"]
        return [Score(name=record.title, value=judged.count("free"), unit=f"of {len(judged)}")] if judged else []
    return record.measures if isinstance(record, Benchmark) else []
