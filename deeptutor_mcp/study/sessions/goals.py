"""Goals and benchmarks: finished records whose text says everything."""

from datetime import date
from typing import Any, get_args

from deeptutor_mcp.errors import invalid
from deeptutor_mcp.study.inputs import Weekday
from deeptutor_mcp.study.store.formats import Benchmark, Goal, GoalTerms, Results, StoredMeasure, StudyRecord
from deeptutor_mcp.study.store.subject import Study
from deeptutor_mcp.study.store.times import is_same_occasion
from deeptutor_mcp.text.likeness import normal


async def save_goal(study: Study, terms: GoalTerms, *, even_if_unchanged: bool = False) -> str:
    if study.has_stored(Goal):
        return "saved"
    if terms == study.goal and study.records(Goal) and not even_if_unchanged:
        await study.ensure_notebook()
        return "unchanged"
    paragraphs = [
        terms.deadline and f"Deadline: {terms.deadline}",
        terms.mission,
        *(f"Phase until {each.until}: {each.name}. {each.focus or ''}".strip() for each in terms.phases or ()),
        *(f"Milestone on {each.date}: {each.name}" for each in terms.milestones or ()),
        terms.benchmark_weekday and f"Benchmark day: {terms.benchmark_weekday.capitalize()}",
        terms.new_cards_per_day is not None and f"New cards a day: {terms.new_cards_per_day}",
        *(f"The learner's rule for tutors: {rule}" for rule in terms.rules or ()),
        terms.end_words and f"Words that end a session: {', '.join(terms.end_words)}",
        f"Set through {study.client} on {study.today}. It replaces any earlier goal for {study.subject.name}.",
    ]
    await study.add(
        Goal(**study.stamp, terms=terms),
        title=f"{study.subject.name} goal, {study.today}",
        summary=terms.goal or "Study settings, with no goal stated.",
        text="\n\n".join(str(each) for each in paragraphs if each),
    )
    return "saved"


def goal_view(terms: GoalTerms, today: date) -> dict[str, Any]:
    phases = sorted((each for each in terms.phases or () if each.until >= today), key=lambda each: each.until)
    milestones = sorted((each for each in terms.milestones or () if each.date >= today), key=lambda each: each.date)
    return {
        "goal": terms.goal,
        "deadline": terms.deadline and str(terms.deadline),
        "days_left": terms.deadline and (terms.deadline - today).days,
        "phase": phases[0].model_dump(mode="json", exclude_none=True) if phases else None,
        "next_milestone": milestones[0].model_dump(mode="json") if milestones else None,
    }


def is_benchmark_day(study: Study) -> bool:
    """Whether a benchmark is planned for today and not yet logged."""
    is_the_day = study.goal.benchmark_weekday == get_args(Weekday)[study.today.weekday()]
    return is_the_day and all(each.day != study.today for each in study.records(Benchmark))


async def save_benchmark(study: Study, measures: list[StoredMeasure], note: str | None, session: str | None) -> str:
    if len({normal(each.name) for each in measures}) < len(measures):
        raise invalid("measures", "Two measures have the same name. Give each its own, such as 'speed (wpm)'.")
    if study.has_stored(Benchmark):
        return "saved"
    now = (study.today, study.now.timestamp())
    earlier = [each for each in study.records(Benchmark) if is_same_occasion((each.day, each.at), now)]
    latest = {normal(measure.name): measure for each in earlier for measure in each.measures}
    still_holds = all(latest.get(normal(each.name)) == each for each in measures)
    if still_holds and any((each.measures, each.note) == (measures, note) for each in earlier):
        return "already_saved"
    lines = [
        f"- {each.name}: {'not measured' if each.value is None else f'{each.value:.10g} {each.unit or str()}'.strip()}"
        for each in measures
    ]
    await study.add(
        Benchmark(**study.stamp, session=session, measures=measures, note=note),
        title=f"{study.subject.name} benchmark, {study.today}",
        summary=note or f"A scorecard of {len(measures)} measure(s).",
        text="\n".join([*lines, "", f"As {study.client} reported it."]),
    )
    return "saved"


def benchmarks_over_time(study: Study) -> list[dict[str, Any]]:
    """A row for each day, and another for each second score. All measures are in each, as None if not measured."""
    columns: dict[str, str] = {}
    rows: list[tuple[date, dict[str, StoredMeasure]]] = []
    for benchmark in (saved.data for saved in study.subject.saved):
        if not (measures := _measures_of(benchmark)):
            continue
        named = {columns.setdefault(normal(each.name), each.name): each for each in measures}
        measured = {name: each for name, each in named.items() if each.value is not None}
        day, row = rows[-1] if rows else (None, {})
        if day == benchmark.day and all(
            row[name].value == each.value for name, each in measured.items() if name in row
        ):
            row |= measured
        else:
            rows.append((benchmark.day, measured))
    return [
        {
            "date": str(day),
            "measures": {name: row[name].value if name in row else None for name in columns.values()},
            "units": {name: measure.unit for name, measure in row.items() if measure.unit},
        }
        for day, row in rows
    ]


def _measures_of(record: StudyRecord) -> list[StoredMeasure]:
    """A check with a title is a benchmark once all of it is answered. Its score is of the answers that are judged."""
    if isinstance(record, Results) and record.title and len(record.observations) == record.questions:
        judged = [each.result for each in record.observations if each.result != "unjudged"]
        return (
            [StoredMeasure(name=record.title, value=judged.count("free"), unit=f"of {len(judged)}")] if judged else []
        )
    return record.measures if isinstance(record, Benchmark) else []
