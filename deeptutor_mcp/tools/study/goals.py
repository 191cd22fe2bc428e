"""Goals, benchmarks and progress."""

from typing import Annotated

from pydantic import Field

from deeptutor_mcp.catalog.call import Call
from deeptutor_mcp.catalog.constraints import about
from deeptutor_mcp.catalog.tool import JsonObject, Toolset
from deeptutor_mcp.errors import invalid
from deeptutor_mcp.study.context import Study
from deeptutor_mcp.study.inputs import (
    Day,
    Line,
    Measure,
    Milestone,
    Passage,
    Phase,
    Weekday,
)
from deeptutor_mcp.study.ledger.subjects import all_subjects
from deeptutor_mcp.study.records import GoalTerms, Score
from deeptutor_mcp.study.reports.course_work import read_course_work
from deeptutor_mcp.study.reports.progress import MAX_PATHS, progress_of
from deeptutor_mcp.study.study_call import Reply, StudyCall
from deeptutor_mcp.study.subjects.benchmarks import save_benchmark
from deeptutor_mcp.study.subjects.goals import change_goal, goal_view, has_goal
from deeptutor_mcp.tools.courses import find_course
from deeptutor_mcp.tools.study.params import GoalField, SessionId, Subject
from deeptutor_mcp.tools.support.edits import Clear, required_changes
from deeptutor_mcp.tools.support.params import CourseId, PathId, Text

goal_tools = Toolset("study", is_verbatim=True, works_offline=True)


@goal_tools.write("Set the study goal", destructive=True)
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

    def change(study: Study) -> Reply:
        terms = GoalTerms.model_validate(dict(study.goal) | changes | dict.fromkeys(clear or ()), from_attributes=True)
        if (doubt := opened.choose(study.book).doubt) and has_goal(study) and terms != study.goal:
            raise invalid("session_id", f"Nothing was changed, because this would overwrite a goal on a guess. {doubt}")
        stored = terms.model_dump(mode="json", exclude_none=True, exclude={"mission"})
        return {"status": change_goal(study, terms)} | stored | goal_view(terms, study.today)

    opened = await StudyCall.open(call, subject, session_id)
    if course_id:
        await opened.from_deeptutor("courses", lambda: find_course(call, course_id))
    if path_id:
        await opened.from_deeptutor("paths", lambda: call.api.get("/api/mastery-paths/topics/{}", path_id))
    return await opened.save(change)


@goal_tools.write("Log a benchmark", destructive=False)
async def log_benchmark(
    call: Call,
    measures: Annotated[list[Measure], Field(min_length=1, max_length=30)],
    note: Passage | None = None,
    subject: Subject | None = None,
    session_id: SessionId | None = None,
) -> JsonObject:
    """Save the weekly scorecard. Reuse the names in get_progress, and never estimate a value."""
    scores, opened = [Score(**dict(each)) for each in measures], await StudyCall.open(call, subject, session_id)
    return await opened.save(lambda study: {"date": str(study.today), "status": save_benchmark(study, scores, note)})


@goal_tools.read("Get study progress")
async def get_progress(call: Call, subject: Subject | None = None, session_id: SessionId | None = None) -> JsonObject:
    """Answer "am I ready?". Keep apart what DeepTutor assessed, the learner declared and chats observed, and invent no
    percentage."""

    def progress(study: Study) -> Reply:
        others = [each.name for each in all_subjects(study.book) if each.id != study.subject.id]
        return progress_of(study, work) | {"other_subjects": others}

    opened = await StudyCall.open(call, subject, session_id)
    work = await read_course_work(opened, (await opened.choice()).subject, MAX_PATHS, with_any_worked_on=True)
    return await opened.report(progress)
