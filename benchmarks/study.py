"""Requests to DeepTutor and KB read for a heavy learner, whose history is in format 1, and for ten times that."""

import json
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any
from unittest import mock

import httpx

from benchmarks.rig import Rig, new_rig
from deeptutor_mcp.caller import owner_caller
from deeptutor_mcp.server import create_runner, create_server
from deeptutor_mcp.settings import Settings
from deeptutor_mcp.state.journal import Journal
from deeptutor_mcp.study.store.formats import METADATA_KEY
from tests.support.client import SyncClient, connected
from tests.support.deeptutor import sign_in_to
from tests.support.released import first_release
from tests.support.service import wait_for

SESSIONS, CARDS, MISTAKES, BATCH = 350, 4000, 1500, 100
RESULTS = ("free", "free", "with_help", "missed")


def finish_batch(
    client: SyncClient, number: int, cards: int = BATCH, mistakes: int = 5, reviewed: list[str] | None = None
) -> None:
    """A session with a transcript, new cards, mistakes, and results for `reviewed` or up to twenty of the new cards."""
    fronts = [f"word {number}-{card}" for card in range(cards)]
    mistake = {"learner_answer": "A wrong answer. " * 5, "correct_answer": "The right answer. " * 5}
    client.write(
        "finish_session",
        report=f"Session {number}. " + "What was done and how it went. " * 60,
        debrief="What the next tutor should know. " * 12,
        next_priorities=["The first priority", "The second priority"],
        transcript=[{"role": "user", "content": f"Line {line} of session {number}."} for line in range(20)],
        new_cards=[{"front": front, "back": f"The meaning of {front}"} for front in fronts],
        card_results=[{"card": front, "result": RESULTS[n % 4]} for n, front in enumerate(reviewed or fronts[:20])],
        mistakes=[
            mistake | {"question": f"Question {number}-{n}", "misconception": f"Label {n}"} for n in range(mistakes)
        ],
    )


def copy_debriefs(rig: Rig, sessions: int) -> None:
    file = rig.notebook_file(rig.api.get("/api/notebooks")["notebooks"][0]["id"])
    notebook = json.loads(file.read_text())
    debriefs = [each for each in notebook["records"] if each["metadata"][METADATA_KEY]["kind"] == "debrief"]
    for number in range(sessions - len(debriefs)):
        data = debriefs[0]["metadata"][METADATA_KEY] | {"session": f"copy-{number}", "at": number}
        notebook["records"].insert(0, debriefs[0] | {"id": f"{number:08x}", "metadata": {METADATA_KEY: data}})
    file.write_text(json.dumps(notebook))
    # This brings DeepTutor's list up to date.
    rig.api.send("PUT", f"/api/notebooks/{notebook['id']}/records/{debriefs[0]['id']}", json={"metadata": {}})


def copy_rows(rig: Rig, factor: int) -> None:
    """Multiplies the first session's cards, mistakes and chat, with their reviews and categories, a week back."""
    with closing(sqlite3.connect(rig.deeptutor.home / "data/user/chat_history.db", timeout=60)) as db, db:
        db.row_factory = sqlite3.Row

        def rows(table: str, condition: str, *values: object) -> list[dict[str, Any]]:
            return [dict(row) for row in db.execute(f"SELECT * FROM {table} WHERE {condition}", values)]

        def insert(table: str, row: dict[str, Any]) -> Any:
            columns, marks = ", ".join(row), ", ".join("?" * len(row))
            return db.execute(f"REPLACE INTO {table} ({columns}) VALUES ({marks})", [*row.values()]).lastrowid

        db.execute(
            "UPDATE practice_review_state SET due_at = due_at - 604800, last_review_at = last_review_at - 604800"
        )
        focus = "(SELECT id FROM notebook_categories WHERE name LIKE '%: focus')"
        for kind, total in (("cards", CARDS), ("mistakes", MISTAKES)):
            originals = rows("notebook_entries", "material_id LIKE ?", f"%-{kind}")
            for number in range(total * factor - len(originals)):
                row = originals[number % len(originals)]
                changes = {"id": None, "question_id": f"{row['question_id']}-{number}", "question": f"{kind} {number}"}
                entry_id = insert("notebook_entries", row | changes)
                for state in rows("practice_review_state", "entry_id = ?", row["id"]):
                    insert("practice_review_state", state | {"entry_id": entry_id})
                for event in rows("practice_review_events", "entry_id = ?", row["id"]):
                    earlier = {"request_id": f"copy-{entry_id}", "reviewed_at": event["reviewed_at"] - 604800}
                    insert("practice_review_events", event | earlier | {"entry_id": entry_id})
                for link in rows(
                    "notebook_entry_categories", f"entry_id = ? AND category_id NOT IN {focus}", row["id"]
                ):
                    insert("notebook_entry_categories", link | {"entry_id": entry_id})
        (chat,) = rows("sessions", "id LIKE 'imported%'")
        messages = rows("messages", "session_id = ?", chat["id"])
        for number in range(1, SESSIONS * factor):
            insert("sessions", chat | {"id": f"{chat['id']}-{number}"})
            for message in messages:
                insert("messages", message | {"id": None, "session_id": f"{chat['id']}-{number}"})


