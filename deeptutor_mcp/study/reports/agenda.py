"""Today's agenda: the first day of the plan that `create_study_plan` shows, with the tool call for each step.

A card takes one minute, so the `minutes` of a task on cards are also its number of cards.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from deeptutor_mcp.study.checks.outlook import FEWEST_ANSWERS, MOCK_POINTS
from deeptutor_mcp.study.planning.model import MINUTES_FOR_A_QUESTION, ON_CARDS, QUESTIONS_AFTER_A_LESSON, Task
from deeptutor_mcp.study.planning.plans import ON_THE_DEADLINE, what_to_drop
from deeptutor_mcp.study.records import PLACEMENT_CHECK
from deeptutor_mcp.study.reports.standing import Standing
from deeptutor_mcp.study.views import Row
from deeptutor_mcp.text.plurals import counted

# The most cards that get_due_cards gives at once, and the most questions that start_check takes.
MOST_CARDS = 50
MOST_QUESTIONS = 60
# A shorter part of a lesson has room for only one idea.
SHORTEST_WHOLE_LESSON = 10
LEAST_FOLLOW_UP_MINUTES = 5
MOST_FOLLOW_UP_MINUTES = 10

_PRACTICE = {
    "check": "The learner declared this mastered. Confirm that with {questions}.",
    "review_point": "DeepTutor has a review due. Ask {questions}.",
    "revise": "Of the points that go well, these have the most marks at risk. Have the learner recall the main "
    "ideas, then ask {questions}.",
    "mixed_check": "Practice shows what is still known. Ask {questions}.",
}
_HOW_IT_WENT = (
    "The deadline, {}, has passed. Ask how it went. To go on studying, change or clear the deadline with "
    "set_study_goal. Otherwise archive the subject with this call."
)
_FOR_MORE = "If the learner wants to study anyway, call start_session with the minutes that they have."


@dataclass(frozen=True)
class ToolCall:
    tool: str
    arguments: Row = field(default_factory=dict)


@dataclass
class Step:
    action: str
    minutes: int
    why: str
    # The call that does the step, if the caller has that tool.
    call: ToolCall | None = None
    # What the step is about: a lesson's point, a check's points, or a count of cards.
    point: str = ""
    points: list[str] = field(default_factory=list)
    count: int = 0


@dataclass(frozen=True)
class Agenda:
    steps: list[Step]
    minutes: int
    # What the tutor should know about the day as a whole.
    about: str = ""


def agenda_for(standing: Standing, priorities: Sequence[str], may_use: Callable[[str], bool]) -> Agenda:
    """Today's steps. `priorities` are what the last session left for this one."""
    context = standing.context
    if context.subject.is_archived:
        return Agenda([], minutes=0)
    if standing.is_over:
        archive = ToolCall("edit_subject", {"subject": context.subject.name, "archived": True})
        agenda = Agenda([Step("ask_how_it_went", 0, _HOW_IT_WENT.format(context.goal.deadline), archive)], minutes=0)
    else:
        agenda = Agenda(
            _todays_steps(standing, priorities), standing.plan.frame.minutes_today, _about_the_day(standing)
        )
    for step in agenda.steps:
        if step.call and not may_use(step.call.tool):
            step.call = None
    return agenda


def _todays_steps(standing: Standing, priorities: Sequence[str]) -> list[Step]:
    plan = standing.plan
    today = plan.days[0]
    steps = _steps_on_cards(standing, today.tasks)
    steps += [_step_on_points(standing, task) for task in today.tasks if task.action not in ON_CARDS]
    steps.sort(key=lambda step: step.action != "placement_check")
    spare = min(MOST_FOLLOW_UP_MINUTES, plan.frame.minutes_today - today.minutes)
    left_over = f"what the last session left for this one: {'; '.join(priorities)}"
    if priorities and not today.is_the_deadline:
        if spare >= LEAST_FOLLOW_UP_MINUTES:
            steps.append(Step("follow_up", spare, f"Work on {left_over}", ToolCall("finish_session")))
        elif steps and steps[-1].action == "mixed_check":
            steps[-1].why += f" Include {left_over}"
    return steps


def _about_the_day(standing: Standing) -> str:
    plan = standing.plan
    today = plan.days[0]
    notes = []
    if standing.days_away:
        notes.append(f"The learner has missed {standing.days_away} study days in a row.")
    if today.is_the_deadline:
        notes.append(ON_THE_DEADLINE)
    if standing.minutes is None:
        usual = plan.frame.minutes_per_day
        spent = usual - plan.frame.minutes_today
        if today.is_a_day_off and not today.is_the_deadline:
            notes.append(f"Today is a day off. {_FOR_MORE}")
        elif spent == usual:
            notes.append(f"Today's {usual} minutes are done. {_FOR_MORE}")
        elif spent:
            notes.append(f"The learner has already done about {spent} of today's {usual} minutes.")
    planned = sum(task.minutes for task in today.tasks if task.action in ("review_question", "last_review"))
    due = plan.frame.cards.due.get(today.date, 0) + plan.frame.cards.last_review.get(today.date, 0)
    # The plan keeps time for cards that were just missed, but they are not due yet.
    due -= standing.due.coming_back
    if planned < due:
        notes.append(f"Today has time for {planned} of the {counted(due, 'due review')}.")
    if plan.is_overfull:
        notes.append(what_to_drop(plan))
    return " ".join(notes)


