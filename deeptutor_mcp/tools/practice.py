import hashlib
import re
from typing import Annotated, Any, Literal

from pydantic import Field

from deeptutor_mcp.catalog.call import Call
from deeptutor_mcp.catalog.constraints import NotBlank, about, clamped
from deeptutor_mcp.catalog.tool import JsonList, JsonObject, Toolset
from deeptutor_mcp.study.service import practice_figures
from deeptutor_mcp.study.service.own_entries import entry_number, own_entry, sync_ledger_if_any
from deeptutor_mcp.tools.support.params import CourseId, EntryId, Limit, Revision, Text, TimeZone

practice = Toolset("practice")

AllWorkspaces = Annotated[bool, about("DeepTutor's raw figures, in which every new card is due")]

_DAYS_THAT_DEEPTUTOR_OFFERS = (7, 30, 90)


@practice.read("Practice summary")
async def practice_summary(
    call: Call, timezone: TimeZone | None = None, all_workspaces: AllWorkspaces = False
) -> JsonObject:
    """Count the Question Bank's entries, and how many are left to ask today."""
    if not all_workspaces:
        return await practice_figures.practice_summary(call, timezone)
    return await call.api.get(
        "/api/question-notebook/practice/summary", timezone=timezone or call.caller.timezone, all_workspaces=True
    )


@practice.read("Get due questions")
async def practice_queue(
    call: Call, timezone: TimeZone | None = None, limit: Limit = 20, all_workspaces: AllWorkspaces = False
) -> JsonList:
    """Today's questions and cards, with solutions. Pass a row's content_workspace_id on as workspace_id."""
    ours = None if all_workspaces else await practice_figures.practice_queue(call, limit)
    if ours is not None:
        return ours
    return await call.api.get(
        "/api/question-notebook/practice/queue",
        timezone=timezone or call.caller.timezone,
        limit=limit,
        all_workspaces=all_workspaces,
    )


@practice.read("Get a practice question", takes_workspace=True)
async def get_practice_question(call: Call, entry_id: EntryId) -> JsonObject:
    """Read one question with its schedule and state.version."""
    row = await call.api.get("/api/question-notebook/practice/questions/{}", await entry_number(call, entry_id))
    (question,) = await practice_figures.with_our_schedules(call, [row])
    return question


@practice.read("Check an answer", takes_workspace=True)
async def check_practice_answer(call: Call, entry_id: EntryId, answer: Text) -> JsonObject:
    """Check a multiple-choice answer by its letter, recording nothing. correct is null for free text: judge that
    yourself."""
    number = await entry_number(call, entry_id)
    return await call.api.ask("/api/question-notebook/practice/questions/{}/check", number, body={"answer": answer})


@practice.write("Record a review", destructive=False, takes_workspace=True)
async def record_practice_review(
    call: Call,
    entry_id: EntryId,
    request_id: Annotated[str, Field(max_length=100), NotBlank, about("New for each review; the same on a retry")],
    version: Annotated[Revision, about("The question's state.version")],
    rating: Literal["again", "hard", "good", "easy"],
    answer: Text = "",
    self_report: Annotated[bool, about("The learner's own rating, not graded")] = False,
) -> JsonObject:
    """Record one real attempt at a question from practice_queue. review_card is simpler, and takes the same ids."""
    # A card or mistake that study tools saved is reviewed in our own study record, and not in DeepTutor.
    own = await own_entry(call, entry_id)
    request_id = _acceptable_request_id(request_id, entry_id, version)
    if own:
        return await own.review(request_id, rating, answer, is_self_report=self_report)
    number = await entry_number(call, entry_id)
    body = {
        "request_id": request_id,
        "version": version,
        "rating": rating,
        "answer": answer,
        "self_report": self_report,
    }
    schedule = await call.api.post("/api/question-notebook/practice/questions/{}/review", number, body=body)
    await sync_ledger_if_any(call)
    return schedule


@practice.read("Practice over time")
async def practice_analytics(
    call: Call,
    timezone: TimeZone | None = None,
    days: Annotated[int, clamped(1, 90), about("1-90")] = 30,
    course_id: CourseId | None = None,
    all_workspaces: bool = False,
) -> JsonObject:
    """Get DeepTutor's own daily counts of new questions, mistakes and reviews. They leave out right answers to study
    cards that DeepTutor did not have as due."""
    window = next(size for size in _DAYS_THAT_DEEPTUTOR_OFFERS if size >= days)
    report = await call.api.get(
        "/api/question-notebook/practice/analytics",
        timezone=timezone or await practice_figures.learners_zone(call),
        days=window,
        course_id=course_id,
        all_workspaces=all_workspaces,
    )
    return report if window == days else _last_days(report, days)


def _acceptable_request_id(request_id: str, entry_id: str, version: int) -> str:
    """Return the id if it has the 16 or more plain characters that DeepTutor wants, or else a hash.

    The hash includes the entry and its version, since a short id such as "1" may be used for other reviews too.
    """
    if re.fullmatch(r"[A-Za-z0-9_-]{16,}", request_id):
        return request_id
    return hashlib.sha256(f"{entry_id}:{version}:{request_id}".encode()).hexdigest()


def _last_days(report: dict[str, Any], days: int) -> dict[str, Any]:
    """Cut DeepTutor's report down to its last `days` days."""
    daily = report["daily"][-days:]
    totals = {measure: sum(day[measure] for day in daily) for measure in report["totals"]}
    # The report's `sources` are not split by day. They fit the shorter span only if the dropped days had no activity.
    sources_days = days if totals == report["totals"] else report["days"]
    return report | {
        "days": days,
        "start_date": daily[0]["date"],
        "daily": daily,
        "totals": totals,
        "sources_days": sources_days,
    }
