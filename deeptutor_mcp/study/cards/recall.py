"""How many of a subject's cards FSRS expects the learner to know on the deadline."""

from typing import Any

from deeptutor_mcp.study.context import StudyContext
from deeptutor_mcp.study.ledger.counts import Pile
from deeptutor_mcp.study.scheduler import chance_of_recall

# Of a larger deck, so many cards are worked out, evenly spread.
SAMPLE = 200


def recall_on_the_deadline(context: StudyContext) -> dict[str, Any] | None:
    deadline, pile = context.goal.deadline, Pile(context.ledger, context.subject.id, "card")
    if deadline is None or deadline < context.today:
        return None
    begun, new = pile.count("due_at IS NOT NULL"), pile.count_waiting()
    if not begun + new:
        return None
    sample = pile.evenly_spread(max(1, begun // SAMPLE))
    chances = [
        chance_of_recall(card.schedule, context.calendar.start_of(deadline), context.calendar) for card in sample
    ]
    return {
        "expected": round(sum(chances) / max(1, len(chances)) * begun / (begun + new), 2),
        "cards": begun + new,
        "not_begun": new,
        "basis": f"FSRS's estimate for {deadline} if no card is reviewed until then. Cards not begun count as 0.",
    }
