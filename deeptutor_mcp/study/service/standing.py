"""How a learner is doing in each of their subjects."""

from functools import partial
from typing import Any

from deeptutor_mcp.catalog.call import Call
from deeptutor_mcp.study.context import StudyContext
from deeptutor_mcp.study.ledger.session_days import study_days
from deeptutor_mcp.study.ledger.subjects import active_subjects
from deeptutor_mcp.study.queue import due_counts
from deeptutor_mcp.study.reports.course_work import CourseWork, read_course_work
from deeptutor_mcp.study.reports.progress import progress_of
from deeptutor_mcp.study.service.call import StudyService


async def standings(call: Call) -> dict[str, Any]:
    """The figures are those that the learner's own `get_progress` gives."""
    service = await StudyService.open(call)
    rows = []
    for subject in sorted(await service.read(active_subjects), key=lambda each: each.name):
        rows.append(await service.read_in(subject, partial(_standing, work=await read_course_work(service, subject))))
    problem = service.outage and "DeepTutor does not answer, so pace and outlook are missing."
    return {"subjects": rows} | ({"problem": problem} if problem else {})


def _standing(context: StudyContext, work: CourseWork | None) -> dict[str, Any]:
    progress, due = progress_of(context, work), due_counts(context)
    in_the_course = progress.get("in_deeptutor", {}).get("due_questions", 0)
    last_day = max(study_days(context.ledger, context.subject.id, context.today), default=None)
    outlook = progress.get("outlook")
    return {
        "subject": context.subject.name,
        "last_study_day": last_day and str(last_day),
        "due": due["reviews"] + due["mistakes"] + due.get("last_review", 0) + in_the_course,
        "new_cards": due["new_cards"],
        "days_left": progress["goal"]["days_left"],
        "pace": progress["pace"],
        "outlook": outlook and {name: outlook[name] for name in ("expected", "low", "high")},
    }
