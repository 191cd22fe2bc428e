"""Ranks what to revise in a topic."""

from typing import Any

from deeptutor_mcp.study.holdings import Holdings, is_mistake, is_weak, key_of, lapses_of
from deeptutor_mcp.study.rules import reviews_of


def checklist(holdings: Holdings) -> list[dict[str, Any]]:
    """Weakest first. Among equals, what is due or unconfirmed comes before what was never begun."""
    ranked: list[tuple[float, dict[str, Any]]] = []
    for point in holdings.topic_points:
        is_due = bool(point.review and point.review["due"])
        if point.weakness or is_due or not point.is_assessed_mastered:
            entry_ids = [str(entry["id"]) for entry in point.weak_entries[:10]]
            rank = point.weakness + 0.5 * is_due - 0.25 * (point.stored["mastery_source"] == "learner")
            ranked.append(
                (rank, {"kind": "point", **point.reference(), "evidence": point.evidence, "entry_ids": entry_ids})
            )
    for entry in holdings.entries:
        if is_weak(entry) and key_of(entry) not in holdings.wanted:
            evidence = [f"Answered: {entry['user_answer'][:300]}"] if is_mistake(entry) else []
            if reviews_of(entry):
                missed = f"Missed in {lapses_of(entry)} of {reviews_of(entry)} review(s), and not free in the last."
                evidence.append(missed if lapses_of(entry) else "It needed help in its last review.")
            item = {
                "kind": "question",
                "name": entry["question"][:300],
                "entry_id": str(entry["id"]),
                "evidence": evidence,
            }
            ranked.append((max(1, is_mistake(entry) + lapses_of(entry)) - 0.1, item))
    if new := holdings.new_cards:
        ids = [str(entry["id"]) for entry in new[:10]]
        evidence = [f"{len(new)} card(s) have not been attempted."]
        ranked.append((-1, {"kind": "new_cards", "name": "New cards", "evidence": evidence, "entry_ids": ids}))
    return [item for _, item in sorted(ranked, key=lambda pair: -pair[0])]
