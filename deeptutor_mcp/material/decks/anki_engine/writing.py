"""Builds a collection of a subject's cards, and has Anki export it.

A note that came from Anki goes back as it came, with its own type and guid, so that its collection knows it.
"""

import shutil
from itertools import groupby
from pathlib import Path

from anki.collection import Collection, ExportAnkiPackageOptions
from anki.decks import DeckId
from anki.models import NotetypeId
from anki.notes import Note

from deeptutor_mcp.material.decks.anki_engine.fields import as_field
from deeptutor_mcp.material.decks.anki_engine.progress import SUSPENDED, Schedules
from deeptutor_mcp.material.decks.anki_engine.scratch import free_the_standard_names, new_note_type, scratch_collection
from deeptutor_mcp.material.decks.anki_engine.sides import EXAMPLE_CLASS, sides_of
from deeptutor_mcp.material.decks.cards import AnkiNote, Deck, DeckCard, NoteType, as_anki_tag, guid_for
from deeptutor_mcp.material.decks.html_fields import as_text
from deeptutor_mcp.material.decks.jobs import WriteJob
from deeptutor_mcp.material.decks.media import MediaTaker
from deeptutor_mcp.text.cloze import with_braces_apart
from deeptutor_mcp.text.media_marks import Role, media_in

# Anki knows a note type by its id, so these must not change.
_CARD_TYPE_ID, _CLOZE_TYPE_ID = 1_798_243_207, 1_798_243_208
_EXAMPLE = f"{{{{#Example}}}}<div class={EXAMPLE_CLASS}>{{{{Example}}}}</div>{{{{/Example}}}}"
_STYLE = f".card {{ font: 20px sans-serif; }} .{EXAMPLE_CLASS} {{ margin-top: 1em; opacity: .7; }}"
_CLOZE_STYLE = " .cloze { font-weight: bold; color: royalblue; }"


def write_package(path: Path, job: WriteJob) -> None:
    with scratch_collection(path.parent, job.day_starts_at_hour) as collection:
        free_the_standard_names(collection)
        _Writer(collection, job).add_all()
        options = ExportAnkiPackageOptions(with_scheduling=True, with_media=True, legacy=True)
        collection.export_anki_package(out_path=str(path), options=options, limit=None)


class _KeptMedia(MediaTaker):
    """Names the files of one note as they are stored."""

    def __init__(self, note: AnkiNote) -> None:
        super().__init__(Deck())
        self._stored = note.media

    def take(self, role: Role, name: str) -> str | None:
        return self._stored.get(name)


