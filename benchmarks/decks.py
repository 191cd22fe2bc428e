"""How soon an Anki collection with its history can be studied, against Anki's own import and rendering of it."""

import time

from benchmarks.rig import new_rig
from deeptutor_mcp.auth.administration import Administration
from deeptutor_mcp.settings import Settings
from deeptutor_mcp.web.app import create_app
from tests.support.anki import Anki
from tests.support.client import over_http
from tests.support.deeptutor import sign_in_to
from tests.support.material import linked, upload
from tests.support.service import in_thread

SIZES = (2000, 20_000)
# Four cards in five have twelve reviews each.
COLLECTION = """
for number in range(sent["cards"]):
    kind, front = ("Cloze", f"A {{{{c1::word {number}}}}} here") if number % 5 == 1 else ("Basic", f"word {number}")
    (card,) = add(kind, front, f"<b>meaning</b> {number}<br>and more", deck=f"Words::Unit {number // 100}")
    if number % 5:
        studied(card, 60, number % 60)
now = time.time()
rows = [
    (int((now - 30 * turn * DAY) * 1000) - place, card)
    for place, card in enumerate(col.db.list("SELECT id FROM cards WHERE type = 2")) for turn in range(1, 13)
]
col.db.executemany("INSERT INTO revlog VALUES (?, ?, -1, 3, 30, 30, 2500, 4000, 1)", rows)
"""
IN_ANKI = """
take(sent["path"])
for card in col.find_cards(""):
    col.get_card(card).render_output()
"""


def cost_of(cards: int) -> tuple[float, float, float]:
    """Seconds: Anki's, ours, and the slowest briefing and write while DeepTutor is being given its copies."""
    with new_rig() as rig:
        source = Anki(rig.folder / "source")
        package = source.package(COLLECTION, cards=cards)
        began = time.perf_counter()
        Anki(rig.folder / "empty").run(IN_ANKI, path=source.folder / "deck.apkg")
        in_anki = time.perf_counter() - began
        settings = Settings(**sign_in_to(rig.deeptutor), DEEPTUTOR_MCP_STATE_DIR=rig.folder / "state")
        key = Administration(settings).rotate()
        with in_thread(create_app(settings)) as url, over_http(f"{url}/mcp", key) as client:
            client.url = url
            link = client.write("add_material", subject="Deck")["upload_url"]
            began = time.perf_counter()
            upload(client, package, "deck.apkg", link)
            while "refresh" in linked(client, link).text:
                time.sleep(1)
            assert client.call("get_due_cards", subject="Deck")["cards"]
            ours, slowest = time.perf_counter() - began, 0.0
            for number in range(5):
                began = time.perf_counter()
                client.call("start_session", subject="Deck")
                client.write("log_cards", subject="Other", cards=[{"front": str(number), "back": "b"}])
                slowest = max(slowest, time.perf_counter() - began)
    return in_anki, ours, slowest


def main() -> None:
    costs = [cost_of(cards) for cards in SIZES]
    print("| Cards | Anki, seconds | Ready to study, seconds | Ratio | Slowest briefing and write meanwhile |")
    for cards, (in_anki, ours, slowest) in zip(SIZES, costs, strict=True):
        print(f"| {cards} | {in_anki:.1f} | {ours:.1f} | {ours / in_anki:.1f} | {slowest:.1f} s |")
    print(f"Ten times the cards take {costs[1][1] / costs[0][1]:.1f} times as long.")
