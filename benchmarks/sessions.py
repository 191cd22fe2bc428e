"""A learner's history of finished sessions, and its copy in DeepTutor."""

import time

from tests.support.client import SyncClient
from tests.support.deeptutor import ENTRIES, DeepTutorApi
from tests.support.service import wait_for

RESULTS = ("free", "free", "with_help", "missed")


def finish_sessions(client: SyncClient, api: DeepTutorApi, sessions: int, cards: int, mistakes: int) -> None:
    """Finishes the sessions in an empty DeepTutor, and waits until DeepTutor has their debriefs, cards and mistakes."""
    for number in range(sessions):
        _finish_session(client, number, cards, mistakes)

    def is_copied() -> bool:
        time.sleep(0.5)
        records = sum(notebook["record_count"] for notebook in api.get("/api/notebooks")["notebooks"])
        return records >= sessions and api.get(ENTRIES, limit=1)["total"] >= sessions * (cards + mistakes)

    wait_for(is_copied, 3600)


def _finish_session(client: SyncClient, number: int, cards: int, mistakes: int) -> None:
    """A session with a transcript, new cards, mistakes, and results for up to twenty of the new cards."""
    fronts = [f"word {number}-{card}" for card in range(cards)]
    mistake = {"learner_answer": "A wrong answer. " * 5, "correct_answer": "The right answer. " * 5}
    client.write(
        "finish_session",
        report=f"Session {number}. " + "What was done and how it went. " * 60,
        debrief="What the next tutor should know. " * 12,
        next_priorities=["The first priority", "The second priority"],
        transcript=[{"role": "user", "content": f"Line {line} of session {number}."} for line in range(20)],
        new_cards=[{"front": front, "back": f"The meaning of {front}"} for front in fronts],
        card_results=[{"card": front, "result": RESULTS[n % 4]} for n, front in enumerate(fronts[:20])],
        mistakes=[
            mistake | {"question": f"Question {number}-{n}", "misconception": f"Label {n}"} for n in range(mistakes)
        ],
    )
