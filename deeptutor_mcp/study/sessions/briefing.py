"""What a tutor needs to carry on, in a fixed number of requests and a fixed space, however long the history."""

from typing import Any

from deeptutor_mcp.catalog.json_text import compact
from deeptutor_mcp.concurrency import together
from deeptutor_mcp.study.cards.deck import Deck
from deeptutor_mcp.study.cards.focus import FocusPlan, plan_cards
from deeptutor_mcp.study.cards.lookup import card_view
from deeptutor_mcp.study.mistakes.misconceptions import misconceptions_in
from deeptutor_mcp.study.sessions.activity import unfinished_work
from deeptutor_mcp.study.sessions.goals import goal_view, is_benchmark_day
from deeptutor_mcp.study.store import bank
from deeptutor_mcp.study.store.entries import Mistake, Status
from deeptutor_mcp.study.store.paths import path_if_any
from deeptutor_mcp.study.store.subject import Study

# Leaves room for the wrapper within 8,000.
MAX_CHARS = 7900
RECENT_MISTAKES = 100
UNFINISHED = 2
DEBRIEFS, MISCONCEPTIONS, NEW_CARDS, DUE_CARDS, OTHER_SUBJECTS = 3, 5, 3, 6, 8

_NEVER_CUT = ("subject", "date", "deadline", "until", "status", "result", "tool")

RULES = [
    "Ask one thing at a time, and let the learner try before you hint, correct or show a card's back.",
    "Work in the focus cards, then open misconceptions. A card is free only if it was used unprompted.",
    "Report only what happened: no invented minutes or scores, and nothing about the learner's character.",
    "When the learner ends the session, call finish_session with this session_id. It saves everything at once.",
]
UNDELIVERED = (
    "This briefing lacks those. Waiting ones arrive by themselves. Tell the learner of failed ones: the owner can "
    "show, retry or discard them with `manage_mcp.py writes`."
)
HOW_TO_BEGIN = (
    "Nothing is stored for this subject yet. Ask what the learner wants to learn and by when, save it with "
    "set_study_goal under a subject name, and teach. create_mastery_path and log_cards are optional."
)


async def briefing(
    study: Study, session_id: str, other_subjects: list[str], undelivered: dict[str, Any] | None = None
) -> dict[str, Any]:
    async def cards() -> tuple[Deck, FocusPlan]:
        deck = await Deck.load(study)
        return deck, await plan_cards(deck)

    goal = study.goal
    (deck, plan), mistakes, path = await together(
        cards(), bank.mistakes(study, RECENT_MISTAKES), path_if_any(study.api, goal.path_id)
    )
    stored = {
        "subject": study.subject.name,
        "other_subjects": other_subjects[:OTHER_SUBJECTS],
        "learner_rules": goal.rules or [],
        "end_words": goal.end_words or [],
        "goal": goal_view(goal, study.today) | {"mission": goal.mission}
        if goal.model_dump(exclude_none=True)
        else None,
        "sessions_finished": len(study.sittings),
        "recent_debriefs": recent_debriefs(study, DEBRIEFS),
        "open_misconceptions": _open_misconceptions(study, mistakes),
        "next_point": path and {"path_id": path.id} | path.next_step,
        "plan": _plan(deck, plan) | {"benchmark_day": is_benchmark_day(study)},
    }
    if unfinished := unfinished_work(study, UNFINISHED):
        stored["since_last_debrief"] = unfinished
    if undelivered:
        stored["undelivered_writes"] = undelivered
    fixed: dict[str, Any] = {"session_id": session_id, "today": str(study.today), "rules": RULES}
    if study.subject.barred:
        fixed["notice"] = "This account is barred from notebooks and imports, so only cards and mistakes are kept."
    elif goal.path_id and not path:
        fixed["notice"] = "The goal's path no longer exists. Link another with set_study_goal."
    if undelivered:
        fixed["about_undelivered_writes"] = UNDELIVERED
    if not (study.subject.saved or mistakes or plan.cards):
        fixed["how_to_begin"] = HOW_TO_BEGIN
    return _fitted(fixed, stored)


def recent_debriefs(study: Study, count: int) -> list[dict[str, Any]]:
    """The latest debriefs, newest first. A session that was finished again shows its latest words and priorities."""
    summaries = {id(saved.data): saved.summary for saved in study.subject.saved}
    return [
        {
            "date": str(sitting.first.day),
            "client": sitting.debriefs[-1].client,
            "debrief": summaries[id(sitting.debriefs[-1])],
            "priorities": next((each.priorities for each in reversed(sitting.debriefs) if each.priorities), []),
        }
        for sitting in reversed(study.sittings[-count:])
    ]


def _open_misconceptions(study: Study, mistakes: list[Mistake]) -> list[dict[str, Any]]:
    rows = []
    for each in [each for each in misconceptions_in(study, mistakes) if each.is_open][:MISCONCEPTIONS]:
        summary, last = each.summary(), each.history[0].view()
        said = {name: last[name] for name in ("entry_id", "question", "learner_answer", "correct_answer")}
        rows.append({"misconception": summary["misconception"], "seen": summary["seen"]} | said)
    return rows


def _plan(deck: Deck, plan: FocusPlan) -> dict[str, Any]:
    others = {card_id: card for card_id, card in sorted(plan.cards.items()) if card not in plan.in_focus}
    new = [card for card in others.values() if card.status is Status.NEW and not card.is_moved_on]
    groups = {"focus": plan.in_focus, "new": new[:NEW_CARDS], "review": deck.due_among(others)[:DUE_CARDS]}
    return {name: [card_view(card, with_answer=True) for card in cards] for name, cards in groups.items()}


def _fitted(fixed: dict[str, Any], stored: dict[str, Any]) -> dict[str, Any]:
    """The briefing within MAX_CHARS. It cuts the longest texts first, and no more than it must."""
    limit = 1200
    while len(compact(whole := {**fixed, **_clipped(stored, limit)})) > MAX_CHARS and limit > 1:
        limit = limit * 4 // 5
    return whole


def _clipped(value: Any, limit: int) -> Any:
    if isinstance(value, dict):
        return {
            name: each if name.endswith("id") or name in _NEVER_CUT else _clipped(each, limit)
            for name, each in value.items()
        }
    if isinstance(value, list):
        return [_clipped(each, limit) for each in value]
    if not isinstance(value, str):
        return value
    return value if len(value) <= limit else f"{value[:limit]}…"
