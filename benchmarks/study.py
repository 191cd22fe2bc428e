"""`start_session` after one session, and after 2,000 sessions with 5,000 cards."""

import json
import statistics
import time
from typing import Any
from unittest import mock

from benchmarks.rig import Rig, new_rig
from deeptutor_mcp.auth.administration import Administration
from deeptutor_mcp.catalog.json_text import compact
from deeptutor_mcp.settings import Settings
from deeptutor_mcp.study.store.formats import METADATA_KEY
from deeptutor_mcp.upstream.http import Connection
from deeptutor_mcp.web.app import create_app
from tests.support.client import SyncClient, over_http
from tests.support.service import in_thread

SESSIONS, CARDS, BATCH, CALLS = 2000, 5000, 100, 15
RESULTS = ("free", "free", "with_help", "missed")


def finish_batch(client: SyncClient, number: int, cards: int = BATCH, mistakes: int = 5) -> None:
    """A session with new cards, reviews of up to twenty of them, and mistakes."""
    fronts = [f"word {number}-{card}" for card in range(cards)]
    mistake = {"learner_answer": "A wrong answer. " * 5, "correct_answer": "The right answer. " * 5}
    client.write(
        "finish_session",
        report=f"Session {number}. " + "What was done and how it went. " * 40,
        debrief="What the next tutor should know. " * 12,
        next_priorities=["The first priority", "The second priority"],
        new_cards=[{"front": front, "back": f"The meaning of {front}"} for front in fronts],
        card_results=[{"card": front, "result": RESULTS[n % 4]} for n, front in enumerate(fronts[:20])],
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
        notebook["records"].append(debriefs[0] | {"id": f"{number:08x}", "metadata": {METADATA_KEY: data}})
    file.write_text(json.dumps(notebook))


def measure(client: SyncClient) -> dict[str, Any]:
    seconds = []
    for _ in range(CALLS):
        with mock.patch.object(Connection, "exchange", autospec=True, side_effect=Connection.exchange) as exchange:
            began = time.perf_counter()
            briefing = client.call("start_session")
            seconds.append(time.perf_counter() - began)
    return {
        "sessions": briefing["sessions_finished"],
        "cards": client.call("get_progress")["cards"]["total"],
        "requests": exchange.call_count,
        "characters": len(compact(briefing)),
        "median ms": round(statistics.median(seconds) * 1000),
        "slowest ms": round(max(seconds) * 1000),
    }


def main() -> None:
    with new_rig() as rig:
        settings = rig.deeptutor.connected(Settings(DEEPTUTOR_MCP_STATE_DIR=rig.folder / "state"))
        key = Administration(settings).rotate()
        with in_thread(create_app(settings)) as url, over_http(f"{url}/mcp", key) as client:
            finish_batch(client, 0)
            print(small := measure(client), flush=True)
            for number in range(1, CARDS // BATCH):
                finish_batch(client, number)
            copy_debriefs(rig, SESSIONS)
            print(large := measure(client))
    print(f"ratio {large['median ms'] / small['median ms']:.1f}")


if __name__ == "__main__":
    main()
