"""A learner's Anki: its own package, in a process of its own, on a collection that lasts for the test."""

import json
import os
import subprocess
import sys

_START = """
import json, os, sys, time
from anki.collection import Collection, ExportAnkiPackageOptions, ImportAnkiPackageRequest
sent = json.load(sys.stdin)
col = Collection(os.path.join(sent["folder"], "collection.anki2"))
DAY = 86400
NOW = time.time()
# A program puts here what the test wants to know.
told = {}

def add(kind, *fields, tags=(), deck="Default"):
    note = col.new_note(col.models.by_name(kind))
    note.fields[: len(fields)], note.tags = fields, list(tags)
    col.add_note(note, col.decks.id(deck))
    return note.card_ids()

def note_type(name, fields, *templates, css=""):
    made = col.models.new(name)
    for field in fields:
        col.models.add_field(made, col.models.new_field(field))
    for title, question, answer in templates:
        col.models.add_template(made, col.models.new_template(title) | {"qfmt": question, "afmt": answer})
    col.models.add_dict(made | {"css": css})

def studied(card, interval, due_in, days_ago=(), button=3):
    row = "UPDATE cards SET type = 2, queue = 2, ivl = ?, due = ?, factor = 2500 WHERE id = ?"
    col.db.execute(row, interval, col.sched.today + due_in, card)
    for days in days_ago:
        log = "INSERT INTO revlog VALUES (?, ?, -1, ?, ?, 1, 2500, 4000, 1)"
        col.db.execute(log, int((NOW - days * DAY) * 1000) - card % 1000, card, button, interval)

def edit(search, field, text):
    note = col.get_note(col.find_notes(search)[0])
    note[field] = text
    col.update_note(note)
    col.db.execute("UPDATE notes SET mod = mod + 5 WHERE id = ?", note.id)

def export(name="deck.apkg", **options):
    options = ExportAnkiPackageOptions(**{"with_scheduling": True, "with_media": True} | options)
    col.export_anki_package(out_path=os.path.join(sent["folder"], name), options=options, limit=None)

def take(path):
    options = {"with_scheduling": True, "with_deck_configs": True}
    col.import_anki_package(ImportAnkiPackageRequest(package_path=path, options=options))

def preset(deck, retention, parameters=(), key="fsrsParams6"):
    col.set_config("fsrs", True)
    made = col.decks.add_config(deck)
    col.decks.update_config(made | {"desiredRetention": retention, key: list(parameters)})
    col.decks.save(col.decks.get(col.decks.id(deck)) | {"conf": made["id"]})

def remembered(card, **state):
    col.db.execute("UPDATE cards SET data = ? WHERE id = ?", json.dumps(state), card)

def after_good(card):
    # What Good would make of the card now.
    good = col._backend.get_scheduling_states(card).good.normal.review
    return {"days": good.scheduled_days, "stability": good.memory_state.stability}

def delete_decks():
    col.decks.remove([each.id for each in col.decks.all_names_and_ids()])

def answer(search, button=3):
    card = col.get_card(col.find_cards(search)[0])
    card.start_timer()
    col.sched.answerCard(card, button)

def describe(card):
    return {
        "fields": card.note().fields, "type": card.note_type()["id"], "tags": card.note().tags, "ordinal": card.ord,
        "deck": col.decks.name(card.did), "suspended": card.queue == -1,
        "due_in": card.due - col.sched.today if card.type == 2 else None,
        "buttons": col.db.list("SELECT ease FROM revlog WHERE cid = ? ORDER BY id", card.id),
    }
"""
_END = """
cards = [col.get_card(each) for each in col.find_cards("", order="n.sfld, c.ord")]
media, log_rows = sorted(os.listdir(col.media.dir())), col.db.scalar("SELECT count(*) FROM revlog")
print(json.dumps({"cards": list(map(describe, cards[:100])), "media": media, "log_rows": log_rows, "told": told}))
col.close()
"""


class Anki:
    def __init__(self, folder):
        self.folder = folder
        folder.mkdir(exist_ok=True)

    def run(self, program, **sent):
        """Returns the collection's cards, by their first field, the names of its media and the size of its log."""
        data = json.dumps(sent | {"folder": self.folder}, default=str)
        command = [sys.executable, "-I", "-c", _START + program + _END]
        # A learner's Anki counts the same days as they do.
        zone = {"TZ": os.environ["TZ"]} if "TZ" in os.environ else {}
        # In test mode, Anki does not spread intervals at random.
        ran = subprocess.run(command, input=data, capture_output=True, text=True, env=zone | {"ANKI_TEST_MODE": "1"})
        assert ran.returncode == 0, ran.stderr
        return json.loads(ran.stdout.splitlines()[-1])

    def package(self, program="", options="", **sent):
        self.run(f"{program}\nexport({options})", **sent)
        return (self.folder / "deck.apkg").read_bytes()

    def take(self, package):
        (path := self.folder / "taken.apkg").write_bytes(package)
        return self.run('take(sent["path"])', path=path)
