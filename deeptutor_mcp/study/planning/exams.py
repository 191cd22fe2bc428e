"""When a plan has its placement check and its mock exams."""

from collections.abc import Sequence
from datetime import date, timedelta

from deeptutor_mcp.study.planning.tasks import MINUTES, Frame, Task
from deeptutor_mcp.study.records import GoalMilestone

# A quarter of the run is left after the mock, within these days.
LEAST_LEAD, MOST_LEAD = 2, 7
# A large check this many days before the mock's day stands for it.
EARLY_DAYS = 3
# A shorter plan with no deadline has no mock exam.
DAYS_FOR_A_MOCK_EXAM = 5


def exams_in(frame: Frame, study_days: Sequence[date], milestones: Sequence[GoalMilestone]) -> list[Task]:
    """`study_days` are without the exam's own."""
    reasons = {each.date - timedelta(1): f"The next day is a milestone: {each.name}" for each in milestones}
    reasons = {day: why for day, why in reasons.items() if day > frame.dates[0]}
    if frame.deadline is None and len(frame.dates) >= DAYS_FOR_A_MOCK_EXAM:
        reasons.setdefault(frame.dates[-2], "It shows what to revise on the last day.")
    elif frame.deadline and (day := _day_of_the_mock(frame, frame.deadline, study_days)):
        reasons[day] = f"It shows what to repair, with {(frame.deadline - day).days} day(s) left to do so."
    exams = [_exam("mock_exam", why, _on_or_before(day, study_days)) for day, why in sorted(reasons.items())]
    if frame.needs_placement and study_days:
        why = "Too little has been tested. One question on each point shows what need not be taught."
        return [_exam("placement_check", why, study_days[0]), *exams]
    return exams


def _day_of_the_mock(frame: Frame, deadline: date, study_days: Sequence[date]) -> date | None:
    """It goes by when the deadline was set, so that it does not slide as the days pass. One that was missed is next."""
    run = (deadline - (frame.run_began or frame.dates[0])).days
    day = deadline - timedelta(min(MOST_LEAD, max(LEAST_LEAD, run // 4)))
    if frame.last_mock and frame.last_mock >= day - timedelta(EARLY_DAYS):
        return None
    # With one day left, the placement check is the mock.
    free = study_days[1:] if frame.needs_placement else study_days
    return max(_on_or_before(day, free), free[0]) if free else None


def _on_or_before(day: date, study_days: Sequence[date]) -> date:
    return max((each for each in study_days if each <= day), default=day)


def _exam(action: str, why: str, day: date) -> Task:
    return Task({"action": action, "why": why}, MINUTES[action], day)
