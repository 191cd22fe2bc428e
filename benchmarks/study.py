"""Studying a large deck, beside Anki's own engine: times, writes to disk, memory and requests to DeepTutor."""

import argparse
import itertools
import subprocess
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from benchmarks.rig import Rig, bytes_written, megabytes, new_rig
from benchmarks.study_rig import (
    SUBJECT,
    Client,
    Installation,
    Relay,
    Service,
    anki_server,
    deeptutor_hung,
    relay_before,
)
from tests.support.service import wait_for

PARTS = {
    "upload": "an upload until its receipt",
    "busy": "another learner's review during an import, and calls while DeepTutor gets its copy",
    "wear": "the bytes written for an import and its copy, and the peak memory",
    "calls": "get_due_cards and review_card, and the reports",
    "export": "an export",
    "hung": "calls while DeepTutor is hung",
    "idle": "what an unchanged DeepTutor is asked in a minute",
    "trace": "the transactions and source files of one review",
}
QUEUE_LENGTH = 10
REVIEWS_IN_A_TURN = 5
# A comparison of calls ends early after this long, so that calls which wait for DeepTutor cannot drag it out.
COMPARISON_SECONDS = 20
REPORTS = ("start_session", "get_progress", "get_study_history")
OTHER_LEARNERS_CARDS = 50
TRACED_REVIEWS = 5


def add_options(parser: argparse.ArgumentParser) -> None:
    options = parser.add_argument_group("options of study")
    parts = "; ".join(f"{name}: {meaning}" for name, meaning in PARTS.items())
    options.add_argument("--cards", type=int, nargs="+", default=[3000, 20_000], help="deck sizes (3000 20000)")
    options.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS), metavar="PART", help=parts)
    options.add_argument("--reviews", type=int, default=100, help="reviews in each comparison of calls (100)")
    options.add_argument("--files", type=int, default=3, help="uploads and exports to take the median of (3)")
    options.add_argument(
        "--no-wait", action="store_true", help="do not wait for DeepTutor's copy; this leaves out idle and trace"
    )


@dataclass
class Bench:
    options: argparse.Namespace
    rig: Rig
    relay: Relay
    anki: Client
    package: Path
    cards: int

    def import_into_anki(self, package: Path) -> float:
        imported = self.anki.call("import_package", path=str(package))
        assert imported["cards"] == self.cards, imported
        return imported["seconds"]


def print_ratio(what: str, ours: list[float], ankis: list[float]) -> None:
    times = f"ours {median(ours) * 1000:,.1f} ms, Anki {median(ankis) * 1000:,.1f} ms"
    spread = f"medians of {len(ours)}; our slowest {max(ours) * 1000:,.0f} ms"
    print(f"{what:<48} ratio {median(ours) / median(ankis):6.2f}   {times} ({spread})", flush=True)


def compare_uploads(bench: Bench) -> None:
    ours = []
    ours_with_no_page = []
    imports = []
    imports_with_rendering = []
    for _ in range(bench.options.files):
        imports.append(bench.import_into_anki(bench.package))
        imports_with_rendering.append(imports[-1] + bench.anki.call("render_every_card")["seconds"])
        with Installation(bench.rig, bench.relay).serving() as service:
            ours.append(service.upload(service.upload_link(), bench.package, bench.cards))
        with Installation(bench.rig, bench.relay).serving() as service:
            link = service.upload_link()
            ours_with_no_page.append(service.upload(link, bench.package, bench.cards, opens_the_page=False))
    print_ratio("Upload until the receipt", ours, imports)
    print_ratio("  posted without opening the page first", ours_with_no_page, imports)
    print_ratio("  if Anki also renders each card", ours, imports_with_rendering)


def compare_exports(bench: Bench, service: Service, situation: str) -> None:
    our_package = bench.rig.folder / "ours.apkg"
    ours = []
    ankis = []
    bench.import_into_anki(bench.package)
    for _ in range(bench.options.files):
        ankis.append(bench.anki.call("export_package", path=str(bench.rig.folder / "ankis.apkg"))["seconds"])
        ours.append(service.export(our_package))
    # This fails unless our file holds every card.
    bench.import_into_anki(our_package)
    print_ratio(f"Export, {situation}", ours, ankis)


