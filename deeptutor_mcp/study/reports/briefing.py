"""What a tutor needs to carry on, in a fixed space however long the history."""

from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any

from deeptutor_mcp.concurrency import together
from deeptutor_mcp.program import MANAGE
from deeptutor_mcp.study.cards.lookup import card_view
from deeptutor_mcp.study.cards.trend import missed_again_and_again
from deeptutor_mcp.study.context import StudyContext
from deeptutor_mcp.study.ledger.changes import undelivered_writes
from deeptutor_mcp.study.ledger.checks import unfinished_checks, unjudged_answers
from deeptutor_mcp.study.ledger.copies import copy_state
from deeptutor_mcp.study.ledger.counts import own_questions
from deeptutor_mcp.study.ledger.documents import documents_of
from deeptutor_mcp.study.ledger.items import has_items, items_in
from deeptutor_mcp.study.ledger.learner import learner_settings
from deeptutor_mcp.study.ledger.records import has_records, records_of_session_day
from deeptutor_mcp.study.ledger.session_days import count_finished, latest_finished, since_last_finish, unknown_points
from deeptutor_mcp.study.ledger.subjects import active_subjects, all_subjects
from deeptutor_mcp.study.mistakes import misconceptions_in, mistake_view
from deeptutor_mcp.study.model import Mistake, Subject
from deeptutor_mcp.study.planning.topic_data import TopicData
from deeptutor_mcp.study.queue import (
    Queue,
    due_counts,
)
from deeptutor_mcp.study.records import Debrief
from deeptutor_mcp.study.reports.agenda import Agenda
from deeptutor_mcp.study.reports.course_work import (
    CourseWork,
    beginning,
    course_work_view,
    items_of_the_course,
    read_course_work,
    topic_of,
)
from deeptutor_mcp.study.reports.fitting import fitted
from deeptutor_mcp.study.reports.memory import memory_excerpts
from deeptutor_mcp.study.service.call import Reply, StudyService
from deeptutor_mcp.study.service.material import recently_added
from deeptutor_mcp.study.sessions.practice import counts_of, latest_named, practised_in
from deeptutor_mcp.study.subjects.benchmarks import benchmarks_over_time, is_benchmark_day
from deeptutor_mcp.study.subjects.editing import ARCHIVED
from deeptutor_mcp.study.subjects.goals import goal_view
from deeptutor_mcp.text.likeness import normal

RECENT_MISTAKES, RECENT_RECORDS = 100, 30
# Answers, and the checks that they are in.
UNJUDGED, MAX_TO_JUDGE = 60, 5
DEBRIEFS, MISCONCEPTIONS, NEW_CARDS, OFTEN_MISSED, OTHER_SUBJECTS, MEASURES = 3, 5, 3, 2, 8, 6
OPEN_CHECKS, UNFINISHED, RESULTS_NAMED, FAILURES = 3, 2, 8, 3

RULES = [
    "Ask one thing at a time, and let the learner try before you hint, correct or show a card's back.",
    "Follow the agenda in order; the other fields are its material. A card is free only if it was used unprompted.",
    "Report only what happened: no invented minutes or scores, and nothing about the learner's character.",
    "When the learner ends the session, call finish_session with this session_id. It saves everything at once.",
]
UNDELIVERED = (
    "These are saved and counted here, but DeepTutor lacks its copy. Waiting ones arrive by themselves. Tell the "
    f"learner of failed ones: the owner can show, retry or discard them with `{MANAGE} writes`."
)
HELD = (
    "The service is now set to another DeepTutor or user than this study record was kept for, so DeepTutor gets no "
    f"copy. Studying works as usual. The owner should run `{MANAGE} doctor`."
)
SHARED = (
    "Another installation of this service is saving study data to the same DeepTutor, and what is studied there is not "
    f"counted here. Tell the learner. The owner should point every app at one installation; `{MANAGE} doctor` says how."
)
TO_JUDGE = "Do these first: answer_check with only check_id shows the answers, and takes your verdicts as judged."
ON_POINTS = "Only start_check earns mastery. Report other work on a point in finish_session's point_results."
TEACH_ANEW = (
    "Quizzing has not fixed the cards in missed_again_and_again. Teach each anew, with a fresh example or a hook."
)
BACKLOG = "More reviews are due than are shown. New cards wait until they are done; get_due_cards gives the rest."


async def briefing(service: StudyService, subject: Subject, session_id: str) -> Reply:
    async def memory() -> dict[str, str] | None:
        if not service.call.may_use("get_deeptutor_memory_doc"):
            return None
        return await service.from_deeptutor("its memory of the learner", partial(memory_excerpts, service.call.api))

    course_work, remembered, added = await together(
        read_course_work(service, subject), memory(), recently_added(service, subject)
    )
    fixed, stored = await service.read_in(
        subject, partial(_parts, course_work=course_work, may_use=service.call.may_use)
    )
    stored |= {name: value for name, value in (("added_material", added), ("memory", remembered)) if value}
    return fitted(service.with_caveats({"session_id": session_id} | fixed), stored)


