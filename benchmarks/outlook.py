"""How often the outlook's range holds the true score, on simulated learners. It claims 8 times in 10."""

import random
import statistics
from collections.abc import Callable
from dataclasses import dataclass, field

from deeptutor_mcp.study.checks.outlook import Outlook, outlook_of
from deeptutor_mcp.study.checks.scores import FirstAnswer, PointAnswers

LEARNERS = 2000
POINTS = 20
DAYS = 21
# The shares of an exam in which five points count 70%.
HEAVY_FIRST = [0.7 / 5] * 5 + [0.3 / (POINTS - 5)] * (POINTS - 5)


@dataclass
class Learner:
    """Has a chance of answering right on each point. The true score is their mean, by the points' shares."""

    luck: random.Random
    chances: list[float]
    shares: list[float] = field(default_factory=lambda: [1 / POINTS] * POINTS)
    # For each point, the day of each answer and whether it was right.
    answers: list[list[tuple[int, bool]]] = field(default_factory=lambda: [[] for _ in range(POINTS)])
    day: int = 0

    def answer(self, points: range | list[int]) -> None:
        for point in points:
            is_right = self.luck.random() < self.chances[point]
            self.answers[point].append((self.day, is_right))

    def answer_daily(self, change: Callable[[float], float] = lambda chance: chance) -> None:
        for _ in range(self.luck.randint(3, DAYS)):
            self.day += 1
            self.chances = list(map(change, self.chances))
            self.answer(self.luck.sample(range(POINTS), 4))

    def outlook(self) -> Outlook | None:
        answers = [[FirstAnswer(self.day - day, is_right) for day, is_right in each] for each in self.answers]
        return outlook_of(list(map(PointAnswers, self.shares, answers)))

    def stay_away(self, days: int, daily_loss: float) -> None:
        self.day += days
        self.chances = [chance * (1 - daily_loss) ** days for chance in self.chances]

    def true_score(self) -> float:
        return sum(share * chance for share, chance in zip(self.shares, self.chances, strict=True))


def placed(luck: random.Random, lowest: float = 0.2, highest: float = 0.95, likeness: float = 6) -> Learner:
    """After one question on each point. The lower `likeness`, the more the points differ."""
    level = luck.uniform(lowest, highest)
    learner = Learner(luck, [luck.betavariate(level * likeness, (1 - level) * likeness) for _ in range(POINTS)])
    learner.answer(range(POINTS))
    return learner


def steady(luck: random.Random, lowest: float = 0.2, highest: float = 0.95, likeness: float = 6) -> Learner:
    learner = placed(luck, lowest, highest, likeness)
    learner.answer_daily()
    return learner


def improving(luck: random.Random, daily_gain: float = 0.02) -> Learner:
    learner = placed(luck, 0.2, 0.6)
    learner.answer_daily(lambda chance: chance + daily_gain * (1 - chance))
    return learner


def repairing(luck: random.Random) -> Learner:
    """Follows the agenda: is taught two points a day that went wrong, and is asked about them again."""
    learner = placed(luck)
    for _ in range(luck.randint(1, DAYS)):
        learner.day += 1
        for point in [point for point in range(POINTS) if not learner.answers[point][-1][1]][:2]:
            learner.chances[point] += 0.7 * (1 - learner.chances[point])
            learner.answer([point])
        learner.answer(luck.sample(range(POINTS), 2))
    return learner


def drilled(luck: random.Random) -> Learner:
    """Is weak, so lessons take all the time. Only points that went wrong are asked again, three times each."""
    learner = placed(luck, 0.25, 0.5)
    gain_of_a_lesson = luck.uniform(0.1, 0.7)
    for _ in range(luck.randint(3, DAYS)):
        learner.day += 1
        for point in [point for point in range(POINTS) if not learner.answers[point][-1][1]][:2]:
            learner.chances[point] += gain_of_a_lesson * (1 - learner.chances[point])
            learner.answer([point] * 3)
    return learner


