"""The planning tools' work: find what a topic stands for, and explain, plan or rank it."""

from dataclasses import dataclass
from functools import partial

from deeptutor_mcp.concurrency import together
from deeptutor_mcp.courses.paths import all_courses, all_paths, with_evidence
from deeptutor_mcp.errors import Code, ToolError, shown
from deeptutor_mcp.study.checks.readiness import readiness_of
from deeptutor_mcp.study.ledger.items import only
from deeptutor_mcp.study.ledger.subjects import subject_named
from deeptutor_mcp.study.model import AskedQuestion, Subject
from deeptutor_mcp.study.planning.checklist import checklist
from deeptutor_mcp.study.planning.matching import MAX_CANDIDATES, Match, items_for, match_topic, subject_goals
from deeptutor_mcp.study.planning.plans import study_plan
from deeptutor_mcp.study.planning.topic import Point, Topic
from deeptutor_mcp.study.records import GoalTerms
from deeptutor_mcp.study.service.call import Reply, StudyService, with_notices
from deeptutor_mcp.study.subjects.choose_subject import did_you_mean, named_or_new
from deeptutor_mcp.study.views import as_json
from deeptutor_mcp.text.likeness import normal

# A caller may read each kind of data only if it has this tool.
_READERS = {"paths": "get_mastery_path", "questions": "list_question_entries", "subjects": "get_progress"}


@dataclass(frozen=True)
class FoundTopic:
    match: Match
    topic: Topic
    # The kinds of data that this caller may not read.
    withheld: list[str]

    def view(self) -> Reply:
        matched = [{"kind": each.kind, "id": each.id, "name": each.name} for each in self.match.candidates]
        return {"topic": self.match.name, "matched": matched[:MAX_CANDIDATES], "incomplete": as_gaps(self.withheld)}

    def points_view(self) -> list[Reply]:
        def standing(point: Point) -> Reply:
            status = {"status": point.stored.status, "mastery_source": point.stored.mastery_source}
            return point.readiness.reference() | status

        return [
            standing(point)
            | {"evidence": point.evidence, "prerequisites": list(map(standing, self.topic.prerequisites_of(point)))}
            for point in self.topic.points
        ]

    @property
    def mistakes(self) -> list[AskedQuestion]:
        """The topic's wrong answers, the unresolved first."""
        wrong = [each for each in only(AskedQuestion, self.topic.items) if each.was_answered_wrongly]
        return sorted(wrong, key=lambda each: each.is_resolved)


def as_gaps(withheld: list[str]) -> list[Reply]:
    return [{"source": kind, "reason": "This connection may not read this source."} for kind in withheld]


async def find_topic(service: StudyService, name: str) -> FoundTopic:
    call = service.call
    if not normal(name):
        raise ToolError(Code.EMPTY_TOPIC, "Give the name or id of a path, knowledge point, course or subject.", "topic")
    withheld = [kind for kind, tool in _READERS.items() if not call.may_use(tool)]
    await together(service.sync_from_deeptutor(), service.wait_for_points())
    paths = [] if "paths" in withheld else await all_paths(call.api)
    courses = await all_courses(call.api) if call.may_use("list_courses") or call.may_use("start_session") else []
    subjects = [] if "subjects" in withheld else await service.read(subject_goals)
    match = match_topic(name.strip(), paths, courses, subjects, service.calendar.day_of(service.now))
    items = [] if "questions" in withheld else await service.read(partial(items_for, match=match))
    paths = await with_evidence(call.api, match.paths)
    subject_ids = [each.subject.id for each in subjects]
    points = await service.read(partial(readiness_of, subject_ids=subject_ids, paths=paths))
    goal = match.studied_as.goal if match.studied_as else GoalTerms()
    return FoundTopic(match, Topic(goal, paths, points, match.points, items), withheld)


async def plan_topic(service: StudyService, name: str, days: int | None, minutes: int | None, is_brief: bool) -> Reply:
    found = await _topic_with_work(service, name)
    subject = found.match.studied_as.subject if found.match.studied_as else Subject("", "")
    is_whole = found.match.whole_subject is not None
    plan = partial(study_plan, topic=found.topic, days=days, minutes=minutes, has_own_cards=is_whole, is_brief=is_brief)
    return with_notices(found.view() | as_json(await service.read_in(subject, plan)))


async def revision_checklist(service: StudyService, name: str, most: int) -> Reply:
    found = await _topic_with_work(service, name)
    ranked = checklist(found.topic)
    reply = found.view() | {"items": ranked[:most], "total": len(ranked)}
    return reply if ranked else with_notices(reply, "Nothing in this topic is weak, due or unassessed.")


async def _topic_with_work(service: StudyService, name: str) -> FoundTopic:
    """Find a topic. If it has no points and no items, raise an error that names the likeliest cause."""
    found = await find_topic(service, name)
    if found.topic.wanted or found.topic.items:
        return found
    subject = await service.read(lambda ledger: subject_named(ledger, name))
    if subject and subject.is_archived:
        raise ToolError(Code.CONFLICT, f"{shown(subject.name)} is archived, so nothing is planned for it.", "topic")
    if found.withheld:
        kinds = ", ".join(found.withheld)
        raise ToolError(Code.FORBIDDEN, f"Nothing was found, and this connection may not read: {kinds}.")
    misspelt = await service.read(lambda ledger: did_you_mean(ledger, named_or_new(ledger, name)))
    advice = misspelt or "Choose from list_mastery_paths, or outline it with create_mastery_path."
    raise ToolError(
        Code.NOT_FOUND, f"DeepTutor holds no knowledge points or mistakes on {shown(name)}. {advice}", "topic"
    )
