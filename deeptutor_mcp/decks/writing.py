"""Writes cards as an Anki package or as CSV."""

import csv
import hashlib
import io
import itertools
import sqlite3
import time
import zipfile
from collections.abc import Sequence
from contextlib import closing
from typing import NamedTuple

import genanki

from deeptutor_mcp.decks.cards import DeckCard
from deeptutor_mcp.decks.html_fields import as_html
from deeptutor_mcp.decks.text_decks import GUARDED

# Anki knows a note type by this, so it must not change.
_NOTE_TYPE_ID = 1_798_243_207
_EXAMPLE = "{{#Example}}<div class=example>{{Example}}</div>{{/Example}}"


class Exported(NamedTuple):
    subject: str
    # The same in every export, so that Anki updates its note.
    key: str
    is_mistake: bool
    card: DeckCard

    @property
    def tags(self) -> list[str]:
        """Anki's have no spaces."""
        return ["_".join(tag.split()) for tag in (*self.card.tags, *(["mistake"] if self.is_mistake else []))]


def as_csv(cards: Sequence[Exported]) -> bytes:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(["front", "back", "example", "tags", "suspended", "kind"])
    for each in cards:
        cells = (*each.card[:3], " ".join(each.tags), "yes" if each.card.is_suspended else "")
        guarded = [f"'{cell}" if GUARDED.match(cell) else cell for cell in cells]
        writer.writerow([*guarded, "mistake" if each.is_mistake else "card"])
    # Without its mark, Excel does not read it as UTF-8.
    return text.getvalue().encode("utf-8-sig", errors="replace")


def as_package(cards: Sequence[Exported]) -> bytes:
    note_type = genanki.Model(
        _NOTE_TYPE_ID,
        "DeepTutor card",
        fields=[{"name": name} for name in ("Front", "Back", "Example")],
        templates=[{"name": "Card", "qfmt": "{{Front}}", "afmt": "{{FrontSide}}<hr id=answer>{{Back}}" + _EXAMPLE}],
        css=".card { font: 20px sans-serif; } .example { margin-top: 1em; opacity: .7; }",
    )
    decks: dict[str, genanki.Deck] = {}
    for number, each in enumerate(cards):
        fields = [as_html(side.encode(errors="replace").decode()) for side in each.card[:3]]
        note = genanki.Note(note_type, fields, tags=each.tags, guid=genanki.guid_for(each.key), due=number)
        note.cards[0].suspend = each.card.is_suspended
        if each.subject not in decks:
            deck_id = (1 << 30) + int(hashlib.sha256(ascii(each.subject).encode()).hexdigest()[:7], 16)
            decks[each.subject] = genanki.Deck(deck_id, each.subject)
        decks[each.subject].add_note(note)
    # genanki's own way to a file leaves a copy in the system's temporary folder.
    file, now = io.BytesIO(), time.time()
    with closing(sqlite3.connect(":memory:")) as db, zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        genanki.Package(list(decks.values())).write_to_db(db.cursor(), now, itertools.count(int(now * 1000)))
        db.commit()
        archive.writestr("collection.anki2", db.serialize())
        archive.writestr("media", "{}")
    return file.getvalue()
