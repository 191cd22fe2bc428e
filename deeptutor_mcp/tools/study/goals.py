"""Goals, benchmarks and progress."""

from typing import Annotated

from pydantic import Field

from deeptutor_mcp.catalog.call import Call
from deeptutor_mcp.catalog.constraints import about
from deeptutor_mcp.catalog.tool import JsonObject, Toolset
from deeptutor_mcp.study.inputs import Day, DayOff, IdOrName, Line, Measure, Milestone, Passage, Phase, Weekday
from deeptutor_mcp.study.service.call import StudyService
from deeptutor_mcp.study.service.reports import progress_report
from deeptutor_mcp.study.service.subjects import log_scores, set_goal
from deeptutor_mcp.tools.study.params import GoalField, SessionId, SubjectName
from deeptutor_mcp.tools.support.edits import Clear, required_changes
from deeptutor_mcp.tools.support.params import Text, TimeZone

TopicWeights = Annotated[
    dict[Line, Annotated[float, Field(ge=0, le=1000)]],
    Field(max_length=140),
    about("Percent of the marks, by module or point"),
]
_RETENTION = "Share of cards to still know when due; default 0.9. Higher means more reviews"

goal_tools = Toolset("study", is_verbatim=True, works_offline=True)


@goal_tools.write("Set the study goal", destructive=True)
async def set_study_goal(
    call: Call,
    subject: SubjectName | None = None,
    goal: Annotated[str, Field(max_length=500)] | None = None,
    deadline: Day | None = None,
    mission: Annotated[Text, about("A longer text on what and why")] | None = None,
    phases: Annotated[list[Phase], Field(max_length=30)] | None = None,
    milestones: Annotated[list[Milestone], Field(max_length=50)] | None = None,
    benchmark_weekday: Weekday | None = None,
    focus_size: Annotated[int, Field(ge=1, le=12), about("How many cards are in focus; default 4")] | None = None,
    rotation_sessions: Annotated[int, Field(ge=1, le=30), about("How many sessions a card stays in focus; default 3")]
    | None = None,
    rules: Annotated[list[Line], Field(max_length=10), about("The learner's rules for tutors")] | None = None,
    end_words: Annotated[list[Line], Field(max_length=5), about("Words that end a session")] | None = None,
    course_id: IdOrName | None = None,
    path_id: IdOrName | None = None,
    new_cards_per_day: Annotated[int, Field(ge=0, le=1000), about("Default: no limit")] | None = None,
    retention: Annotated[float, Field(ge=0.7, le=0.97), about(_RETENTION)] | None = None,
    minutes_per_day: Annotated[int, Field(ge=5, le=600), about("Default 30")] | None = None,
    days_off: Annotated[list[DayOff], Field(max_length=100), about("Weekdays or dates")] | None = None,
    topic_weights: TopicWeights | None = None,
    target_score: Annotated[float, Field(gt=0, le=1), about("The mark wanted, as a share; default 0.8")] | None = None,
    timezone: TimeZone | None = None,
    clear: Clear[GoalField] = None,
    session_id: SessionId | None = None,
) -> JsonObject:
    """Begin a subject, or change its goal and how it is taught. Omitted fields keep their values."""
    # Every other parameter is a field of the goal. An empty list is taken as omitted, since only `clear` empties one.
    fields = {name: value for name, value in locals().items() if name not in ("call", "subject", "clear", "session_id")}
    changes = required_changes(clear, **{name: None if value in ([], {}) else value for name, value in fields.items()})
    return await set_goal(await StudyService.open(call, subject, session_id), changes | dict.fromkeys(clear or ()))


@goal_tools.write("Log a benchmark", destructive=False)
async def log_benchmark(
    call: Call,
    measures: Annotated[list[Measure], Field(min_length=1, max_length=30)],
    note: Passage | None = None,
    subject: SubjectName | None = None,
    session_id: SessionId | None = None,
) -> JsonObject:
    """Save measured scores, such as a weekly test's. Reuse the names under benchmarks in get_progress, and never
    estimate a value."""
    service = await StudyService.open(call, subject, session_id)
    return await service.save(lambda context: log_scores(context, measures, note))


@goal_tools.read("Get study progress")
async def get_progress(
    call: Call, subject: SubjectName | None = None, session_id: SessionId | None = None
) -> JsonObject:
    """Answer "am I ready?" by reading out readiness.summary, and "am I improving?" or "what is due this week?" from
    card_trend. Invent no other percentage."""
    return await progress_report(await StudyService.open(call, subject, session_id))
