"""A subject's goal. Each version is a record, whose text repeats its data because DeepTutor's memory reads no more."""

from datetime import date
from typing import Any

from deeptutor_mcp.study.context import StudyContext
from deeptutor_mcp.study.ledger.database import Transaction
from deeptutor_mcp.study.ledger.learner import learner_settings
from deeptutor_mcp.study.ledger.records import count_records, data_of, save_record
from deeptutor_mcp.study.records import Goal, GoalTerms, Record


def has_goal(context: StudyContext) -> bool:
    return bool(count_records(context.ledger, context.subject.id, Goal))


def goal_that_began_preparation(ledger: Transaction, subject_id: str) -> Goal | None:
    """The version of the goal with which the learner began to prepare for the present deadline.

    Moving a deadline continues the same preparation. A deadline that is set after the last has passed begins anew.
    """
    goals = data_of(ledger, subject_id, Goal)
    start = goals[-1] if goals else None
    for earlier in reversed(goals[:-1]):
        if start is None or earlier.terms.deadline is None or earlier.terms.deadline < start.day:
            break
        start = earlier
    return start


def change_goal(context: StudyContext, terms: GoalTerms) -> str:
    """Save the goal if it differs from the present one. Return "saved" or "unchanged"."""
    latest = data_of(context.ledger, context.subject.id, Goal, latest=1)
    if latest and (terms, learner_settings(context.ledger).timezone) == (latest[0].terms, latest[0].timezone):
        return "unchanged"
    save_goal(context, terms)
    return "saved"


def save_goal(context: StudyContext, terms: GoalTerms) -> None:
    """Store the goal as a new record, which replaces the earlier ones."""
    paragraphs = []
    if terms.deadline:
        paragraphs.append(f"Deadline: {terms.deadline}")
    if terms.mission:
        paragraphs.append(terms.mission)
    paragraphs += [f"Phase until {each.until}: {each.name}. {each.focus or ''}".strip() for each in terms.phases or ()]
    paragraphs += [f"Milestone on {each.date}: {each.name}" for each in terms.milestones or ()]
    settings = [
        ("Target score", terms.target_score and f"{terms.target_score:.0%}"),
        ("Benchmark day", (terms.benchmark_weekday or "").capitalize()),
        ("New cards a day", terms.new_cards_per_day),
        ("Share of due cards to remember", terms.retention),
        ("Minutes a day", terms.minutes_per_day),
        ("Days off", ", ".join(terms.days_off or ())),
        *((f"Weight of {topic}", f"{weight:g}") for topic, weight in (terms.topic_weights or {}).items()),
        *(("The learner's rule for tutors", rule) for rule in terms.rules or ()),
        ("Words that end a session", ", ".join(terms.end_words or ())),
    ]
    paragraphs += [f"{label}: {value}" for label, value in settings if value not in (None, "")]
    origin = f"Set through {context.client} on {context.today}."
    paragraphs.append(f"{origin} It replaces any earlier goal for {context.subject.name}.")
    record = Record(
        Goal(**context.stamp, terms=terms, timezone=learner_settings(context.ledger).timezone),
        title=f"{context.subject.name} goal, {context.today}",
        summary=terms.goal or "Study settings, with no goal stated.",
        text="\n\n".join(paragraphs),
    )
    save_record(context.ledger, record)


def goal_view(terms: GoalTerms, today: date) -> dict[str, Any]:
    phases = sorted((each for each in terms.phases or () if each.until >= today), key=lambda each: each.until)
    milestones = sorted((each for each in terms.milestones or () if each.date >= today), key=lambda each: each.date)
    return {
        "goal": terms.goal,
        "deadline": terms.deadline and str(terms.deadline),
        "days_left": terms.days_left(today),
        "target_score": terms.target,
        "target_is_the_default": terms.target_score is None,
        "phase": phases[0].model_dump(mode="json", exclude_none=True) if phases else None,
        "next_milestone": milestones[0].model_dump(mode="json") if milestones else None,
    }
