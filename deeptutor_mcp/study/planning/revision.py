"""Ranks what to revise in a topic."""

from typing import Any

from deeptutor_mcp.study.model import AskedQuestion, Item
from deeptutor_mcp.study.planning.topic_data import TopicData


def checklist(topic: TopicData) -> list[dict[str, Any]]:
    """What to revise, weakest first. Among equals, what is due or unconfirmed comes before what was never begun."""
    ranked: list[tuple[float, dict[str, Any]]] = []
    for point in topic.topic_points:
        if point.weakness or point.stored.is_review_due or not point.is_mastered:
            entry_ids = [entry.id for entry in point.weak_entries[:10]]
            rank = (
                point.weakness + (0.5 if point.stored.is_review_due else 0) - (0.25 if point.stored.is_declared else 0)
            )
            ranked.append(
                (rank, {"kind": "point", **point.reference(), "evidence": point.evidence, "entry_ids": entry_ids})
            )
    for entry in topic.entries:
        if entry.is_weak and entry.point not in topic.wanted:
            item = {"kind": "question", "name": entry.front[:300], "entry_id": entry.id}
            failures = entry.schedule.lapses + (
                1 if isinstance(entry, AskedQuestion) and entry.was_answered_wrongly else 0
            )
            ranked.append((max(1, failures) - 0.1, item | {"evidence": _evidence_on(entry)}))
    if new := topic.new_cards:
        ids = [card.id for card in new[:10]]
        evidence = [f"{len(new)} card(s) have not been attempted."]
        ranked.append((-1, {"kind": "new_cards", "name": "New cards", "evidence": evidence, "entry_ids": ids}))
    return [item for _, item in sorted(ranked, key=lambda pair: -pair[0])]


def _evidence_on(entry: Item) -> list[str]:
    evidence = []
    if isinstance(entry, AskedQuestion) and entry.was_answered_wrongly:
        evidence.append(f"Answered: {entry.learner_answer[:300]}")
    if entry.schedule.lapses:
        evidence.append(
            f"Missed in {entry.schedule.lapses} of {entry.schedule.reviews} review(s), and not free in the last."
        )
    elif entry.schedule.reviews:
        evidence.append("It needed help in its last review.")
    return evidence
