"""The briefing that opens a session, progress and history. They wait only briefly for DeepTutor's part of the data."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import date
from functools import partial
from typing import Literal

from deeptutor_mcp.catalog.call import Call
from deeptutor_mcp.concurrency import together
from deeptutor_mcp.courses.paths import all_paths, linked_to, paths_with_units, with_evidence
from deeptutor_mcp.errors import shown
from deeptutor_mcp.memory.learner import answers_in_chinese, is_chinese, memory_excerpts
from deeptutor_mcp.study.context import StudyContext
from deeptutor_mcp.study.ledger.assigned import was_assigned
from deeptutor_mcp.study.ledger.counts import paths_with_mistakes
from deeptutor_mcp.study.ledger.database import Transaction
from deeptutor_mcp.study.ledger.links import link_clues
from deeptutor_mcp.study.ledger.records import latest_debriefs, transcript_of
from deeptutor_mcp.study.ledger.session_days import SessionDaySearch
from deeptutor_mcp.study.ledger.subjects import active_subjects, all_subjects, subject_by_id, subject_named
from deeptutor_mcp.study.model import Subject
from deeptutor_mcp.study.reports.briefing import briefing_for, fitted
from deeptutor_mcp.study.reports.for_the_owner import SubjectReport, detailed_report_on, report_on
from deeptutor_mcp.study.reports.history import sessions_view
from deeptutor_mcp.study.reports.page import DAYS_BACK, PageQuery, page_view
from deeptutor_mcp.study.reports.progress import glance_at, glance_at_all, progress_of
from deeptutor_mcp.study.reports.standing import CourseWork, Standing
from deeptutor_mcp.study.service.call import Reply, StudyService, with_notices
from deeptutor_mcp.study.service.material import recently_added
from deeptutor_mcp.study.subjects.choose_subject import latest_subject, named_or_new
from deeptutor_mcp.study.views import as_json, unless_empty

Language = Literal["en", "zh"]

MAX_PATHS = 5


async def read_course_work(service: StudyService, subject: Subject, *, with_other_paths: bool = False) -> CourseWork:
    """Ask DeepTutor for the subject's course and paths. Meanwhile, fetch the latest reviews made in its app."""
    api = service.call.api

    async def read() -> CourseWork:
        await service.wait_for_points()
        clues = await service.read(partial(link_clues, subject=subject))
        with_mistakes = await service.read(partial(paths_with_mistakes, subject_id=subject.id))
        linked = await linked_to(api, clues)
        worked_on = [each for each in dict.fromkeys(clues.observed_paths + with_mistakes) if each in linked.path_names]
        own_ids = linked.path_ids or worked_on
        other_ids = [each for each in worked_on if with_other_paths and each not in own_ids]
        own = await paths_with_units(api, own_ids[:MAX_PATHS], linked.course)
        others = await paths_with_units(api, other_ids[:MAX_PATHS], course=None)
        return CourseWork(linked, await with_evidence(api, own), await with_evidence(api, others), was_read=True)

    asking = service.from_deeptutor("courses, mastery paths, readiness and pace", read)
    work, _ = await together(asking, service.sync_from_deeptutor())
    return work or CourseWork()


async def briefing(service: StudyService, subject: Subject, session_id: str, minutes: int | None) -> tuple[Reply, bool]:
    """The briefing, and whether it invites the client to start again on another subject."""
    call = service.call

    async def memory() -> dict[str, str] | None:
        if not call.may_use("get_deeptutor_memory_doc"):
            return None
        return await service.from_deeptutor("DeepTutor's memory of the learner", partial(memory_excerpts, call.api))

    work, remembered, added = await together(
        read_course_work(service, subject), memory(), recently_added(service, subject)
    )
    made = await service.read_in(subject, lambda context: briefing_for(Standing(context, work, minutes), call.may_use))
    instructions = service.with_caveats({"session_id": session_id} | made.instructions)
    reply = fitted(instructions, made.material | unless_empty(added_material=added, memory=remembered))
    has_offers = bool(made.beginning.courses or made.beginning.paths)
    return reply, bool(made.beginning.similar_names) or (has_offers and not service.name)


async def progress_report(service: StudyService) -> Reply:
    work = await read_course_work(service, (await service.choice()).subject, with_other_paths=True)
    return await service.report(lambda context: as_json(progress_of(Standing(context, work))))


