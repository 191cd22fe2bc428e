"""The time and the requests to DeepTutor for importing a deck, and for one ten times its size."""

import time

from benchmarks.rig import new_rig
from benchmarks.study import counting
from deeptutor_mcp.auth.administration import Administration
from deeptutor_mcp.settings import Settings
from deeptutor_mcp.web.app import create_app
from tests.support.client import over_http
from tests.support.deeptutor import ENTRIES, sign_in_to
from tests.support.ledger import outbox
from tests.support.material import rows, upload
from tests.support.service import in_thread

SIZES = (500, 5000)


def cost_of(cards: int) -> tuple[float, int, float]:
    """Seconds, requests, and the seconds of the slowest briefing and write that were made meanwhile."""
    with new_rig() as rig:
        settings = Settings(**sign_in_to(rig.deeptutor), DEEPTUTOR_MCP_STATE_DIR=rig.folder / "state")
        key = Administration(settings).rotate()
        with in_thread(create_app(settings)) as url, over_http(f"{url}/mcp", key) as client:
            client.url, slowest, others = url, 0.0, 0
            link = client.write("add_material", subject="Deck")["upload_url"]
            began = time.perf_counter()
            with counting() as responses:
                upload(client, rows(cards), "deck.csv", link)
                while outbox(settings.state_dir):
                    asked = time.perf_counter()
                    client.call("start_session", subject="Other")
                    client.write(
                        "log_cards", subject="Other", cards=[{"front": str(others := others + 1), "back": "b"}]
                    )
                    slowest = max(slowest, time.perf_counter() - asked)
                    while outbox(settings.state_dir) and time.perf_counter() < asked + 10:
                        time.sleep(0.2)
            seconds = time.perf_counter() - began
        assert rig.api.get(ENTRIES, limit=1)["total"] == cards + others
    return seconds, len(responses), slowest


def main() -> None:
    costs = [cost_of(cards) for cards in SIZES]
    print("| Cards | Seconds | Requests a card | Slowest briefing and write meanwhile |")
    for cards, (seconds, requests, slowest) in zip(SIZES, costs, strict=True):
        print(f"| {cards} | {seconds:.1f} | {requests / cards:.2f} | {slowest:.1f} s |")
    print(f"Ratio of times: {costs[1][0] / costs[0][0]:.1f}")
