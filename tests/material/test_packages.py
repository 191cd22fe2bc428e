"""Packages that other programs write, and decks that arrive in many parts."""

import asyncio
import io
import json
import sqlite3
import zipfile
from contextlib import closing

import psutil
import pytest

from deeptutor_mcp.material import running
from deeptutor_mcp.material.decks.jobs import READING_WORKER
from deeptutor_mcp.material.reasons import Reason, UnusableFileError
from tests.support.anki import Anki
from tests.support.decks import PICTURE, in_the_worker, sides, zipped
from tests.support.material import exported, imported, linked, upload
from tests.support.service import wait_for

MANY_CARDS = """
col.db.execute("PRAGMA synchronous = OFF")
first = add("Basic", "Hund", "dog", tags=["first"])[0]
studied(first, 30, 3, days_ago=(27, 400))
studied(add("Basic", "Bank", "bench")[0], 1, 0, days_ago=(3, 2, 1), button=1)
for number in range(120):
    add("Basic", f"word {number}", "meaning")
add("Basic", "Hund", "dog", tags=["second"])
add("Basic", "Bank", "bank")
"""


@pytest.fixture(scope="module")
def collection(tmp_path_factory):
    """The bytes of a collection with one card, in the format that other programs write."""
    package = Anki(tmp_path_factory.mktemp("anki")).package('add("Basic", "Hund", "dog")', "legacy=True")
    return zipfile.ZipFile(io.BytesIO(package)).read("collection.anki21")


@pytest.fixture
def changed_package(collection, tmp_path):
    def changed_package(script="", **members):
        path = tmp_path / "changed.anki2"
        path.write_bytes(collection)
        with closing(sqlite3.connect(path)) as db:
            db.executescript(script)
        return zipped({"collection.anki2": path.read_bytes(), **members})

    return changed_package


@pytest.mark.parametrize(
    ("script", "members"),
    [
        ("", {}),
        ("", {"media": json.dumps({"0": "absent.png"})}),
        ("UPDATE cards SET due = 1.5", {}),
        ("UPDATE col SET conf = json_remove(conf, '$.schedVer', '$.sched2021', '$.creationOffset')", {}),
        ("UPDATE notes SET flds = 'Hu' || char(7) || 'nd' || char(31) || 'dog'", {}),
    ],
    ids=["no list of media", "a listed file is absent", "fractions", "the first scheduler", "a control character"],
)
def test_what_anki_would_import_is_read(changed_package, tmp_path, script, members):
    assert sides(in_the_worker(tmp_path, changed_package(script, **members), ".apkg")) == [("Hund", "dog")]


def test_an_accent_is_joined_to_its_letter(changed_package, tmp_path):
    package = changed_package("UPDATE notes SET flds = 'cafe' || char(769, 31) || 'coffee'")
    assert sides(in_the_worker(tmp_path, package, ".apkg")) == [("caf\xe9", "coffee")]


@pytest.mark.parametrize("script", ["UPDATE notes SET mid = 5", "UPDATE notes SET flds = 'one'", "DROP TABLE cards"])
def test_a_broken_collection_is_called_damaged(changed_package, tmp_path, script):
    with pytest.raises(UnusableFileError) as refusal:
        in_the_worker(tmp_path, changed_package(script), ".apkg")
    assert refusal.value.reason is Reason.DAMAGED


@pytest.mark.slow
def test_names_and_ids_that_anki_refuses_can_be_exported_again(changed_package, learner, tmp_path):
    script = """
    UPDATE notes SET flds = 'Which? <img src="a:b?.png">' || char(31) || 'Peru';
    UPDATE cards SET id = 9000000000000;
    """
    imported(learner, changed_package(script, media=json.dumps({"0": "a:b?.png"}), **{"0": PICTURE}), "a.apkg")
    in_anki = Anki(tmp_path / "anki").take(exported(learner))
    (name,) = in_anki["media"]
    assert in_anki["cards"][0]["fields"][0] == f'Which? <img src="{name}">'


@pytest.mark.slow
def test_a_card_is_completed_by_one_in_a_later_part(learner, tmp_path):
    assert "Cards added: 123" in imported(learner, Anki(tmp_path / "anki").package(MANY_CARDS), "a.apkg")
    (twice,) = learner.call("list_cards", query="Hund")["cards"]
    assert twice["tags"] == ["first", "second"]
    due = learner.call("get_due_cards")["cards"]
    assert next(card for card in due if card["front"] == "Bank")["not_meant"] == "bank"
    weeks = learner.call("get_progress")["card_trend"]["recall_by_week"]
    assert [(week["reviews"], week["recalled"]) for week in weeks] == [(1, 1), (3, 0)]


def waiting_workers():
    return [each for each in psutil.Process().children() if each.is_running() and "--ahead" in each.cmdline()]


def test_the_worker_that_the_page_starts_reads_the_file(learner, changed_package):
    link = learner.write("add_material")["upload_url"]
    linked(learner, link)
    linked(learner, link)
    assert len(wait_for(waiting_workers)) == 1
    assert "Cards added: 1" in upload(learner, changed_package(), "a.apkg", link).text
    assert waiting_workers() == []


def test_a_worker_that_gets_no_file_ends(tmp_path, monkeypatch):
    monkeypatch.setattr(running, "SPARE_SECONDS", 0.01)

    async def worker_after_a_while():
        spare = running.SpareWorker(READING_WORKER, tmp_path)
        spare.expect_a_file()
        await asyncio.sleep(0.05)
        return spare.take()

    assert asyncio.run(worker_after_a_while()) is None
    assert waiting_workers() == []
