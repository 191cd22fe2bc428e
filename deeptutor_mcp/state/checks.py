"""Checks, with their keys and first answers. DeepTutor gets the results, and never a question that is still open.

This is stored user data: a change of schema raises FORMAT and migrates.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from deeptutor_mcp.state.database import Database

FORMAT = 1
# For each account and workspace. The oldest go first.
MAX_CHECKS = 1000

_TABLES = """
CREATE TABLE IF NOT EXISTS checks (
    id TEXT PRIMARY KEY,
    scope TEXT NOT NULL,
    session TEXT,
    questions INTEGER NOT NULL,
    body TEXT NOT NULL
);
CREATE TABLE IF NOT EXISTS answers (
    check_id TEXT NOT NULL,
    question_id TEXT NOT NULL,
    fingerprint TEXT NOT NULL,
    is_repeat INTEGER NOT NULL,
    said TEXT NOT NULL,
    judged TEXT,
    outcome TEXT,
    PRIMARY KEY (check_id, question_id)
);
CREATE INDEX IF NOT EXISTS answers_by_fingerprint ON answers (fingerprint);
"""
_WAS_ANSWERED = "SELECT 1 FROM answers JOIN checks ON checks.id = check_id WHERE scope = ? AND fingerprint = ?"


class AnswerToKeep(NamedTuple):
    question_id: str
    # The same for a question whenever it is asked about one point.
    fingerprint: str
    said: str
    # The client's verdict, if it sent one.
    judged: str | None


class AnswerRow(NamedTuple):
    question_id: str
    # The learner had answered this question before.
    is_repeat: bool
    said: str
    judged: str | None
    outcome: str | None


class Checks(Database):
    name, format, tables = "the checks in", FORMAT, _TABLES

    def __init__(self, state_dir: Path) -> None:
        super().__init__(state_dir / "checks.sqlite3")

    def add(self, scope: str, check_id: str, session: str | None, questions: int, body: str) -> None:
        with self._transaction() as db:
            db.execute("INSERT INTO checks VALUES (?, ?, ?, ?, ?)", (check_id, scope, session, questions, body))
            oldest = "SELECT id FROM checks WHERE scope = ? ORDER BY rowid DESC LIMIT -1 OFFSET ?"
            db.execute(f"DELETE FROM answers WHERE check_id IN ({oldest})", (scope, MAX_CHECKS))
            db.execute(f"DELETE FROM checks WHERE id IN ({oldest})", (scope, MAX_CHECKS))

    def body_of(self, scope: str, check_id: str) -> str | None:
        rows = self._read("SELECT body FROM checks WHERE scope = ? AND id = ?", scope, check_id)
        return rows[0][0] if rows else None

    def unfinished(self, scope: str, most: int) -> list[tuple[str, int]]:
        """The latest checks that have questions left, each with how many."""
        query = (
            "SELECT body, questions - (SELECT count(*) FROM answers WHERE check_id = checks.id) AS unanswered "
            "FROM checks WHERE scope = ? AND unanswered > 0 ORDER BY rowid DESC LIMIT ?"
        )
        return self._read(query, scope, most)

    def count(self) -> int:
        return sum(row[0] for row in self._read("SELECT count(*) FROM checks"))

    def were_answered(self, scope: str, fingerprints: Sequence[str]) -> set[str]:
        return {each for each in fingerprints if self._read(_WAS_ANSWERED, scope, each)}

    def take_answers(self, scope: str, check_id: str, answers: Sequence[AnswerToKeep]) -> set[str]:
        """Keep each question's first answer and first verdict. Returns the ids of those that had an answer."""
        answered_before = set()
        with self._transaction() as db:
            for each in answers:
                is_repeat = db.execute(_WAS_ANSWERED, (scope, each.fingerprint)).fetchone() is not None
                row = (check_id, each.question_id, each.fingerprint, is_repeat, each.said)
                if not db.execute("INSERT OR IGNORE INTO answers VALUES (?, ?, ?, ?, ?, NULL, NULL)", row).rowcount:
                    answered_before.add(each.question_id)
                db.execute(
                    "UPDATE answers SET judged = coalesce(judged, ?) WHERE check_id = ? AND question_id = ?",
                    (each.judged, check_id, each.question_id),
                )
        return answered_before

    def answers(self, check_id: str) -> list[AnswerRow]:
        """In the order in which they were given."""
        query = "SELECT question_id, is_repeat, said, judged, outcome FROM answers WHERE check_id = ? ORDER BY rowid"
        return [AnswerRow(*row) for row in self._read(query, check_id)]

    def settle(self, check_id: str, outcomes: dict[str, str]) -> None:
        with self._transaction() as db:
            rows = [(outcome, check_id, question_id) for question_id, outcome in outcomes.items()]
            db.executemany("UPDATE answers SET outcome = ? WHERE check_id = ? AND question_id = ?", rows)

    def forget(self, scope: str, session: str) -> list[str]:
        """Remove a session's checks, and return their ids."""
        ours = "SELECT id FROM checks WHERE scope = ? AND session = ?"
        if ids := [row[0] for row in self._read(ours, scope, session)]:
            with self._transaction() as db:
                db.execute(f"DELETE FROM answers WHERE check_id IN ({ours})", (scope, session))
                db.execute(f"DELETE FROM checks WHERE id IN ({ours})", (scope, session))
        return ids
