"""What the study calls wait for, for a heavy learner and at ten times that history."""

import itertools
import json
import sqlite3
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from statistics import median
from typing import Any
from unittest import mock

import httpx

from benchmarks.rig import Rig, new_rig
from deeptutor_mcp.caller import owner_caller
from deeptutor_mcp.server import create_runner, create_server
from deeptutor_mcp.settings import Settings
from deeptutor_mcp.study.sync.notebook_format import METADATA_KEY
from tests.support.client import SyncClient, connected
from tests.support.deeptutor import sign_in_to
from tests.support.service import wait_for

SESSIONS, CARDS, MISTAKES, BATCH = 350, 4000, 1500, 100
# Of the copied cards, so many keep the first session's reviews of today, however long the history.
TODAYS_CARDS = 200
TOOLS, RESTARTS = ("get_due_cards", "get_study_history", "review_card", "start_session", "get_progress"), 7
# Requests, KB and seconds.
Cost = tuple[int, float, float]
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


def spread(number: int) -> dict[str, Any]:
    """The session that a copy belongs to. There is one each day, and `number` counts back from yesterday."""
    at = time.time() - (number + 1) * 86400
    return {"session": f"copy-{number}", "day": str(datetime.fromtimestamp(at, UTC).date()), "at": at}


def copy_debriefs(rig: Rig, sessions: int) -> None:
    file = rig.notebook_file(rig.api.get("/api/notebooks")["notebooks"][0]["id"])
    notebook = json.loads(file.read_text())
    debriefs = [each for each in notebook["records"] if each["metadata"][METADATA_KEY]["kind"] == "debrief"]
    for number in range(sessions - len(debriefs)):
        data = debriefs[0]["metadata"][METADATA_KEY] | spread(number)
        notebook["records"].insert(0, debriefs[0] | {"id": f"{number:08x}", "metadata": {METADATA_KEY: data}})
    file.write_text(json.dumps(notebook))
    # This brings DeepTutor's list up to date.
    rig.api.send("PUT", f"/api/notebooks/{notebook['id']}/records/{debriefs[0]['id']}", json={"metadata": {}})


def copy_rows(rig: Rig, factor: int) -> None:
    """Multiplies the first session's cards, mistakes and chat, with their reviews and categories, over all sessions."""
    with closing(sqlite3.connect(rig.deeptutor.home / "data/user/chat_history.db", timeout=60)) as db, db:
        db.row_factory = sqlite3.Row

        def rows(table: str, condition: str, *values: object) -> list[dict[str, Any]]:
            return [dict(row) for row in db.execute(f"SELECT * FROM {table} WHERE {condition}", values)]

        def insert(table: str, row: dict[str, Any]) -> Any:
            columns, marks = ", ".join(row), ", ".join("?" * len(row))
            return db.execute(f"REPLACE INTO {table} ({columns}) VALUES ({marks})", [*row.values()]).lastrowid

        focus = "(SELECT id FROM notebook_categories WHERE name LIKE '%: focus')"
        for kind, total in (("cards", CARDS), ("mistakes", MISTAKES)):
            originals = rows("notebook_entries", "material_id LIKE ?", f"%-{kind}")
            for number in range(total * factor - len(originals)):
                row = originals[number % len(originals)]
                changes = {"id": None, "question_id": f"{row['question_id']}-{number}", "question": f"{kind} {number}"}
                prefix, _, hidden = row["section_id"].partition(":")
                when, hidden = spread(number % (SESSIONS * factor - 1)), json.loads(hidden)
                hidden |= {"session": when["session"], "day": when["day"], "made_at": when["at"]}
                if "schedule" in hidden and number >= TODAYS_CARDS:
                    hidden["used_at"] = when["at"]
                    hidden["schedule"] |= {"first_day": when["day"], "reviewed_at": when["at"]}
                # From a month overdue to a year ahead.
                (hidden.get("schedule") or hidden)["due_at" if "schedule" in hidden else "given_due_at"] = (
                    time.time() + (number % 400 - 30) * 86400 if kind == "mistakes" or "schedule" in hidden else None
                )
                changes["section_id"] = f"{prefix}:{json.dumps(hidden)}"
                if kind == "mistakes":
                    changes["section_title"] = f"Label {number // 10}"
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


@contextmanager
def new_process(settings: Settings) -> Iterator[SyncClient]:
    with connected(create_server(create_runner(settings), lambda _: owner_caller(settings))) as client:
        client.tools()
        yield client


def begin_subject(client: SyncClient) -> None:
    points = [[{"name": f"Point {module}-{n}", "type": "memory"} for n in range(6)] for module in range(10)]
    modules = [{"name": f"Module {n}", "knowledge_points": each} for n, each in enumerate(points)]
    path_id = client.write("create_mastery_path", name="Heavy", goal="Pass", modules=modules)["path_id"]
    client.write("set_study_goal", subject="Heavy", goal="Pass", deadline="2099-01-01", path_id=path_id)
    finish_batch(client, 0, cards=25)


def cost_of(call: Callable[[], object]) -> Cost:
    began = time.perf_counter()
    with counting() as responses:
        call()
    return len(responses), sum(each.num_bytes_downloaded for each in responses) / 1000, time.perf_counter() - began


def costs_at(factor: int) -> dict[tuple[str, str], Cost]:
    """For each call, as the first after a restart and as a later one: the most requests and KB, and the median time."""
    with new_rig() as rig:
        sign_in = sign_in_to(rig.deeptutor)
        with new_process(Settings(**sign_in, DEEPTUTOR_MCP_STATE_DIR=rig.folder / "first")) as client:
            begin_subject(client)
        copy_debriefs(rig, SESSIONS * factor)
        copy_rows(rig, factor)
        settings, cards = Settings(**sign_in, DEEPTUTOR_MCP_STATE_DIR=rig.folder / "state"), itertools.count(100)
        with new_process(settings) as client:
            first_pull = cost_of(lambda: wait_for(lambda: "not_counted_yet" not in client.call("get_due_cards"), 3600))
            progress = client.call("get_progress")
        totals = [progress[part]["total"] for part in ("sessions", "cards", "mistakes")]
        assert totals == [SESSIONS * factor, CARDS * factor, MISTAKES * factor], totals
        print(f"  x{factor}: the first pull took {_cell(first_pull)}", flush=True)

        def call_of(client: SyncClient, tool: str) -> Callable[[], object]:
            if tool == "review_card":
                return lambda: client.write(tool, card=f"cards {next(cards)}", result="missed")
            return lambda: client.call(tool)

        seen = defaultdict(list)
        for tool in TOOLS * RESTARTS:
            with new_process(settings) as client:
                for which in ("first", "later", "later"):
                    seen[tool, which].append(cost_of(call_of(client, tool)))
    return {
        key: (max(cost[0] for cost in costs), max(cost[1] for cost in costs), median(cost[2] for cost in costs))
        for key, costs in seen.items()
    }


def _cell(cost: Cost) -> str:
    return f"{cost[0]}, {cost[1]:,.0f} KB, {cost[2] * 1000:,.0f} ms"


def main() -> None:
    heavy, tenfold = costs_at(1), costs_at(10)
    print("| Call | Heavy learner | Ten times that | Ratio of times |")
    for (tool, which), cost in heavy.items():
        more = tenfold[tool, which]
        print(f"| `{tool}`, {which} | {_cell(cost)} | {_cell(more)} | {more[2] / cost[2]:.2f} |")