@contextmanager
def counting() -> Iterator[list[httpx.Response]]:
    responses, send = [], httpx.AsyncHTTPTransport.handle_async_request

    async def noting(transport: httpx.AsyncHTTPTransport, request: httpx.Request) -> httpx.Response:
        responses.append(response := await send(transport, request))
        return response

    with mock.patch.object(httpx.AsyncHTTPTransport, "handle_async_request", noting):
        yield responses


def costs_at(factor: int) -> dict[str, tuple[int, float, float]]:
    """For each call: its requests, KB and seconds in the third round."""
    with new_rig() as rig:
        state = rig.folder / "state"
        with first_release(rig.folder / "release", state, **sign_in_to(rig.deeptutor)) as released:
            finish_batch(released, 0, cards=25)
        copy_debriefs(rig, SESSIONS * factor)
        copy_rows(rig, factor)
        settings = Settings(**sign_in_to(rig.deeptutor), DEEPTUTOR_MCP_STATE_DIR=state)
        costs = {}
        with connected(create_server(create_runner(settings), lambda _: owner_caller(settings))) as client:
            for turn in range(1, 4):
                old = [f"cards {100 * turn + n}" for n in range(10)]
                reviewed = old + [f"word {turn}-{n}" for n in range(10)]
                calls = {
                    "get_progress": (client.call, ["get_progress"], {}),
                    "start_session": (client.call, ["start_session"], {}),
                    "review_card": (
                        client.write,
                        ["review_card"],
                        {"card": f"cards {25 * turn + 1022}", "result": "free"},
                    ),
                    "finish_session": (finish_batch, [client, turn, 10, 5, reviewed], {}),
                    "search": (client.bare, ["search"], {"query": "the meaning of a word"}),
                }
                # A first count of ten times the history takes several calls.
                while turn == 2 and "not_counted_yet" in json.dumps(client.call("get_progress")):
                    print("  still counting", flush=True)
                while turn == 2 and client.bare("search", query="word")["incomplete"]:
                    print("  still indexing", flush=True)
                for name, (function, arguments, named) in calls.items():
                    began = time.perf_counter()
                    with counting() as responses:
                        result = function(*arguments, **named)
                        wait_for(lambda: not Journal(state).writes(), 600)
                    kilobytes = sum(each.num_bytes_downloaded for each in responses) / 1000
                    costs[name] = (len(responses), kilobytes, time.perf_counter() - began)
                    if turn == 1 or name == "get_progress":
                        counts = (result["cards"], result["mistakes"]) if name == "get_progress" else ""
                        print(f"  round {turn}, x{factor}: {name} {_cell(costs[name])} {counts}", flush=True)
    return costs


def _cell(cost: tuple[int, float, float]) -> str:
    return f"{cost[0]}, {cost[1]:,.0f} KB, {cost[2]:.1f} s"


def main() -> None:
    heavy, tenfold = costs_at(1), costs_at(10)
    print("| Call, warm | Heavy learner | Ten times that | Ratio of requests, of KB |")
    for name, cost in heavy.items():
        more = tenfold[name]
        print(f"| `{name}` | {_cell(cost)} | {_cell(more)} | {more[0] / cost[0]:.2f}, {more[1] / cost[1]:.2f} |")
