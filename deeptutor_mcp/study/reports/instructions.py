"""What a briefing tells the tutor to do: the rules, how to begin a new subject, and warnings."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field

from deeptutor_mcp.errors import shown
from deeptutor_mcp.program import MANAGE
from deeptutor_mcp.study.context import StudyContext
from deeptutor_mcp.study.ledger.checks import unjudged_answers
from deeptutor_mcp.study.ledger.copies import copy_state
from deeptutor_mcp.study.ledger.items import has_items
from deeptutor_mcp.study.ledger.learner import learner_settings
from deeptutor_mcp.study.ledger.records import has_records
from deeptutor_mcp.study.model import DEFAULT_SUBJECT
from deeptutor_mcp.study.reports.progress import other_subjects
from deeptutor_mcp.study.reports.standing import CourseWork, Standing
from deeptutor_mcp.study.subjects.editing import ARCHIVED
from deeptutor_mcp.study.views import Row, unless_empty
from deeptutor_mcp.text.likeness import close_names, normal

RULES = [
    "Ask one thing at a time, and let the learner try before you hint, correct or show a card's back.",
    "Follow the agenda in order. The other fields are its material.",
    "Give a card the result free only if the learner recalled it with no hint.",
    "Report only what happened: no invented minutes or scores, and nothing about the learner's character.",
    "When the learner ends the session, call finish_session with this session_id. It saves everything at once.",
]
BACKLOG = (
    "More reviews are due than the field plan lists, and get_due_cards gives the rest. New cards wait until the "
    "reviews are done."
)
ON_POINTS = "Only start_check earns mastery. Report other work on a point in finish_session's point_results."
TEACH_ANEW = (
    "Quizzing has not fixed the cards in missed_again_and_again. Teach each anew, with a fresh example or a hook."
)
ASKED_ABOUT = (
    'The learner marked the cards in asked_about "ask my tutor". Explain them first. Each is listed until you call '
    "edit_card with its id in cards and ask_tutor false."
)
TO_JUDGE = (
    "Judge these answers first. Call answer_check with only check_id to see them, and then again with your "
    "verdicts as judged."
)
UNDELIVERED = (
    "These writes are saved and counted here, but have not reached DeepTutor. Waiting ones arrive by themselves. "
    f"Tell the learner of failed ones: the owner can show, retry or discard them with `{MANAGE} writes`."
)
HELD = (
    "The service is now set to another DeepTutor or user than this study record was kept for, so DeepTutor gets no "
    f"copy. Studying works as usual. The owner should run `{MANAGE} doctor`."
)
SHARED = (
    "Another installation of this service is saving study data to the same DeepTutor, and what is studied there is not "
    f"counted here. Tell the learner. The owner should point every app at one installation; `{MANAGE} doctor` says how."
)
HOW_TO_BEGIN = (
    "This subject has no goal, cards or sessions yet. Ask what the learner wants to learn and by when, save it with "
    "set_study_goal under a subject name, and teach. create_mastery_path and log_cards are optional."
)
CHOOSE = (
    "The learner has these courses and paths in DeepTutor. Ask which to study, and call start_session with its name as "
    "subject. For something new, save it with set_study_goal under a subject name, and teach."
)
CARRY_ON = (
    "This is the first chat on this subject, but the learner has begun it in DeepTutor. Carry on from the agenda."
)


@dataclass(frozen=True)
class Beginning:
    """What to do in a subject that has nothing in it yet. For any other subject, all of this is empty."""

    advice: str = ""
    similar_names: list[str] = field(default_factory=list)
    # What the learner could choose from.
    courses: list[Row] = field(default_factory=list)
    paths: list[Row] = field(default_factory=list)


def instructions_for(
    standing: Standing,
    beginning: Beginning,
    fields: Collection[str],
    may_use: Callable[[str], bool],
    *,
    has_backlog: bool,
) -> Row:
    """The instructions for a briefing whose material has these `fields`."""
    context = standing.context
    rules_that_may_apply = {
        BACKLOG: has_backlog,
        ON_POINTS: "points" in fields,
        TEACH_ANEW: "missed_again_and_again" in fields,
        ASKED_ABOUT: "asked_about" in fields and may_use("edit_card"),
    }
    to_judge = _awaiting_judgement(context)
    return {
        "today": str(context.today),
        "timezone": context.calendar.zone,
        "rules": RULES + [rule for rule, applies in rules_that_may_apply.items() if applies],
    } | unless_empty(
        did_you_mean=beginning.similar_names,
        how_to_begin=beginning.advice,
        notice=_notice(context, standing.work),
        awaiting_judgement=to_judge,
        about_awaiting_judgement=TO_JUDGE if to_judge else None,
        about_undelivered_writes=UNDELIVERED if "undelivered_writes" in fields else None,
    )


def beginning_of(context: StudyContext, work: CourseWork) -> Beginning:
    ledger = context.ledger
    subject = context.subject
    if not learner_settings(ledger).is_imported or has_records(ledger, subject.id) or has_items(ledger, subject.id):
        return Beginning()
    if work.is_linked:
        return Beginning(CARRY_ON)
    courses = [{"course_id": each.id, "name": each.name} for each in work.linked.courses]
    paths = [{"path_id": path_id, "name": name} for path_id, name in work.linked.path_names.items()]
    known = [each.name for each in other_subjects(context)] + [row["name"] for row in courses + paths]
    similar = [] if subject.name == DEFAULT_SUBJECT else close_names(subject.name, known)[:3]
    advice = CHOOSE if courses or paths else HOW_TO_BEGIN
    if similar:
        advice = (
            f"Did you mean {shown(similar[0], 200)}? If so, call start_session again with that subject, before you "
            f"save anything. If {shown(subject.name)} is something new, save it with set_study_goal, and teach."
        )
    return Beginning(advice, similar, courses, paths)


def _notice(context: StudyContext, work: CourseWork) -> str | None:
    """The most urgent warning about the subject, or about copying the ledger to DeepTutor."""
    copy = copy_state(context.ledger)
    if context.subject.is_archived:
        return ARCHIVED
    if copy.is_held:
        return HELD
    if copy.is_shared(context.now):
        return SHARED
    if copy.is_barred:
        return "This account is barred from notebooks and imports, so DeepTutor gets only cards and mistakes."
    path = context.goal.path_id
    names = work.linked.path_names
    if work.was_read and path and path not in names and normal(path) not in map(normal, names.values()):
        return "The goal's path no longer exists. Link another with set_study_goal."
    return None


def _awaiting_judgement(context: StudyContext) -> list[Row]:
    by_check: dict[str, list[str]] = {}
    for answer in unjudged_answers(context.ledger, context.subject.id, most=60):
        by_check.setdefault(answer.check_id, []).append(answer.question_id)
    return [{"check_id": check_id, "question_ids": ids} for check_id, ids in by_check.items()][:5]