def on_the_agenda(luck: random.Random, largest_gain: float, likeness: float = 6) -> Learner:
    """Is weak. Each day has lessons on three points, and a point is left alone once it has had a good run."""
    learner = placed(luck, 0.25, 0.5, likeness)
    gain_of_a_lesson = luck.uniform(0, largest_gain)
    # One right answer masters an idea, and three master a fact.
    runs = [luck.choice([1, 3]) for _ in range(POINTS)]
    for _ in range(luck.randint(3, DAYS)):
        learner.day += 1
        weak = [point for point, run in enumerate(runs) if not all(right for _, right in learner.answers[point][-run:])]
        for point in sorted(weak, key=lambda point: len(learner.answers[point]))[:3]:
            learner.chances[point] += gain_of_a_lesson * (1 - learner.chances[point])
            learner.answer([point] * luck.randint(2, 3))
        if len(weak) < 3:
            learner.answer(luck.sample(range(POINTS), 6))
    return learner


def mastering_a_few(luck: random.Random) -> Learner:
    """Knows little, masters a few points, and is asked only about those."""
    learner = placed(luck, 0.05, 0.3)
    mastered = luck.sample(range(POINTS), luck.randint(2, 6))
    for point in mastered:
        learner.chances[point] = luck.uniform(0.85, 1)
    for _ in range(luck.randint(3, 10)):
        learner.day += 1
        learner.answer(luck.sample(mastered, 2) * 3)
    return learner


def choosing(luck: random.Random) -> Learner:
    """Knows a point or does not, and asks to be checked only on the three best points or the three worst."""
    learner = placed(luck, 0.2, 0.8, likeness=0.7)
    chosen = sorted(range(POINTS), key=lambda point: learner.chances[point], reverse=luck.random() < 0.5)[:3]
    for _ in range(luck.randint(2, 8)):
        learner.day += 1
        learner.answer(chosen * 3)
    return learner


def away(luck: random.Random, daily_loss: float = 0.005) -> Learner:
    """Stays away for up to two months."""
    learner = steady(luck)
    learner.stay_away(luck.randint(7, 60), daily_loss)
    return learner


