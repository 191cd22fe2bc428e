"""What to revise in a topic, as `generate_revision_checklist` lists it."""

from deeptutor_mcp.study.checks.readiness import State
from deeptutor_mcp.study.ledger.items import only
from deeptutor_mcp.study.model import AskedQuestion, Card, Item, Status
from deeptutor_mcp.study.planning.topic import Topic
from deeptutor_mcp.study.views import Row
from deeptutor_mcp.text.plurals import counted

MAX_IDS = 10
MAX_CHARS = 300


def checklist(topic: Topic) -> list[Row]:
    """What to revise, weakest first. Among equals, a point that is due comes early, and a declared one late."""
    ranked: list[tuple[float, Row]] = []
    for point in topic.points:
        if point.weakness or point.stored.is_review_due or point.readiness.state is not State.ASSESSED:
            rank = point.weakness + 0.5 * point.stored.is_review_due - 0.25 * point.stored.is_declared
            details = {"evidence": point.evidence, "entry_ids": [item.id for item in point.weak_items[:MAX_IDS]]}
            ranked.append((rank, {"kind": "point", **point.readiness.reference(), **details}))
    ranked += [_ranked_item(item) for item in topic.items if item.is_weak and item.point not in topic.wanted]
    oldest_first = only(Card, reversed(topic.items))
    new = [card.id for card in oldest_first if card.status is Status.NEW and not card.is_moved_on]
    if new:
        details = {"evidence": [f"{counted(len(new), 'card')} not begun yet."], "entry_ids": new[:MAX_IDS]}
        ranked.append((-1, {"kind": "new_cards", "name": "New cards", **details}))
    return [row for _, row in sorted(ranked, key=lambda pair: -pair[0])]


def _ranked_item(item: Item) -> tuple[float, Row]:
    """The item's rank and its row in the checklist. The rank is just below that of a point with as many failures."""
    failures = item.schedule.lapses
    evidence = []
    if isinstance(item, AskedQuestion) and item.was_answered_wrongly:
        failures += 1
        evidence.append(f"Answered: {item.learner_answer[:MAX_CHARS]}")
    if item.schedule.lapses:
        missed = f"Missed in {item.schedule.lapses} of {counted(item.schedule.reviews, 'review')}"
        evidence.append(f"{missed}, and not recalled unaided in the last one.")
    elif item.schedule.reviews:
        evidence.append("It needed help in its last review.")
    row = {"kind": "question", "name": item.front[:MAX_CHARS], "entry_id": item.id, "evidence": evidence}
    return max(1, failures) - 0.1, row
