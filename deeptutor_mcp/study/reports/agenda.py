"""Today's one list: the first day of the same plan that `create_study_plan` shows, with the call for each step."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from deeptutor_mcp.study.context import StudyContext
from deeptutor_mcp.study.ledger.session_days import latest_finished
from deeptutor_mcp.study.model import Item
from deeptutor_mcp.study.planning.frames import days_to_plan, frame_for
from deeptutor_mcp.study.planning.plans import what_to_drop
from deeptutor_mcp.study.planning.schedule import Plan, lay_out
from deeptutor_mcp.study.planning.tasks import ON_CARDS, Frame
from deeptutor_mcp.study.planning.topic_data import TopicData
from deeptutor_mcp.study.queue import due_counts

Step = dict[str, Any]

# The most that get_due_cards gives at once, and the most points that a step names.
MOST_CARDS, MOST_POINTS = 50, 20
FOLLOW_UP_MINUTES, SHORTEST_MINUTES = 10, 5

_REASONS = {
    "review_mistakes": "Earlier mistakes are due. Ask so many of the call's mistakes.",
    "review_point": "DeepTutor has these due for review.",
    "revise": "It has waited longest.",
    "check": "These have gone well or are said to be known. New questions confirm it.",
}
_KINDS_OF_CARD = {
    "review_question": "those that are due or in focus",
    "last_review": "today's share of the last review before the deadline",
    "learn_card": "new ones",
}
_EXTRA = "The learner has finished a session today already, so this list is extra. Offer it, and do not press."
_THEN_ANEW = "Then call start_session again, because the steps after this one change with the result."
_THEN_CHECK = "Teach it, then ask new questions on it with start_check."
_HOW_IT_WENT = (
    "The deadline, {}, has passed. Ask how it went. Then either set a new deadline with set_study_goal, or put the "
    "subject away with this call."
)


class Agenda:
    def __init__(self, context: StudyContext, data: TopicData, may_use: Callable[[str], bool]) -> None:
        self._context, self._data, self._may_use = context, data, may_use

    def plan(self, course_items: Sequence[Item], extra_focus: int = 0) -> tuple[Plan, Frame]:
        context = self._context
        data = replace(self._data, wanted=set()) if self._is_over or context.subject.is_archived else self._data
        met = [item for item in course_items if item.is_met]
        frame = frame_for(
            context, data, days_to_plan(context), context.goal.minutes_a_day, others=met, has_own_cards=True
        )
        frame.cards.due[context.today] += extra_focus
        return lay_out(data, frame, context.calendar), frame

    def has_too_much(self, plan: Plan) -> bool:
        """Whether work must be dropped, and there is still time to choose which."""
        return bool(plan.does_not_fit) and any(day.get("is_the_deadline") for day in plan.days[1:])

    @property
    def _is_over(self) -> bool:
        return self._context.goal.deadline is not None and self._context.goal.deadline < self._context.today

    def for_today(self, course_items: Sequence[Item], extra_focus: int, priorities: Sequence[str]) -> dict[str, Any]:
        """`extra_focus` counts the focus cards that are neither new nor due."""
        context, goal = self._context, self._context.goal
        if context.subject.is_archived:
            return {"agenda": []}
        is_over, (plan, frame) = self._is_over, self.plan(course_items, extra_focus)
        met = [item for item in course_items if item.is_met]
        today, due = plan.days[0], due_counts(context)
        course_due = [item for item in met if item.due_at is not None and item.due_at <= context.now]
        on_cards = self._on_cards(today["tasks"], due["mistakes"], due["reviews"] + extra_focus, course_due)
        steps = self._on_points(today["tasks"])
        after_placement = sum(step["action"] == "placement_check" for step in steps)
        steps[after_placement:after_placement] = on_cards
        if is_over:
            archive = self._call("edit_subject", subject=context.subject.name, archived=True)
            steps.insert(
                0, {"action": "ask_how_it_went", "minutes": 0, "why": _HOW_IT_WENT.format(goal.deadline)} | archive
            )
        spare = min(FOLLOW_UP_MINUTES, goal.minutes_a_day - today["minutes"])
        if priorities and spare >= SHORTEST_MINUTES and not (is_over or today.get("is_a_day_off")):
            why = f"The last session left these: {'; '.join(priorities)}"
            steps.append({"action": "follow_up", "minutes": spare, "why": why} | self._call("finish_session"))
        notes = [
            today.get("is_a_day_off") and "Today is a day off. If the learner wants to study anyway, quiz what is due.",
            today.get("is_the_deadline") and "Today is the deadline: only a light review, and nothing new.",
            any(each.day == context.today for each in latest_finished(context.ledger, context.subject.id, 1))
            and _EXTRA,
            self.has_too_much(plan) and what_to_drop(plan, frame, self._data),
        ]
        note = " ".join(str(each) for each in notes if each)
        return {"agenda": steps, "minutes_today": goal.minutes_a_day} | ({"about_the_agenda": note} if note else {})

    def _on_points(self, tasks: Sequence[Step]) -> list[Step]:
        steps: list[Step] = []
        for task in (each for each in tasks if each["action"] not in ON_CARDS):
            action, minutes = task["action"], task["minutes"]
            if action in ("placement_check", "mock_exam"):
                steps.append(self._exam(task))
            elif action in ("learn", "repair"):
                about = {
                    "action": action,
                    "minutes": minutes,
                    "point": task["name"],
                    "why": f"{task['why']} {_THEN_CHECK}",
                }
                steps.append(about | self._call("explain_topic", topic=task["knowledge_point_id"]))
            elif same := next((step for step in steps if step["action"] == action), None):
                same["points"].append(task["name"])
                same["minutes"] += minutes
            else:
                about = {"action": action, "minutes": minutes, "points": [task["name"]], "why": _REASONS[action]}
                steps.append(about | self._call("start_check"))
        return steps

    def _on_cards(self, tasks: Sequence[Step], mistakes: int, cards: int, course_due: Sequence[Item]) -> list[Step]:
        """One step for each of get_due_cards' two lists, and one for the course's. The counts are of what is due."""
        counts = Counter({task["action"]: task["count"] for task in tasks if task["action"] in ON_CARDS})
        mistakes = min(mistakes, counts["review_question"])
        cards = min(cards, counts["review_question"] - mistakes)
        of_the_course = course_due[: counts["review_question"] - mistakes - cards]
        counts["review_question"] = cards
        kinds = "; ".join(words for action, words in _KINDS_OF_CARD.items() if counts[action])
        return [
            *self._quiz("review_mistakes", mistakes, _REASONS["review_mistakes"]),
            *self._quiz("cards", counts.total(), f"Ask so many of the call's cards: {kinds}."),
            *self._on_the_course(of_the_course),
        ]

    def _quiz(self, action: str, count: int, why: str) -> list[Step]:
        only = "cards" if action == "cards" else "mistakes"
        call = self._call("get_due_cards", subject=self._context.subject.name, limit=min(count, MOST_CARDS), only=only)
        return [{"action": action, "minutes": count, "count": count, "why": why} | call] if count else []

    def _on_the_course(self, items: Sequence[Item]) -> list[Step]:
        why = "The course's own questions that are due. in_deeptutor has the first of them."
        about = {"action": "review_course_question", "minutes": len(items), "count": len(items), "why": why}
        return [about | self._call("review_card", card=items[0].id)] if items else []

    def _exam(self, task: Step) -> Step:
        """Of many points, it names some, evenly spread."""
        data, is_mock = self._data, task["action"] == "mock_exam"
        points = [point for point in data.topic_points if is_mock or not (point.readiness and point.readiness.attempts)]
        stride = max(1, len(points) / MOST_POINTS)
        chosen = [points[int(number * stride)].stored.name for number in range(min(len(points), MOST_POINTS))]
        if is_mock:
            return task | {"points": chosen} | self._call("start_check", title="Mock exam")
        about = {"points": chosen, "why": f"{task['why']} {_THEN_ANEW}"}
        return task | about | self._call("start_check", title="Placement check")

    def _call(self, tool: str, **arguments: object) -> Step:
        return {"call": {"tool": tool} | ({"arguments": arguments} if arguments else {})} if self._may_use(tool) else {}