def recent_debriefs(context: StudyContext, count: int) -> list[dict[str, Any]]:
    """The latest debriefs, newest first. A session that was finished again shows its latest words and priorities."""
    rows = []
    for session_day in latest_finished(context.ledger, context.subject.id, count):
        debriefs = records_of_session_day(context.ledger, session_day.id, Debrief)[::-1]
        priorities = next((data.priorities for _, data in debriefs if data.priorities), [])
        for record, data in debriefs[:1]:
            rows.append(
                {
                    "date": str(session_day.day),
                    "client": data.client,
                    "debrief": record.summary,
                    "priorities": priorities,
                }
            )
    return rows


def _parts(
    context: StudyContext, course_work: CourseWork | None, may_use: Callable[[str], bool]
) -> tuple[Reply, Reply]:
    """What is never cut, and the rest."""
    ledger, subject, goal = context.ledger, context.subject, context.goal
    others = [each for each in active_subjects(ledger) if each.id != subject.id]
    (plan, has_backlog, extra_focus), debriefs = _plan(context), recent_debriefs(context, DEBRIEFS)
    topic, course_items = topic_of(context, course_work), items_of_the_course(context, course_work)
    priorities = debriefs[0]["priorities"] if debriefs else []
    today = Agenda(context, topic, may_use).for_today(course_items, extra_focus, priorities)
    in_deeptutor = course_work_view(context, course_work, topic, course_items)
    stored = {
        "subject": subject.name,
        **today,
        "other_subjects": [each.name for each in others[:OTHER_SUBJECTS]],
        "learner_rules": goal.rules or [],
        "end_words": goal.end_words or [],
        "goal": goal_view(goal, context.today) | {"mission": goal.mission}
        if goal.model_dump(exclude_none=True)
        else None,
        "sessions_finished": count_finished(ledger, subject.id),
        "recent_debriefs": debriefs,
        "open_misconceptions": _open_misconceptions(context),
        "due": due_counts(context) | {"deeptutor_questions": own_questions(ledger).count_due(context.now)},
        "plan": plan | {"benchmark_day": is_benchmark_day(context)},
        **_with_the_agendas_point(today["agenda"], in_deeptutor, topic),
    }
    optional = {
        "due_in_other_subjects": _due_elsewhere(context, others),
        "missed_again_and_again": [
            card_view(card, with_answer=True) | {"lapses": card.schedule.lapses}
            for card in missed_again_and_again(context, OFTEN_MISSED)
        ],
        "documents_by_search_state": dict(Counter(each.state for each in documents_of(ledger, subject.id))),
        "latest_benchmark": _latest_benchmark(context),
        "open_checks": [
            {"check_id": check.id, "title": check.title, "questions_left": left}
            for check, left in unfinished_checks(ledger, OPEN_CHECKS, subject.id)
        ],
        "archived_subjects": [each.name for each in all_subjects(ledger) if each.is_archived][:OTHER_SUBJECTS],
        "since_last_debrief": _since_last_debrief(context),
        "unknown_points": unknown_points(ledger, subject.id, most=5),
        "undelivered_writes": _undelivered(context),
    }
    stored |= {name: value for name, value in optional.items() if value}
    fixed: Reply = {}
    if learner_settings(ledger).is_imported and not (has_records(ledger, subject.id) or has_items(ledger, subject.id)):
        fixed, offers = beginning(context, course_work, [each.name for each in others])
        stored |= offers
    rules = RULES + ([BACKLOG] if has_backlog else []) + ([ON_POINTS] if "points" in stored else [])
    rules += [TEACH_ANEW] if "missed_again_and_again" in stored else []
    fixed |= {"today": str(context.today), "timezone": context.calendar.zone, "rules": rules}
    copy = copy_state(ledger)
    if copy.is_held:
        fixed["notice"] = HELD
    elif copy.is_shared(context.now):
        fixed["notice"] = SHARED
    elif copy.is_barred:
        fixed["notice"] = (
            "This account is barred from notebooks and imports, so DeepTutor gets only cards and mistakes."
        )
    elif course_work and goal.path_id and not _is_among(goal.path_id, course_work.linked.path_names):
        fixed["notice"] = "The goal's path no longer exists. Link another with set_study_goal."
    if subject.is_archived:
        fixed["notice"] = ARCHIVED
    if to_judge := _awaiting_judgement(context):
        fixed |= {"awaiting_judgement": to_judge, "about_awaiting_judgement": TO_JUDGE}
    if "undelivered_writes" in stored:
        fixed["about_undelivered_writes"] = UNDELIVERED
    return fixed, stored