class _Writer:
    def __init__(self, collection: Collection, job: WriteJob) -> None:
        assert collection.db
        self._collection, self._db, self._job, self._schedules = collection, collection.db, job, Schedules(collection)
        self._places = {id(card): place for place, card in enumerate(job.deck.cards)}
        self._types: dict[str, NoteType] = {}

    def add_all(self) -> None:
        for guid, group in groupby(
            sorted(self._job.deck.cards, key=lambda each: each.note_id), lambda each: each.note_id
        ):
            cards = list(group)
            if original := self._job.deck.notes.get(guid):
                self._add_original(original, cards)
            elif cards[0].cloze:
                fields = [as_field(with_braces_apart(cards[0].cloze)), as_field(cards[0].example)]
                self._finish(self._add_note(self._own_type(is_cloze=True), guid, fields, cards), cards)
            else:
                self._add_plain(guid, cards[0])

    def _add_plain(self, guid: str, card: DeckCard, original: AnkiNote | None = None) -> None:
        media = original.media if original else {}
        fields = [
            as_field(side, media, has_dollar_maths=not original) for side in (card.front, card.back, card.example)
        ]
        card.ordinal = card.anki_id = 0
        self._finish(self._add_note(self._own_type(is_cloze=False), guid, fields, [card]), [card])

    def _add_original(self, original: AnkiNote, cards: list[DeckCard]) -> None:
        """A card whose edit fits none of the note's fields becomes a note of its own."""
        note = self._add_note(self._type_of(original), original.guid, original.fields, cards)
        for name, stored in original.media.items():
            self._copy_media(stored, name)
        is_edited = self._job.changed_at[original.guid] > original.modified_at
        apart = [card for card in cards if is_edited and not self._take_edit(note, original, card)]
        self._finish(note, [card for card in cards if card not in apart])
        for card in apart:
            self._add_plain(guid_for(f"{original.guid} {card.ordinal}"), card, original)

    def _take_edit(self, note: Note, original: AnkiNote, card: DeckCard) -> bool:
        """Put each side that was changed here in the field that it was made of."""
        media = _KeptMedia(original)
        as_it_came = self._collection.new_note(self._type_of(original))
        as_it_came.fields, as_it_came.tags = list(original.fields), note.tags
        shown = sides_of(as_it_came.ephemeral_card(card.ordinal), media)
        if not isinstance(shown, DeckCard):
            return False
        texts = [as_text(field, media.mark) for field in original.fields]
        if card.example != shown.example and not (shown.example or card.cloze):
            # The note has no place for an example, so it goes under the back.
            wanted = {shown.front: card.front, shown.back: f"{card.back}\n{card.example}"}
        else:
            wanted = {shown.front: card.front, shown.back: card.back, shown.example: card.example}
        changes = {old: new for old, new in wanted.items() if old.strip() != new.strip()}
        if not all(old in texts for old in changes):
            return False
        for old, new in changes.items():
            note.fields[texts.index(old)] = as_field(new, original.media, has_dollar_maths=False)
        if changes:
            self._collection.update_note(note, skip_undo_entry=True)
        return True

    def _add_note(self, note_type: NoteType, guid: str, fields: list[str], cards: list[DeckCard]) -> Note:
        note = self._collection.new_note(note_type)
        note.guid, note.fields = guid, list(fields)
        # A deck comes back as a deck.
        note.tags = [as_anki_tag(tag) for card in cards for tag in card.tags if tag != as_anki_tag(card.deck)]
        self._collection.add_note(note, self._deck_id(cards[0]))
        return note

    def _finish(self, note: Note, cards: list[DeckCard]) -> None:
        """Give the note's cards their places and progress, and remove those that the learner has not got."""
        made = dict(self._db.all("SELECT ord, id FROM cards WHERE nid = ?", note.id))  # type: ignore[arg-type,var-annotated]
        for card in cards:
            if (card_id := made.pop(card.ordinal, None)) is None:
                continue
            self._db.execute(
                "UPDATE cards SET did = ?, due = ? WHERE id = ?", self._deck_id(card), self._places[id(card)], card_id
            )
            card_id = self._schedules.give(card_id, note.guid, card)
            if card.is_suspended:
                self._db.execute("UPDATE cards SET queue = ? WHERE id = ?", SUSPENDED, card_id)
            for stored in media_in(card.front, card.back, card.example):
                if stored in "".join(note.fields):
                    self._copy_media(stored, stored)
        if made:
            self._collection.remove_cards_and_orphaned_notes(list(made.values()))
        if cards:
            # Anki updates a note that it has only from one that is newer.
            self._db.execute(
                "UPDATE notes SET mod = ? WHERE id = ?", int(self._job.changed_at[cards[0].note_id]), note.id
            )

    def _copy_media(self, stored: str, name: str) -> None:
        source = Path(self._job.media_folder, stored)
        if source.is_file():
            shutil.copyfile(source, Path(self._collection.media.dir(), Path(name).name))

    def _deck_id(self, card: DeckCard) -> DeckId:
        deck_id = self._collection.decks.id(card.deck or self._job.subject)
        assert deck_id
        return deck_id

    def _type_of(self, note: AnkiNote) -> NoteType:
        if note.note_type not in self._types:
            note_type = self._job.deck.note_types[note.note_type]
            # Two versions of one type may have come in.
            is_taken = self._collection.models.have(note_type["id"])
            self._add_type(note.note_type, note_type | ({"id": 0} if is_taken else {}))
        return self._types[note.note_type]

    def _own_type(self, *, is_cloze: bool) -> NoteType:
        name, type_id = ("DeepTutor cloze", _CLOZE_TYPE_ID) if is_cloze else ("DeepTutor card", _CARD_TYPE_ID)
        if name not in self._types and (same := self._collection.models.get(NotetypeId(type_id))):
            self._types[name] = same
        if name not in self._types:
            fields = ["Text", "Example"] if is_cloze else ["Front", "Back", "Example"]
            question = "{{cloze:Text}}" if is_cloze else "{{Front}}"
            answer = question if is_cloze else "{{FrontSide}}<hr id=answer>{{Back}}"
            note_type = new_note_type(self._collection, name, fields, [(question, answer + _EXAMPLE)])
            for part in (*note_type["flds"], *note_type["tmpls"]):
                # Field and template ids are random, so with them Anki would take each export's type as new.
                part["id"] = None
            self._add_type(name, note_type | {"id": type_id, "css": _STYLE + _CLOZE_STYLE * is_cloze})
        return self._types[name]

    def _add_type(self, key: str, note_type: NoteType) -> None:
        for place, part in [*enumerate(note_type["flds"]), *enumerate(note_type["tmpls"])]:
            part["ord"] = place
        self._collection.models.update(note_type, preserve_usn=True, skip_checks=True)
        self._types[key] = note_type