async def progress_at_a_glance(service: StudyService) -> Reply:
    work = await read_course_work(service, (await service.choice()).subject)

    def view(context: StudyContext) -> Reply:
        is_unknown = bool(service.name) and not (context.subject.is_stored or work.paths)
        return unless_empty(is_unknown=is_unknown) | as_json(glance_at(Standing(context, work)))

    return await service.report(view)


async def all_subjects_at_a_glance(service: StudyService) -> Reply:
    subjects = sorted(await service.read(active_subjects), key=lambda each: each.name)
    works = await together(*(read_course_work(service, each) for each in subjects))

    def view(context: StudyContext) -> Reply:
        standings = [Standing(context.for_subject(each), work) for each, work in zip(subjects, works, strict=True)]
        return glance_at_all(context, standings)

    return await service.report(view, is_on_all_subjects=True)


async def reports_for_the_owner(call: Call, *, in_detail: bool) -> tuple[list[SubjectReport], str | None]:
    """How the learner is doing in each subject, and what is missing from that. Archived subjects count if assigned."""
    service = await StudyService.open(call)
    make_report = detailed_report_on if in_detail else report_on

    def listed_subjects(ledger: Transaction) -> list[Subject]:
        return [
            each for each in all_subjects(ledger) if not each.is_archived or was_assigned(ledger, each, service.client)
        ]

    async def report(subject: Subject) -> SubjectReport:
        work = await read_course_work(service, subject)
        return await service.read_in(subject, lambda context: make_report(Standing(context, work)))

    subjects = sorted(await service.read(listed_subjects), key=lambda each: each.name)
    reports = [await report(each) for each in subjects]
    return reports, "DeepTutor does not answer, so pace and outlook are missing." if service.outage else None


async def progress_page(
    service: StudyService, wanted: str | None, status: str | None, misconception: str | None, pages: Mapping[str, int]
) -> Reply:
    """The page's data for the subject with the `wanted` id or name, or else the latest. PageQuery explains the rest."""

    def choose(ledger: Transaction) -> Subject:
        return subject_by_id(ledger, wanted) or subject_named(ledger, wanted or "") or latest_subject(ledger)

    api = service.call.api
    subject = await service.read(choose)
    analytics = partial(api.get, "/api/question-notebook/practice/analytics")
    work, paths, practice = await together(
        read_course_work(service, subject),
        service.from_deeptutor("other paths", partial(all_paths, api)),
        service.from_deeptutor(
            "DeepTutor's own counts", partial(analytics, days=DAYS_BACK, timezone=service.calendar.zone)
        ),
    )
    query = PageQuery(status, misconception, pages)
    daily = practice["daily"] if practice else []
    page = await service.read_in(subject, lambda context: page_view(Standing(context, work), query, paths or [], daily))
    has_practice = practice and any(practice["totals"].values())
    is_empty = not (subject.is_stored or paths or has_practice)
    if is_empty and service.outage:
        # DeepTutor may hold work that has not been read, so the page must not say that there is nothing.
        raise service.outage
    return service.with_caveats(as_json(page) | {"is_empty": is_empty})


async def history(service: StudyService, since: date | None, until: date | None) -> Reply:
    """The latest sessions within the dates, newest first. One session that is named comes with its transcript."""

    def view(ledger: Transaction) -> Reply:
        session = service.session_id
        subject_id = named_or_new(ledger, service.name).id if service.name else None
        search = SessionDaySearch(since or date.min, until or date.max, subject_id, session)
        reply = sessions_view(ledger, search)
        if not session:
            return reply
        if not reply["sessions"]:
            # Models pass the current session's id to every study tool out of habit, so this is no error.
            unknown = f"Nothing saved for the session {shown(session)} matches this call, so all sessions are shown."
            return with_notices(sessions_view(ledger, replace(search, session=None)), unknown)
        lines = [line for part in transcript_of(ledger, session) for line in part.lines]
        return reply | {"transcript": [{"role": role, "content": text} for role, text in lines]}

    reply = await service.read(view)
    return service.with_caveats({"today": str(service.calendar.day_of(service.now))} | reply)


async def subject_names(service: StudyService) -> list[str]:
    return [subject.name for subject in await service.read(active_subjects)]


async def learners_language(call: Call) -> Language:
    """The language to write DeepTutor's memory in: Chinese if its settings or the latest debriefs are, else English."""
    if await answers_in_chinese(call.api):
        return "zh"
    debriefs = await (await StudyService.open(call)).read(partial(latest_debriefs, subject_id=None, most=5))
    return "zh" if is_chinese(" ".join(summary for summary, _ in debriefs)) else "en"