def _open_misconceptions(context: StudyContext) -> list[dict[str, Any]]:
    recent = items_in(context.ledger, context.subject.id, Mistake, RECENT_MISTAKES)
    found = misconceptions_in(context, [mistake for mistake in recent if not mistake.is_suspended])
    rows = []
    for misconception in [each for each in found if each.is_open][:MISCONCEPTIONS]:
        summary, last = misconception.summary(), mistake_view(misconception.history[0])
        said = {name: last[name] for name in ("entry_id", "question", "learner_answer", "correct_answer")}
        rows.append({"misconception": summary["misconception"], "seen": summary["seen"]} | said)
    return rows


def _plan(context: StudyContext) -> tuple[dict[str, Any], bool, int]:
    """The cards to show, whether more reviews are due than those, and how many in focus are neither new nor due."""
    lesson = Queue(context).lesson(NEW_CARDS)
    groups = {"focus": lesson.focus, "review": lesson.review, "new": lesson.new}
    views = {name: [card_view(card, with_answer=True) for card in cards] for name, cards in groups.items()}
    return views, lesson.has_backlog, lesson.resting


def _with_the_agendas_point(agenda: list[Reply], in_deeptutor: Reply, topic: TopicData) -> Reply:
    """DeepTutor's next point knows nothing of the deadline, nor of what went well, so the agenda's comes first."""
    lesson = next((step for step in agenda if step["action"] in ("learn", "repair")), None)
    point = next((each for each in topic.topic_points if lesson and each.stored.name == lesson["point"]), None)
    if not (lesson and point) or (in_deeptutor["next_point"] or {}).get("knowledge_point_id") == point.stored.id:
        return in_deeptutor
    named = {"knowledge_point_id": point.stored.id, "knowledge_point_name": point.stored.name}
    return in_deeptutor | {"next_point": {"path_id": point.path_id, "action": lesson["action"]} | named}


def _awaiting_judgement(context: StudyContext) -> list[Reply]:
    by_check: dict[str, list[str]] = {}
    for answer in unjudged_answers(context.ledger, context.subject.id, UNJUDGED):
        by_check.setdefault(answer.check_id, []).append(answer.question_id)
    return [{"check_id": check_id, "question_ids": ids} for check_id, ids in by_check.items()][:MAX_TO_JUDGE]


def _due_elsewhere(context: StudyContext, others: list[Subject]) -> list[dict[str, Any]]:
    rows: list[dict[str, Any]] = [{"subject": each.name} | due_counts(context.on(each)) for each in others]
    busy = [row for row in rows if row["reviews"] or row["mistakes"]]
    return sorted(busy, key=lambda row: -row["reviews"] - row["mistakes"])[:OTHER_SUBJECTS]


def _latest_benchmark(context: StudyContext) -> dict[str, Any] | None:
    for row in (benchmarks_over_time(context, RECENT_RECORDS) or benchmarks_over_time(context))[-1:]:
        measured = [(name, value) for name, value in row["measures"].items() if value is not None]
        measures = [
            {"name": name, "value": value} | ({"unit": row["units"][name]} if name in row["units"] else {})
            for name, value in measured[:MEASURES]
        ]
        return {"date": row["date"], "measures": measures}
    return None


def _since_last_debrief(context: StudyContext) -> list[dict[str, Any]]:
    """What was done in chats that sent none, newest first."""
    rows = []
    for session_day in since_last_finish(context.ledger, context.subject.id, UNFINISHED):
        if practised := practised_in(context.ledger, session_day, with_mistakes=True):
            latest = [
                {"question": question, "result": result} for question, result in latest_named(practised, RESULTS_NAMED)
            ]
            rows.append(
                {
                    "date": str(session_day.day),
                    "client": session_day.client,
                    "results": counts_of(session_day, practised),
                    "latest": latest,
                }
            )
    return rows


def _undelivered(context: StudyContext) -> dict[str, Any] | None:
    """An import's progress is shown with the import."""
    writes = undelivered_writes(context.ledger, with_bulk=False)
    failed = [write for write in writes if write.has_failed]
    failures = [
        {
            "write_id": write.id,
            "date": str(context.calendar.day_of(write.at)),
            "tool": write.tool,
            "reason": write.reason,
        }
        for write in failed[-FAILURES:]
    ]
    counts = {"waiting": len(writes) - len(failed), "failed": len(failed)}
    return (counts | {"latest_failures": failures} if failed else counts) if writes else None


def _is_among(id_or_name: str, names: dict[str, str]) -> bool:
    return id_or_name in names or normal(id_or_name) in map(normal, names.values())
