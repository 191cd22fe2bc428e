"""Goals, benchmarks and progress."""

from typing import Annotated

from pydantic import Field

from deeptutor_mcp.catalog.call import Call
from deeptutor_mcp.catalog.constraints import about
from deeptutor_mcp.catalog.tool import JsonObject, Toolset
from deeptutor_mcp.concurrency import together
from deeptutor_mcp.errors import invalid
from deeptutor_mcp.study.inputs import (
    Day,
    Line,
    Measure,
    Milestone,
    Passage,
    Phase,
    Weekday,
)
from deeptutor_mcp.study.sessions.current_subject import (
    about_subject,
    open_study,
    other_subjects,
    place_of,
    writing,
)
from deeptutor_mcp.study.sessions.goals import goal_view, save_benchmark, save_goal
from deeptutor_mcp.study.sessions.placing import place_write
from deeptutor_mcp.study.sessions.progress import SECONDS_FOR_THE_REST, linked_paths, newest_first, progress_of
from deeptutor_mcp.study.store import entry_index
from deeptutor_mcp.study.store.courses import linked_to
from deeptutor_mcp.study.store.formats import Goal, GoalTerms, StoredMeasure
from deeptutor_mcp.tools.courses import find_course
from deeptutor_mcp.tools.study.params import GoalField, SessionId, Subject
from deeptutor_mcp.tools.support.edits import Clear, required_changes
from deeptutor_mcp.tools.support.params import CourseId, PathId, Text

goal_tools = Toolset("study", is_verbatim=True)


@goal_tools.write("Set the study goal", destructive=True, on_arrival=place_write)
async def set_study_goal(
    call: Call,
    subject: Subject | None = None,
    goal: Annotated[str, Field(max_length=500)] | None = None,
    deadline: Day | None = None,
    mission: Annotated[Text, about("A longer text on what and why")] | None = None,
    phases: Annotated[list[Phase], Field(max_length=30)] | None = None,
    milestones: Annotated[list[Milestone], Field(max_length=50)] | None = None,
    benchmark_weekday: Weekday | None = None,
    focus_size: Annotated[int, Field(ge=1, le=12), about("Cards in focus; 4 at first")] | None = None,
    rotation_sessions: Annotated[int, Field(ge=1, le=30), about("Sessions a card stays; 3 at first")] | None = None,
    rules: Annotated[list[Line], Field(max_length=10), about("The learner's rules for tutors")] | None = None,
    end_words: Annotated[list[Line], Field(max_length=5), about("Words that end a session")] | None = None,
    course_id: CourseId | None = None,
    path_id: PathId | None = None,
    new_cards_per_day: Annotated[int, Field(ge=0, le=1000), about("No limit at first")] | None = None,
    clear: Clear[GoalField] = None,
    session_id: SessionId | None = None,
) -> JsonObject:
    """Begin a subject, or change its goal and how it is taught. Omitted fields keep their values."""
    changes = required_changes(
        clear,
        goal=goal,
        deadline=deadline,
        mission=mission,
        phases=phases or None,
        milestones=milestones or None,
        benchmark_weekday=benchmark_weekday,
        focus_size=focus_size,
        rotation_sessions=rotation_sessions,
        rules=rules or None,
        end_words=end_words or None,
        course_id=course_id,
        path_id=path_id,
        new_cards_per_day=new_cards_per_day,
    )
    if course_id:
        await find_course(call, course_id)
    if path_id:
        await call.api.get("/api/mastery-paths/topics/{}", path_id)
    async with writing(call, subject, session_id) as study:
        terms = GoalTerms.model_validate(dict(study.goal) | changes | dict.fromkeys(clear or ()), from_attributes=True)
        if (doubt := place_of(call).doubt) and study.records(Goal) and terms != study.goal:
            raise invalid("session_id", f"Nothing was changed, because this would overwrite a goal on a guess. {doubt}")
        status = await save_goal(study, terms)
    stored = terms.model_dump(mode="json", exclude_none=True, exclude={"mission"})
    return about_subject(study, place_of(call)) | {"status": status} | stored | goal_view(terms, study.today)


@goal_tools.write("Log a benchmark", destructive=False, on_arrival=place_write)
async def log_benchmark(
    call: Call,
    measures: Annotated[list[Measure], Field(min_length=1, max_length=30)],
    note: Passage | None = None,
    subject: Subject | None = None,
    session_id: SessionId | None = None,
) -> JsonObject:
    """Save the weekly scorecard. Reuse the names in get_progress, and never estimate a value."""
    async with writing(call, subject, session_id) as study:
        status = await save_benchmark(study, [StoredMeasure(**dict(each)) for each in measures], note, session_id)
    return about_subject(study, place_of(call)) | {"date": str(study.today), "status": status}


@goal_tools.read("Get study progress")
async def get_progress(call: Call, subject: Subject | None = None, session_id: SessionId | None = None) -> JsonObject:
    """Answer "am I ready?". Keep apart what DeepTutor assessed, the learner declared and chats observed, and invent no
    percentage."""
    index, study, place = await open_study(call, subject, session_id)
    (cards, mistakes), linked = await together(
        entry_index.count(study, call.wrap_up_at - SECONDS_FOR_THE_REST), linked_to(study)
    )
    progress = await progress_of(study, cards, mistakes, linked_paths(study, newest_first(mistakes), linked.path_ids))
    return progress | about_subject(study, place) | {"other_subjects": other_subjects(index, study)}
