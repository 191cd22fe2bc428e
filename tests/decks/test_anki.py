"""Both directions, with Anki's own package."""

import zipfile

import pytest

from tests.study.test_loop import MISTAKE
from tests.support.anki import in_anki
from tests.support.deeptutor import ENTRIES
from tests.support.material import imported, linked

pytestmark = pytest.mark.exhaustive

MAKE = """
def add(kind, *fields, tags=()):
    note = col.new_note(col.models.by_name(kind))
    note.fields[: len(fields)], note.tags = fields, list(tags)
    col.add_note(note, 1)
    return note.card_ids()

add("Basic (and reversed card)", "perro", "<b>dog</b>", tags=["es"])
add("Cloze", r"{{c1::\\(\\frac{a}{b} \\)}} and {{c2::水::liquid}}", "Extra<img src='a.png'>")
add("Basic", "long", "word " * 1000)
col.sched.suspend_cards(add("Basic", "bank", "河岸"))
col.sched.set_due_date(add("Basic", "bank", "银行"), "5")
for legacy in (False, True):
    options = ExportAnkiPackageOptions(with_scheduling=True, legacy=legacy)
    col.export_anki_package(out_path=f"{sent['folder']}/{legacy}.apkg", options=options, limit=None)
col.export_note_csv(
    out_path=f"{sent['folder']}/notes.txt", limit=None, with_html=True, with_tags=True, with_deck=True,
    with_notetype=True, with_guid=True,
)
print(col.card_count())
"""
READ = """
for _ in range(2):
    request = ImportAnkiPackageRequest(package_path=sent["package"], options={"with_scheduling": True})
    col.import_anki_package(request)
cards = [col.get_card(each) for each in sorted(col.find_cards(""))]
print(json.dumps([[*card.note().fields[:2], card.note().tags, card.queue, col.decks.name(card.did)] for card in cards]))
"""


def test_what_anki_exports(pupil, tmp_path, clock):
    assert in_anki(MAKE, tmp_path) == 7
    # The oldest format is the middle one under its earlier name.
    with zipfile.ZipFile(tmp_path / "True.apkg") as newer, zipfile.ZipFile(tmp_path / "old.apkg", "w") as older:
        older.writestr("collection.anki2", newer.read("collection.anki21"))
    for name in ("False.apkg", "True.apkg", "old.apkg", "notes.txt"):
        page = imported(pupil, (tmp_path / name).read_bytes(), name, subject=name)
        assert ("Cards added: 7" in page, "pictures 1" in page) == (True, True)
        stored = pupil.api.get(ENTRIES, limit=7)["items"][::-1]
        assert [(row["question"], row["correct_answer"]) for row in stored] == [
            ("perro", "dog"), ("dog", "perro"), ("[…] and 水", r"\(\frac{a}{b} \)"),
            (r"\(\frac{a}{b} \) and [liquid]", "水"),
            ("long", "word " * 999 + "word"), ("bank", "河岸"), ("bank", "银行"),
        ]  # fmt: skip
    for days, reviews in ((0, 0), (3, 0), (3, 1)):
        clock.advance(days * 86400)
        assert pupil.call("get_due_cards", subject="False.apkg")["due"] == {
            "reviews": reviews,
            "mistakes": 0,
            "new_cards": 5,
        }


def test_what_anki_imports(pupil, tmp_path):
    added = [
        {"front": "$\\frac{1}{2} < x$", "back": "if a:\n  b", "tags": ["two words"]},
        {"front": "水", "back": "=water"},
    ]
    pupil.write("log_cards", subject="化学", cards=added)
    pupil.write("edit_card", card="水", suspended=True)
    pupil.write("log_mistake", **MISTAKE)
    (tmp_path / "ours.apkg").write_bytes(linked(pupil, pupil.call("export_cards")["url"]).content)
    assert in_anki(READ, tmp_path / "anki", package=tmp_path / "ours.apkg") == [
        [r"\(\frac{1}{2} &lt; x\)", "if a:<br>&nbsp;&nbsp;b", ["two_words"], 0, "化学"],
        ["水", "=water", [], -1, "化学"],
        [MISTAKE["question"], MISTAKE["correct_answer"], ["mistake"], 0, "化学"],
    ]