def get_due_cards(client: Client) -> tuple[float, str]:
    """The call's seconds, and the id of the first card."""
    seconds, due = client.timed("get_due_cards", subject=SUBJECT, limit=QUEUE_LENGTH, show_answers=True)
    assert len(due["cards"]) == QUEUE_LENGTH, "Too few cards are due. Raise --cards or lower --reviews."
    return seconds, due["cards"][0]["id"]


def review(client: Client, card: str, result: str = "free") -> float:
    seconds, _ = client.timed("review_card", card=card, result=result, confirm=True)
    return seconds


def compare_calls(bench: Bench, ours: Client, situation: str, settle: Callable[[], None] = lambda: None) -> None:
    """The two servers take turns at giving the queue and taking a review of its first card.

    `settle` runs after each of our turns, so that our background work is not counted against Anki.
    """
    bench.import_into_anki(bench.package)
    # Anki builds the day's queue in its first call.
    get_due_cards(bench.anki)
    seconds = defaultdict(list)
    deadline = time.monotonic() + COMPARISON_SECONDS
    while len(seconds["review_card", ours]) < bench.options.reviews and time.monotonic() < deadline:
        for client in (bench.anki, ours):
            for _ in range(REVIEWS_IN_A_TURN):
                queue_seconds, card = get_due_cards(client)
                seconds["get_due_cards", client].append(queue_seconds)
                seconds["review_card", client].append(review(client, card))
                if time.monotonic() > deadline:
                    break
        settle()
    for tool in ("get_due_cards", "review_card"):
        print_ratio(f"{tool}, {situation}", seconds[tool, ours], seconds[tool, bench.anki])


def time_reports(client: Client) -> None:
    """Anki has nothing like these. Their times on decks of two sizes show how they grow."""
    for tool in REPORTS:
        seconds = median(client.timed(tool, subject=SUBJECT)[0] for _ in range(7))
        print(f"{tool}: {seconds * 1000:,.1f} ms (median of 7)", flush=True)


def measure_while_busy(bench: Bench) -> None:
    installation = Installation(bench.rig, bench.relay)
    other_key = installation.add_learner("other").key
    with installation.serving() as service, closing(Client(service.process.url, other_key)) as other:
        measure_hold_up(bench, service, other)
        compare_calls(bench, service.client, "during the copy")
        copied = installation.cards_in_deeptutor()
        if copied < bench.cards:
            print(f"  the copy was still under way after those calls, at {copied:,} cards", flush=True)
        else:
            print("  the copy ended before those calls did: raise --cards or lower --reviews", flush=True)


def measure_hold_up(bench: Bench, service: Service, other: Client) -> None:
    """Another learner reviews a card every 50 ms, before an import and during it."""
    cards = [{"front": f"word {number}", "back": f"meaning {number}"} for number in range(OTHER_LEARNERS_CARDS)]
    other.call("log_cards", subject="Other", cards=cards, confirm=True)
    # A card's result alternates, so that no review is taken for a repeat of the last.
    answers = itertools.cycle(itertools.product(("missed", "with_help"), cards))

    def next_review() -> float:
        time.sleep(0.05)
        result, card = next(answers)
        return review(other, card["front"], result)

    usual = median(next_review() for _ in range(15))
    link = service.upload_link()
    with ThreadPoolExecutor(1) as pool:
        upload = pool.submit(service.upload, link, bench.package, bench.cards)
        during = [next_review()]
        while not upload.done():
            during.append(next_review())
        upload.result()
    times = f"usually {usual * 1000:,.0f} ms; the slowest of {len(during)} took {max(during) * 1000:,.0f} ms"
    print(f"An import holds up another learner's review by {max(during) - usual:.2f} s ({times})", flush=True)


def import_and_copy(bench: Bench, installation: Installation, service: Service) -> None:
    """Imports the deck, waits for the copy unless the options say not to, and reports the wear if they ask for it."""
    link = service.upload_link()
    deeptutor_pid = bench.rig.deeptutor.process.pid
    ledger_before = installation.ledger_bytes()
    ours_before = bytes_written(service.pid)
    deeptutors_before = bytes_written(deeptutor_pid)
    position = bench.relay.position()
    service.upload(link, bench.package, bench.cards)
    what = "the import alone"
    if not bench.options.no_wait:
        what = "the import and its copy"
        began = time.monotonic()
        installation.wait_for_copy(bench.cards)
        requests = len(bench.relay.requests_since(position))
        print(f"The copy was whole within {time.monotonic() - began:.0f} s of the receipt, after {requests:,} requests")
    if "wear" in bench.options.parts:
        growth = (installation.ledger_bytes() - ledger_before) / 1e6
        ours = (bytes_written(service.pid) - ours_before) / 1e6
        deeptutors = (bytes_written(deeptutor_pid) - deeptutors_before) / 1e6
        print(f"Written for {what}: {ours / growth:.1f} times the ledger's growth")
        print(f"  the service and its workers wrote {ours:,.1f} MB, and DeepTutor {deeptutors:,.1f} MB")
        print(f"  the ledger grew by {growth:,.1f} MB; its files take {installation.ledger_file_bytes() / 1e6:,.1f} MB")
        print(f"The service's peak memory in {what}: {megabytes(service.pid, peak=True):.0f} MB", flush=True)


