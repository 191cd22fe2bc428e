"""Makes the Anki notes for a subject's cards.

A note that came from Anki goes back as it came, with its own type and guid, so that the learner's collection knows it.
Every other card gets a note of one of our two types.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from html import escape

from anki.collection import Collection
from anki.models import NotetypeId

from deeptutor_mcp.material.decks.anki_engine.rendering import Note, Renderer
from deeptutor_mcp.material.decks.anki_engine.scratch import (
    EXAMPLE_CLASS,
    FIELD_SEPARATOR,
    OWN_CARD_TYPE_ID,
    OWN_CLOZE_TYPE_ID,
    new_note_type,
)
from deeptutor_mcp.material.decks.cards import AnkiNote, DeckCard, NoteType, as_anki_tag, guid_for
from deeptutor_mcp.material.decks.jobs import WriteJob
from deeptutor_mcp.text.cloze import with_braces_apart
from deeptutor_mcp.text.maths import in_brackets
from deeptutor_mcp.text.media_marks import MEDIA_NAME, Role, mark_for, without_speech
from deeptutor_mcp.text.rendering import Drawing
from deeptutor_mcp.text.styling import unstyled

_EXAMPLE = f"{{{{#Example}}}}<div class={EXAMPLE_CLASS}>{{{{Example}}}}</div>{{{{/Example}}}}"
_STYLE = f".card {{ font: 20px sans-serif; }} .{EXAMPLE_CLASS} {{ margin-top: 1em; opacity: .7; }}"
_CLOZE_STYLE = " .cloze { font-weight: bold; color: royalblue; }"

_BRACKET_OF_ANKI_MARKUP = re.compile(r"\[(?=sound:|/?(\$\$?|latex)\])")
# Stands for the bracket of a real sound, while the brackets in the learner's text are escaped.
_SOUND_BRACKET = "\ue004"
_SPACES = re.compile("  +")


@dataclass
class OutgoingNote:
    guid: str
    note_type: NoteType
    fields: list[str]
    # For each picture and sound, its name in the fields and the name under which we store it.
    media: Mapping[str, str]
    cards: list[DeckCard]


def tags_of(cards: list[DeckCard]) -> list[str]:
    """List the tags for the cards' note. The tag that stands for a card's deck goes back as the deck instead."""
    return [as_anki_tag(tag) for card in cards for tag in card.tags if tag != as_anki_tag(card.deck)]


class NoteMaker:
    """Makes notes, and adds their types to the collection."""

    def __init__(self, collection: Collection, job: WriteJob) -> None:
        self._collection = collection
        self._job = job
        self._added_types: dict[str, NoteType] = {}

    def make_all(self) -> Iterator[OutgoingNote]:
        cards_by_guid = defaultdict(list)
        for card in self._job.deck.cards:
            cards_by_guid[card.note_id].append(card)
        for guid, cards in cards_by_guid.items():
            if guid in self._job.deck.notes:
                yield from self._from_original(self._job.deck.notes[guid], cards)
            elif cards[0].cloze:
                texts = [with_braces_apart(cards[0].cloze), cards[0].example]
                yield self._own_note(guid, texts, cards, is_cloze=True)
            else:
                yield self._plain_note(guid, cards[0])

    def _from_original(self, original: AnkiNote, cards: list[DeckCard]) -> Iterator[OutgoingNote]:
        """Yield the note from Anki with our edits. A card whose edit fits none of its fields gets a note of its own."""
        note = OutgoingNote(original.guid, self._type_of(original), list(original.fields), original.media, [])
        is_edited = self._job.changed_at[original.guid] > original.modified_at
        for card in cards:
            edited_fields = self._edited_fields(original, card, tags_of(cards)) if is_edited else {}
            if edited_fields is None:
                yield self._plain_note(guid_for(f"{original.guid} {card.ordinal}"), card, original)
                continue
            for index, field in edited_fields.items():
                note.fields[index] = field
            note.cards.append(card)
        if note.cards:
            note.media = _media_for(note.fields, original) if is_edited else original.media
            yield note

    def _edited_fields(self, original: AnkiNote, card: DeckCard, tags: list[str]) -> dict[int, str] | None:
        """Return new HTML, by field index, for each side that was edited. None if such a side is not a whole field."""
        # Most exports have no edited note, and need not load what reads HTML.
        from deeptutor_mcp.material.decks.anki_engine.sides import sides_of
        from deeptutor_mcp.material.decks.html_fields import as_text

        def mark(role: Role, name: str) -> str:
            return mark_for(role, original.media[name]) if name in original.media else ""

        unedited_note = Note(self._type_of(original), original.fields, tags)
        unedited = sides_of(unedited_note, card.ordinal, None, Renderer(self._collection), mark)
        if not isinstance(unedited, DeckCard):
            return None
        has_place_for_example = unedited.example or card.cloze
        if card.example != unedited.example and not has_place_for_example:
            # The example goes under the back instead.
            new_by_old = {unedited.front: card.front, unedited.back: f"{card.back}\n{card.example}"}
        else:
            new_by_old = {unedited.front: card.front, unedited.back: card.back, unedited.example: card.example}
        # Speech comes from the template. A side that was imported without its styles has not been edited.
        new_by_old = {without_speech(old): without_speech(new) for old, new in new_by_old.items()}
        changes = {old: new for old, new in new_by_old.items() if new.strip() not in (old.strip(), unstyled(old))}
        field_texts = [as_text(field, mark) for field in original.fields]
        if not all(old in field_texts for old in changes):
            return None
        return {field_texts.index(old): _as_field(new, original) for old, new in changes.items()}

    def _plain_note(self, guid: str, card: DeckCard, original: AnkiNote | None = None) -> OutgoingNote:
        """Make a front-and-back note for one card, which loses its place and id in any earlier note."""
        card.ordinal = 0
        card.anki_id = 0
        return self._own_note(guid, [card.front, card.back, card.example], [card], original, is_cloze=False)

    def _own_note(
        self, guid: str, texts: list[str], cards: list[DeckCard], original: AnkiNote | None = None, *, is_cloze: bool
    ) -> OutgoingNote:
        fields = [_as_field(text, original) for text in texts]
        return OutgoingNote(guid, self._own_type(is_cloze=is_cloze), fields, _media_for(fields, original), cards)

    def _type_of(self, note: AnkiNote) -> NoteType:
        if note.note_type not in self._added_types:
            note_type = self._job.deck.note_types[note.note_type]
            # Two versions of one type may have been imported. With the id 0, the second gets a new id from Anki.
            new_id = 0 if self._collection.models.have(note_type["id"]) else note_type["id"]
            self._added_types[note.note_type] = self._add_type(note_type | {"id": new_id})
        return self._added_types[note.note_type]

    def _own_type(self, *, is_cloze: bool) -> NoteType:
        type_id = NotetypeId(OWN_CLOZE_TYPE_ID if is_cloze else OWN_CARD_TYPE_ID)
        # The type is in the collection from an earlier note: one made here, or one of our exports back from Anki.
        existing = self._collection.models.get(type_id)
        if existing:
            return existing
        if is_cloze:
            template = ("{{cloze:Text}}", "{{cloze:Text}}" + _EXAMPLE)
            note_type = new_note_type(self._collection, "DeepTutor cloze", ["Text", "Example"], [template])
            note_type["css"] = _STYLE + _CLOZE_STYLE
        else:
            template = ("{{Front}}", "{{FrontSide}}<hr id=answer>{{Back}}" + _EXAMPLE)
            note_type = new_note_type(self._collection, "DeepTutor card", ["Front", "Back", "Example"], [template])
            note_type["css"] = _STYLE
        for part in (*note_type["flds"], *note_type["tmpls"]):
            # The ids of fields and templates are random, so with them Anki would take each export's type for a new one.
            part["id"] = None
        return self._add_type(note_type | {"id": type_id})

    def _add_type(self, note_type: NoteType) -> NoteType:
        for ordinal, part in [*enumerate(note_type["flds"]), *enumerate(note_type["tmpls"])]:
            part["ord"] = ordinal
        self._collection.models.update(note_type, preserve_usn=True, skip_checks=True)
        return note_type


class _FieldDrawing(Drawing):
    """Renders stored text as HTML for Anki, leaving formulas to Anki and giving media their names in Anki."""

    def __init__(self, original: AnkiNote | None) -> None:
        super().__init__()
        self._name_by_stored = {stored: name for name, stored in original.media.items()} if original else {}

    def formula(self, latex: str, is_block: bool, source: str) -> str:
        return escape(in_brackets(latex, is_block), quote=False)

    def media(self, role: str, name: str) -> str:
        name = escape(self._name_by_stored.get(name, name), quote=False)
        return f'<img src="{name}">' if role == "picture" else f"{_SOUND_BRACKET}sound:{name}]"

    def speech(self, role: str, language: str, words: str) -> str:
        return f"[anki:tts lang={language.replace('-', '_')}]{escape(words, quote=False)}[/anki:tts]"

    def coloured(self, html: str, colour: str, *, is_background: bool) -> str:
        return f'<span style="{"background-color" if is_background else "color"}: {colour};">{html}</span>'

    def link(self, words: str, url: str, host: str) -> str:
        return f'<a href="{escape(url)}">{words}</a>'


def _as_field(text: str, original: AnkiNote | None) -> str:
    """Turn stored text into a field's HTML. `original` is the note that the text came from, if it came from Anki."""
    if not text:
        return ""
    text = text.replace(FIELD_SEPARATOR, " ").replace("\t", "    ").replace(_SOUND_BRACKET, "")
    # In text from Anki, dollar signs are never maths.
    markup = _FieldDrawing(original).draw(text, has_dollar_maths=original is None)
    markup = _BRACKET_OF_ANKI_MARKUP.sub("&#91;", markup).replace("<br>\n", "<br>")
    markup = _SPACES.sub(lambda spaces: "&nbsp;" * len(spaces[0]), markup)
    return markup.replace(_SOUND_BRACKET, "[").replace("\xa0", "&nbsp;")


def _media_for(fields: list[str], original: AnkiNote | None) -> dict[str, str]:
    """List the files that fields may name: the original note's, and any that are named as we store them."""
    media = {stored: stored for stored in MEDIA_NAME.findall("".join(fields))}
    return media | original.media if original else media