def half_tested(luck: random.Random) -> Learner:
    """Knows anything from none of the untested points to as much as of the others."""
    learner = steady(luck)
    known = luck.random()
    for point in range(POINTS // 2, POINTS):
        learner.answers[point] = []
        learner.chances[point] *= known
    return learner


def weighted(luck: random.Random) -> Learner:
    learner = steady(luck)
    learner.shares = HEAVY_FIRST
    return learner


def with_a_module_apart(luck: random.Random) -> Learner:
    """Knows the five points that count 70% better or worse than the others."""
    chances = [luck.uniform(0.1, 0.95)] * 5 + [luck.uniform(0.1, 0.95)] * (POINTS - 5)
    learner = Learner(luck, chances, HEAVY_FIRST)
    learner.answer(range(POINTS))
    learner.answer_daily()
    return learner


def slipping(luck: random.Random) -> Learner:
    learner = placed(luck, 0.5, 0.95)
    learner.answer_daily(lambda chance: chance * 0.995)
    return learner


def with_a_mock(learner: Learner, gain: float = 0) -> Learner:
    """Gains that part of the missing marks unseen, and then answers one question on each point."""
    learner.day += 1
    learner.chances = [chance + gain * (1 - chance) for chance in learner.chances]
    learner.answer(range(POINTS))
    return learner


def after_a_break(learner: Learner) -> Learner:
    """Forgets during a break, and comes back for four questions."""
    learner.stay_away(learner.luck.randint(4, 20), 0.01)
    learner.answer(learner.luck.sample(range(POINTS), 4))
    return learner


def levelling_off(luck: random.Random) -> Learner:
    learner = improving(luck, 0.03)
    learner.answer_daily()
    return learner


def every_third_day(luck: random.Random) -> Learner:
    learner = placed(luck, 0.2, 0.7)
    for _ in range(luck.randint(2, 7)):
        learner.stay_away(3, 0.003)
        learner.chances = [chance + 0.05 * (1 - chance) for chance in learner.chances]
        learner.answer(luck.sample(range(POINTS), 8))
    return learner


def point_by_point(luck: random.Random) -> Learner:
    """Is taught the points in order, and answers three questions after each lesson."""
    learner = placed(luck, 0.1, 0.5)
    for point in range(luck.randint(1, POINTS)):
        learner.day += 1
        learner.chances[point] += 0.6 * (1 - learner.chances[point])
        learner.answer([point] * 3)
    return learner


def whole_term(luck: random.Random) -> Learner:
    learner = placed(luck, 0.2, 0.6)
    for _ in range(7):
        learner.answer_daily(lambda chance: chance + 0.008 * (1 - chance))
    return learner


KINDS: dict[str, Callable[[random.Random], Learner]] = {
    "Only a placement check": placed,
    "Steady": steady,
    "Strong": lambda luck: steady(luck, 0.85, 0.97),
    "Knows a point or does not": lambda luck: steady(luck, likeness=1),
    "Improving": improving,
    "Repairs what went wrong": repairing,
    "Is asked only what went wrong": drilled,
    "Away and forgetting": away,
    "Half of the points untested": half_tested,
    "A quarter of the points count 70%": weighted,
    "Improving twice as fast": lambda luck: improving(luck, 0.04),
    "Slipping while studying": slipping,
    "Away and forgetting nothing": lambda luck: away(luck, 0),
    "Back after a break": lambda luck: after_a_break(improving(luck)),
    "Steady, then a mock exam": lambda luck: with_a_mock(steady(luck)),
    "Crams, then a mock exam": lambda luck: with_a_mock(steady(luck, 0.2, 0.6), gain=0.5),
    "Improves, then levels off": levelling_off,
    "Learns one point a day": point_by_point,
    "Improves slowly for three months": whole_term,
    "Improves on every third day": every_third_day,
    "Improving, then a mock exam": lambda luck: with_a_mock(improving(luck)),
    "Follows the agenda, learns nothing": lambda luck: on_the_agenda(luck, 0, likeness=200),
    "Follows the agenda, learns slowly": lambda luck: on_the_agenda(luck, 0.15),
    "Follows the agenda, learns well": lambda luck: on_the_agenda(luck, 0.7),
    "Knows a heavy module differently": with_a_module_apart,
    "Follows the agenda, then is away": lambda luck: after_a_break(on_the_agenda(luck, 0.4)),
    "Follows the agenda, then a mock": lambda luck: with_a_mock(on_the_agenda(luck, 0.4, likeness=3)),
    "Is strong, and slips during a break": lambda luck: after_a_break(steady(luck, 0.75, 0.95)),
    "Masters a few points": mastering_a_few,
    "Chooses what to be checked on": choosing,
    # The estimate's constants were chosen on the kinds above. The kinds below played no part in that.
    "Follows the agenda, knows a few well": lambda luck: on_the_agenda(luck, 0.3, likeness=2),
    "Repairs, then a mock exam": lambda luck: with_a_mock(repairing(luck)),
    "Learns point by point, then a break": lambda luck: after_a_break(point_by_point(luck)),
}


def main() -> None:
    print(f"{'Learner':38}held  width  error  bias")
    for name, simulate in KINDS.items():
        luck = random.Random(name)
        learners = (simulate(luck) for _ in range(LEARNERS))
        found = [(outlook, each.true_score()) for each in learners if (outlook := each.outlook())]
        held = statistics.mean(outlook.low <= true <= outlook.high for outlook, true in found)
        width = statistics.mean(outlook.high - outlook.low for outlook, _ in found)
        error = statistics.mean(abs(outlook.expected - true) for outlook, true in found)
        bias = statistics.mean(outlook.expected - true for outlook, true in found)
        print(f"{name:38}{held:4.0%}  {width:5.2f}  {error:5.3f}  {bias:+.2f}")


if __name__ == "__main__":
    main()
