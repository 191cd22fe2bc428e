"""A deck at the stated limits goes in and out, and a worker that runs out of something says so."""

import asyncio
import json

import pytest

from deeptutor_mcp.material import running
from deeptutor_mcp.material.decks.cards import MAX_CARDS, MAX_REVIEWS, DeckCard
from deeptutor_mcp.material.decks.jobs import split_outcome
from deeptutor_mcp.material.reasons import Reason, UnusableFileError
from deeptutor_mcp.material.serving import _as_json
from tests.support.anki import Anki
from tests.support.decks import in_the_worker
from tests.support.material import exported, imported

MIB = 1024 * 1024
STUDIED_DECK = """
col.db.execute("PRAGMA synchronous = OFF")
for number in range(sent["cards"]):
    add("Basic", f"word {number}", f"<b>meaning</b> {number}")
col.db.execute("UPDATE cards SET type = 2, queue = 2, ivl = 30, due = 0, factor = 2500")
now = int(time.time() * 1000)
rows = [
    (now - turn * 30 * DAY * 1000 - place, card)
    for place, card in enumerate(col.find_cards("")) for turn in range(1, sent["reviews_each"] + 1)
]
col.db.transact(lambda: col.db.executemany("INSERT INTO revlog VALUES (?, ?, -1, 3, 30, 30, 2500, 4000, 1)", rows))
"""
# A worker whose job is a program.
RUNS_A_PROGRAM = """
from deeptutor_mcp.material.reasons import Reason, UnusableFileError
from deeptutor_mcp.material.serving import serve_one_job
serve_one_job(lambda program, path: [exec(program)])
"""


@pytest.fixture(scope="module")
def full_deck(tmp_path_factory):
    anki = Anki(tmp_path_factory.mktemp("anki"))
    return anki.package(STUDIED_DECK, cards=MAX_CARDS, reviews_each=MAX_REVIEWS // MAX_CARDS)


@pytest.fixture
def refusal_of(tmp_path, monkeypatch):
    """Runs a program as a worker's job, and gives the reason that the service finds for its failure."""
    (tmp_path / "runs_a_program.py").write_text(RUNS_A_PROGRAM)
    monkeypatch.setattr(running, "_SOURCE_ROOT", f"{running._SOURCE_ROOT}:{tmp_path}")

    def refusal_of(program):
        with pytest.raises(UnusableFileError) as refusal:
            asyncio.run(running.run_worker("runs_a_program", tmp_path, program, type(None)))
        return refusal.value.reason

    return refusal_of


@pytest.mark.exhaustive
def test_a_deck_at_the_limits_goes_in_and_out(full_deck, learner, tmp_path):
    page = imported(learner, full_deck, "a.apkg", subject="Words")
    assert f"Cards added: {MAX_CARDS} " in page
    assert f"Reviews brought from Anki: {MAX_REVIEWS} " in page
    assert Anki(tmp_path / "anki").take(exported(learner))["log_rows"] == MAX_REVIEWS


@pytest.mark.exhaustive
@pytest.mark.parametrize("mebibytes", [40, 70, 110, 170])
def test_a_sound_deck_that_lacks_memory_is_not_called_damaged(full_deck, mebibytes, tmp_path, monkeypatch):
    monkeypatch.setattr(running, "MEMORY_BYTES", mebibytes * MIB)
    with pytest.raises(UnusableFileError) as refusal:
        in_the_worker(tmp_path, full_deck, ".apkg")
    assert refusal.value.reason is Reason.TOO_HEAVY


def test_a_large_deck_comes_whole_and_in_short_lines(tmp_path):
    outcome = in_the_worker(tmp_path, "".join(f"word {number},meaning\n" for number in range(2001)), ".csv")
    assert [card.front for card in outcome.deck.cards] == [f"word {number}" for number in range(2001)]
    assert max(len(json.dumps(part, default=vars)) for part in split_outcome(outcome)) < 20_000


def test_half_of_a_surrogate_pair_does_not_stop_a_worker():
    assert json.loads(_as_json(DeckCard("a\ud800", "b")))["front"] == "a?"


@pytest.mark.parametrize(
    ("program", "reason"),
    [
        ("bytearray(2**30)", Reason.TOO_HEAVY),
        ("try: bytearray(2**30)\nexcept MemoryError as error: error.args[0]", Reason.TOO_HEAVY),
        ("raise UnusableFileError(Reason.DAMAGED) from RuntimeError('out of memory')", Reason.TOO_HEAVY),
        ("import os; os.abort()", Reason.TOO_HEAVY),
        ("import signal; signal.raise_signal(signal.SIGSEGV)", Reason.TOO_HEAVY),
        ("while True: pass", Reason.TOO_HEAVY),
        ("raise UnusableFileError(Reason.DAMAGED) from RuntimeError('database or disk is full')", Reason.NO_ROOM),
        ("open(path, 'wb').truncate(2**30)", Reason.UNPACKS_TOO_LARGE),
        ("raise KeyError", Reason.DAMAGED),
        ("print('a library talks', flush=True); raise UnusableFileError(Reason.NO_CARDS)", Reason.NO_CARDS),
    ],
    ids=[
        "memory",
        "memory, hidden",
        "SQLite's memory",
        "Rust's memory",
        "C's memory",
        "time",
        "disk",
        "a file's size",
        "a crash",
        "a refusal",
    ],
)
def test_a_worker_that_fails_gives_the_cause(refusal_of, program, reason, monkeypatch):
    monkeypatch.setattr(running, "CPU_SECONDS", 1)
    assert refusal_of(program) is reason