def list_idle_requests(bench: Bench, client: Client) -> None:
    """The learner changes nothing, but looks at the queue every ten seconds, and so counts as present."""
    position = bench.relay.position()
    for _ in range(6):
        get_due_cards(client)
        time.sleep(10)
    requests = Counter(bench.relay.requests_since(position))
    kilobytes = bench.relay.bytes_answered_since(position) / 1000
    print(f"An unchanged DeepTutor gets {requests.total()} requests in a minute, and answers {kilobytes:,.1f} KB")
    for request, count in requests.most_common():
        print(f"  {count:>3} {request}", flush=True)


def trace_reviews(bench: Bench, service: Service) -> None:
    """Each trace runs from the call until DeepTutor has been written to and then left alone for a second."""

    def trace_review() -> dict:
        _, card = get_due_cards(service.client)
        service.take_trace()
        position = bench.relay.position()
        review(service.client, card)
        wait_for(lambda: bench.relay.writes_since(position))
        bench.relay.wait_until_no_writes_for(1)
        return service.take_trace() | {"requests": bench.relay.requests_since(position)}

    def transactions_in(trace: dict) -> int:
        return sum(trace["transactions"].values())

    # The first review also signs in and loads code.
    trace_review()
    # A timer's work can fall into a trace, so the middle one is shown.
    traces = sorted((trace_review() for _ in range(TRACED_REVIEWS)), key=transactions_in)
    middle = traces[len(traces) // 2]
    print(f"One review with its copy: {transactions_in(middle)} transactions in {len(middle['files'])} source files")
    print(f"  transactions: {middle['transactions']}; in each trace: {[transactions_in(each) for each in traces]}")
    print(f"  requests: {', '.join(middle['requests'])}")
    print(f"  files: {' '.join(middle['files'])}", flush=True)


def measure_after_import(bench: Bench) -> None:
    parts = bench.options.parts
    has_copy = not bench.options.no_wait
    situation = "after the copy" if has_copy else "not waiting for the copy"

    def settle() -> None:
        if has_copy:
            bench.relay.wait_until_no_writes_for(0.2)

    installation = Installation(bench.rig, bench.relay)
    with installation.serving() as service:
        import_and_copy(bench, installation, service)
        # Before any review, since some of a review's copy can follow it by many seconds.
        if "idle" in parts and has_copy:
            list_idle_requests(bench, service.client)
        if "export" in parts:
            compare_exports(bench, service, situation)
        if "calls" in parts:
            compare_calls(bench, service.client, situation, settle)
            time_reports(service.client)
        if "hung" in parts:
            with deeptutor_hung(bench.rig):
                compare_calls(bench, service.client, "DeepTutor hung")
    if "trace" in parts and has_copy:
        with installation.serving(traced=True) as service:
            # A new process first sends what the hung DeepTutor missed.
            get_due_cards(service.client)
            installation.wait_for_copy(bench.cards)
            trace_reviews(bench, service)


def main(options: argparse.Namespace) -> None:
    for cards in options.cards:
        with new_rig() as rig, relay_before(rig) as relay, anki_server(rig.folder) as anki:
            package = rig.folder / "deck.apkg"
            print("\n### ", end="", flush=True)
            subprocess.run(
                [sys.executable, Path(__file__).with_name("studied_deck.py"), package, str(cards)], check=True
            )
            bench = Bench(options, rig, relay, anki, package, cards)
            if "upload" in options.parts:
                compare_uploads(bench)
            if "busy" in options.parts:
                measure_while_busy(bench)
            if set(options.parts) - {"upload", "busy"}:
                measure_after_import(bench)
