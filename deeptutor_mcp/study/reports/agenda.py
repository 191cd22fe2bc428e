"""Today's agenda: the first day of the plan that `create_study_plan` shows, with the tool call for each step.

A card takes one minute, so the `minutes` of a task on cards are also its number of cards.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from deeptutor_mcp.study.context import StudyContext
from deeptutor_mcp.study.ledger.session_days import latest_finished
from deeptutor_mcp.study.planning.plans import days_to_plan, frame_for, unless_empty, what_to_drop
from deeptutor_mcp.study.planning.schedule import ON_CARDS, Plan, Task, lay_out
from deeptutor_mcp.study.queue import due_counts
from deeptutor_mcp.study.reports.course_work import CourseStanding

# The most cards that get_due_cards gives at once, and the most points that an exam names.
MOST_CARDS = 50
MOST_POINTS = 20
LEAST_FOLLOW_UP_MINUTES = 5
MOST_FOLLOW_UP_MINUTES = 10

_REASONS = {
    "review_point": "DeepTutor has these due for review.",
    "revise": "It has waited longest.",
    "check": "These have gone well or are said to be known. New questions confirm it.",
}
_KINDS_OF_CARD = {
    "review_question": "those that are due or in focus",
    "last_review": "today's share of the last review before the deadline",
    "learn_card": "new ones",
}
_MISTAKES = "Earlier mistakes are due. Ask so many of the call's mistakes."
_COURSE_QUESTIONS = "The course's own questions that are due. in_deeptutor has the first of them."
_THEN_ANEW = "Then call start_session again, because the steps after this one change with the result."
_THEN_CHECK = "Teach it, then ask new questions on it with start_check."
_HOW_IT_WENT = (
    "The deadline, {}, has passed. Ask how it went. Then either set a new deadline with set_study_goal, or put the "
    "subject away with this call."
)


@dataclass
class Step:
    action: str
    minutes: int
    why: str
    # The call that does the step.
    tool: str
    arguments: dict[str, Any] = field(default_factory=dict)
    # What the step is about: its point, its points, or its count of cards.
    about: dict[str, Any] = field(default_factory=dict)

    def view(self, may_use: Callable[[str], bool]) -> dict[str, Any]:
        call = unless_empty(tool=self.tool, arguments=self.arguments) if may_use(self.tool) else None
        return {"action": self.action, "minutes": self.minutes, **self.about, "why": self.why} | unless_empty(call=call)


def subject_plan(course: CourseStanding) -> Plan:
    """The plan for a whole subject. It has no lessons once the deadline has passed or the subject is archived."""
    context = course.context
    topic = (
        replace(course.topic, wanted=set())
        if _has_deadline_passed(context) or context.subject.is_archived
        else course.topic
    )
    minutes = context.goal.minutes_a_day
    frame = frame_for(context, topic, days_to_plan(context), minutes, other_items=course.items, has_own_cards=True)
    return lay_out(topic, frame, context.calendar)


def _has_deadline_passed(context: StudyContext) -> bool:
    return context.goal.deadline is not None and context.goal.deadline < context.today


def todays_steps(course: CourseStanding, plan: Plan, priorities: Sequence[str]) -> list[Step]:
    context = course.context
    today = plan.days[0]
    steps = _steps_on_cards(course, today.tasks) + _steps_on_points(course, today.tasks)
    steps.sort(key=lambda step: step.action != "placement_check")
    spare = min(MOST_FOLLOW_UP_MINUTES, context.goal.minutes_a_day - today.minutes)
    if _has_deadline_passed(context):
        archive = {"subject": context.subject.name, "archived": True}
        steps.insert(0, Step("ask_how_it_went", 0, _HOW_IT_WENT.format(context.goal.deadline), "edit_subject", archive))
    elif priorities and spare >= LEAST_FOLLOW_UP_MINUTES and not today.is_a_day_off:
        why = f"The last session left these: {'; '.join(priorities)}"
        steps.append(Step("follow_up", spare, why, "finish_session"))
    return steps


def about_the_agenda(context: StudyContext, plan: Plan) -> str:
    notes = []
    if plan.days[0].is_a_day_off:
        notes.append("Today is a day off. If the learner wants to study anyway, quiz what is due.")
    if plan.days[0].is_the_deadline:
        notes.append("Today is the deadline: only a light review, and nothing new.")
    if any(each.day == context.today for each in latest_finished(context.ledger, context.subject.id, 1)):
        notes.append(
            "The learner has finished a session today already, so this list is extra. Offer it, and do not press."
        )
    if plan.is_overfull:
        notes.append(what_to_drop(plan))
    return " ".join(notes)


def _steps_on_points(course: CourseStanding, tasks: Sequence[Task]) -> list[Step]:
    """One step for each exam and lesson, and one for all the points that share another action."""
    steps: list[Step] = []
    shared: dict[str, Step] = {}
    for task in tasks:
        if task.point is None:
            steps += [] if task.action in ON_CARDS else [_exam(course, task)]
        elif task.action in ("learn", "repair"):
            point = task.point.stored
            why = f"{task.why} {_THEN_CHECK}"
            steps.append(
                Step(task.action, task.minutes, why, "explain_topic", {"topic": point.id}, {"point": point.name})
            )
        else:
            if task.action not in shared:
                shared[task.action] = Step(task.action, 0, _REASONS[task.action], "start_check", about={"points": []})
                steps.append(shared[task.action])
            shared[task.action].about["points"].append(task.point.stored.name)
            shared[task.action].minutes += task.minutes
    return steps


def _exam(course: CourseStanding, task: Task) -> Step:
    """The step for a mock exam (on all points) or a placement check (on untried ones). Many points are sampled."""
    is_mock = task.action == "mock_exam"
    names = [each.point.name for each in course.points if is_mock or not each.attempts]
    stride = max(1, len(names) / MOST_POINTS)
    about = {"points": [names[int(number * stride)] for number in range(min(len(names), MOST_POINTS))]}
    if is_mock:
        return Step(task.action, task.minutes, task.why, "start_check", {"title": "Mock exam"}, about)
    return Step(
        task.action, task.minutes, f"{task.why} {_THEN_ANEW}", "start_check", {"title": "Placement check"}, about
    )


def _steps_on_cards(course: CourseStanding, tasks: Sequence[Task]) -> list[Step]:
    """Share today's reviews out among the subject's mistakes, its cards and the course's questions, in that order."""
    context = course.context

    def quiz(action: str, only: str, count: int, why: str) -> Step:
        arguments = {"subject": context.subject.name, "limit": min(count, MOST_CARDS), "only": only}
        return Step(action, count, why, "get_due_cards", arguments, {"count": count})

    due = due_counts(context)
    counts = Counter({task.action: task.minutes for task in tasks if task.action in ON_CARDS})
    reviews = counts["review_question"]
    mistakes = min(due["mistakes"], reviews)
    cards = min(due["reviews"], reviews - mistakes)
    counts["review_question"] = cards
    kinds = "; ".join(words for action, words in _KINDS_OF_CARD.items() if counts[action])
    steps = [
        quiz("review_mistakes", "mistakes", mistakes, _MISTAKES),
        quiz("cards", "cards", counts.total(), f"Ask so many of the call's cards: {kinds}."),
    ]
    questions = [item for item in course.due_items if item.is_met]
    count = min(len(questions), reviews - mistakes - cards)
    if count:
        first = {"card": questions[0].id}
        steps.append(Step("review_course_question", count, _COURSE_QUESTIONS, "review_card", first, {"count": count}))
    return [step for step in steps if step.minutes]