def _step_on_points(standing: Standing, task: Task) -> Step:
    if not task.points:
        return _exam(standing, task)
    if task.action in ("learn", "repair"):
        return _lesson(task)
    minutes_for_questions = task.minutes // 2 if task.action == "revise" else task.minutes
    count = min(MOST_QUESTIONS, max(len(task.points), minutes_for_questions // MINUTES_FOR_A_QUESTION))
    why = _PRACTICE[task.action].format(questions=counted(count, "new question"))
    return Step(task.action, task.minutes, why, ToolCall("start_check"), points=task.point_names)


def _lesson(task: Task) -> Step:
    point = task.points[0].stored
    teach = "Teach it" if task.action == "learn" else "Go over it again"
    if task.points[0].readiness.has_only_slipped:
        teach = "It has mostly gone well lately, so go over only what went wrong"
    how = f"{teach}, then ask {QUESTIONS_AFTER_A_LESSON} new questions on it with start_check."
    if task.minutes < SHORTEST_WHOLE_LESSON:
        how = "There is time for only one idea of it. Explain that, then ask 1 new question with start_check."
    call = ToolCall("explain_topic", {"topic": point.id})
    return Step(task.action, task.minutes, f"{task.why} {how}", call, point=point.name)


def _exam(standing: Standing, task: Task) -> Step:
    """The step for a mock exam (on all points) or a placement check (on untried ones), with a question a minute."""
    is_mock = task.action == "mock_exam"
    names = [each.point.name for each in standing.points if is_mock or not each.attempts]
    most = min(len(names), task.minutes, MOCK_POINTS)
    sample = [names[number * len(names) // most] for number in range(most)]
    if is_mock:
        title = "Mock exam"
        how = f"Ask {task.minutes} new questions across these points, with no hints."
    else:
        title = PLACEMENT_CHECK
        how = f"Ask {max(FEWEST_ANSWERS, most)} questions, at least one on each point."
    why = f"{task.why} {how} Then call start_session again, because the result changes the later steps."
    return Step(task.action, task.minutes, why, ToolCall("start_check", {"title": title}), points=sample)


def _steps_on_cards(standing: Standing, tasks: Sequence[Task]) -> list[Step]:
    """Share today's reviews out among the subject's mistakes, its cards and the course's questions, in that order."""

    def quiz(action: str, only: str, count: int, why: str) -> Step:
        arguments = {"subject": standing.context.subject.name, "limit": min(count, MOST_CARDS), "only": only}
        if count > MOST_CARDS:
            why += f" get_due_cards gives {MOST_CARDS} at a time."
        return Step(action, count, why, ToolCall("get_due_cards", arguments), count=count)

    due = standing.due
    planned = Counter({task.action: task.minutes for task in tasks})
    mistakes = min(due.mistakes, planned["review_question"])
    reviews = min(due.reviews, planned["review_question"] - mistakes)
    left_for_questions = planned["review_question"] - mistakes - reviews
    questions = [item for item in standing.due_in_course if item.is_met][:left_for_questions]
    steps = []
    if mistakes:
        why = f"Ask {counted(mistakes, 'earlier mistake')} again."
        steps.append(quiz("review_mistakes", "mistakes", mistakes, why))
    cards = reviews + planned["last_review"] + planned["learn_card"]
    if cards:
        why = _about_cards(reviews, planned["last_review"], planned["learn_card"])
        steps.append(quiz("cards", "cards", cards, why))
    if questions:
        why = f"Ask {counted(len(questions), 'due question')} of the course. in_deeptutor.due_questions has the first."
        call = ToolCall("review_card", {"card": questions[0].id})
        steps.append(Step("review_course_question", len(questions), why, call, count=len(questions)))
    return steps


def _about_cards(reviews: int, last_reviews: int, new: int) -> str:
    """Such as "Ask 12 cards: 8 reviews and 4 new."."""
    total = reviews + last_reviews + new
    if new == total:
        return f"Ask {counted(new, 'new card')}."
    if reviews == total:
        return f"Ask {counted(reviews, 'due card')}."
    if last_reviews == total:
        return f"Ask {counted(last_reviews, 'card')} in the last review before the deadline."
    kinds = [
        (reviews, counted(reviews, "review")),
        (last_reviews, f"{last_reviews} in the last review before the deadline"),
        (new, f"{new} new"),
    ]
    return f"Ask {total} cards: {' and '.join(words for count, words in kinds if count)}."
