"""How often the outlook's range holds the true score, on simulated learners. It claims 8 times in 10."""

import random
import statistics
from collections.abc import Callable
from dataclasses import dataclass, field

from deeptutor_mcp.courses.model import Attempt
from deeptutor_mcp.study.checks.outlook import Outlook, outlook_of
from deeptutor_mcp.study.days import DAY_SECONDS

LEARNERS, POINTS, DAYS = 2000, 20, 21


@dataclass
class Learner:
    """Has a chance of answering right on each point. The true score is their mean, by the points' shares."""

    luck: random.Random
    chances: list[float]
    shares: list[float] = field(default_factory=lambda: [1 / POINTS] * POINTS)
    attempts: list[list[Attempt]] = field(default_factory=lambda: [[] for _ in range(POINTS)])
    day: int = 0

    def answer(self, points: range | list[int]) -> None:
        for point in points:
            is_right = self.luck.random() < self.chances[point]
            self.attempts[point].append(Attempt(self.day * DAY_SECONDS, is_right, float(is_right)))

    def answer_daily(self, change: Callable[[float], float] = lambda chance: chance) -> None:
        for _ in range(self.luck.randint(3, DAYS)):
            self.day, self.chances = self.day + 1, list(map(change, self.chances))
            self.answer(self.luck.sample(range(POINTS), 4))

    def outlook(self) -> Outlook | None:
        return outlook_of(list(zip(self.shares, self.attempts, strict=True)), self.day * DAY_SECONDS)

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


def improving(luck: random.Random) -> Learner:
    learner = placed(luck, 0.2, 0.6)
    learner.answer_daily(lambda chance: chance + 0.02 * (1 - chance))
    return learner


def repairing(luck: random.Random) -> Learner:
    """Follows the agenda: is taught two points a day that went wrong, and is asked about them again."""
    learner = placed(luck)
    for _ in range(luck.randint(1, DAYS)):
        learner.day += 1
        for point in [point for point in range(POINTS) if not learner.attempts[point][-1].went_well][:2]:
            learner.chances[point] += 0.7 * (1 - learner.chances[point])
            learner.answer([point])
        learner.answer(luck.sample(range(POINTS), 2))
    return learner


def away(luck: random.Random) -> Learner:
    """Forgets half a percent a day, for up to two months."""
    learner, days = steady(luck), luck.randint(7, 60)
    learner.day, learner.chances = learner.day + days, [chance * 0.995**days for chance in learner.chances]
    return learner


def half_tested(luck: random.Random) -> Learner:
    """Knows anything from none of the untested points to as much as of the others."""
    learner, known = steady(luck), luck.random()
    for point in range(POINTS // 2, POINTS):
        learner.attempts[point], learner.chances[point] = [], learner.chances[point] * known
    return learner


def weighted(luck: random.Random) -> Learner:
    learner = steady(luck)
    learner.shares = [0.7 / 5] * 5 + [0.3 / (POINTS - 5)] * (POINTS - 5)
    return learner


KINDS: dict[str, Callable[[random.Random], Learner]] = {
    "Only a placement check": placed,
    "Steady": steady,
    "Strong": lambda luck: steady(luck, 0.85, 0.97),
    "Knows a point or does not": lambda luck: steady(luck, likeness=1),
    "Improving": improving,
    "Repairs what went wrong": repairing,
    "Away and forgetting": away,
    "Half of the points untested": half_tested,
    "A quarter of the points count 70%": weighted,
}


def main() -> None:
    print(f"{'Learner':36}held  width  expected - true")
    for name, simulate in KINDS.items():
        luck = random.Random(name)
        learners = (simulate(luck) for _ in range(LEARNERS))
        found = [(outlook, each.true_score()) for each in learners if (outlook := each.outlook())]
        held = statistics.mean(outlook.low <= true <= outlook.high for outlook, true in found)
        width = statistics.mean(outlook.high - outlook.low for outlook, _ in found)
        error = statistics.mean(outlook.expected - true for outlook, true in found)
        print(f"{name:36}{held:4.0%}  {width:5.2f}  {error:+.2f}")


if __name__ == "__main__":
    main()
