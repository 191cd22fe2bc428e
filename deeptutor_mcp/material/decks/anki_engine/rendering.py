"""Renders a card's templates as HTML, with Anki's engine.

This module alone calls Anki's backend directly. The public `Card.render_output` takes six times as long, because it
loads the card and its note again and offers every step to add-ons. One of those steps would run LaTeX on the file.
"""

import html
import json
import re
from collections.abc import Callable
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from anki.card_rendering_pb2 import RenderCardResponse
from anki.collection import Collection
from anki.errors import TemplateError
from anki.notes_pb2 import Note as BackendNote

from deeptutor_mcp.material.decks.cards import NoteType
from deeptutor_mcp.text.media_marks import speech_for

_CLOZE_TYPE = 1
_PLAY_BUTTON = re.compile(r"\[anki:play:q:([0-9]+)\]")
# Two things that Anki adds differ on every card and are never shown: a blank's answer, and the id of a hint.
# Without them, a template's cards have the same HTML around their words, which `html_shapes` converts to text once.
_ANSWER_IN_BLANK = re.compile(r'(<span class="cloze(?:-inactive)?") data-cloze="[^"]*"')
_HINT_ID = re.compile(r"""(getElementById\('hint|<div id="hint)[0-9a-f]+""")


class Note(NamedTuple):
    """A note in Anki. A note that is not in the collection has only `note_type`, `fields` and `tags`."""

    note_type: NoteType
    fields: list[str]
    tags: list[str]
    id: int = 0
    guid: str = ""
    modified_at: int = 0
    # Its number among the file's notes, from 1.
    number: int = 0

    @property
    def is_cloze(self) -> bool:
        return bool(self.note_type["type"] == _CLOZE_TYPE)

    def template(self, ordinal: int) -> dict[str, Any]:
        """Find the template of one of the note's cards. All cards of a cloze share one."""
        template: dict[str, Any] = self.note_type["tmpls"][0 if self.is_cloze else ordinal]
        return template

    def field(self, name: str) -> str:
        """Find a field's HTML by its name. An unknown name gives an empty text."""
        for definition, field in zip(self.note_type["flds"], self.fields, strict=False):
            if definition["name"] == name:
                return field
        return ""


class RenderedCard(NamedTuple):
    """The HTML of both sides. A sound appears as [sound:NAME], and a text to be spoken as `speech_for` writes it."""

    question: str
    answer: str


class Renderer:
    def __init__(self, collection: Collection) -> None:
        self._backend = collection._backend

    def render(self, card_id: int) -> RenderedCard:
        """Render a card that is in the collection."""
        return self._sides_of(self._backend.render_existing_card, card_id=card_id, browser=False)

    def render_with(self, template: dict[str, Any], note: Note, ordinal: int) -> RenderedCard:
        """Render a card of a note with any template. The note need not be in the collection."""
        return self._sides_of(
            self._backend.render_uncommitted_card_legacy,
            note=_for_backend(note),
            card_ord=ordinal,
            template=json.dumps(template | {"ord": ordinal}).encode(),
            fill_empty=False,
        )

    def has_deletion(self, note: Note, ordinal: int) -> bool:
        """Whether a cloze note has the blank (Anki's "deletion") that a card asks for: {{c1::…}} for ordinal 0."""
        return ordinal + 1 in self._backend.cloze_numbers_in_note(_for_backend(note))

    def _sides_of(self, render: Callable[..., RenderCardResponse], **arguments: object) -> RenderedCard:
        try:
            response = render(partial_render=False, **arguments)
        except TemplateError as error:
            return RenderedCard(str(error), str(error))
        question = "".join([node.text for node in response.question_nodes])
        answer = "".join([node.text for node in response.answer_nodes])
        return RenderedCard(self._simplify(question), self._simplify(answer))

    def _simplify(self, side: str) -> str:
        """Remove the blanks' hidden answers and the hints' ids from a side's HTML, and rewrite its audio tags."""
        if "data-cloze" in side:
            side = _ANSWER_IN_BLANK.sub(r"\1", side)
        if "class=hint" in side:
            side = _HINT_ID.sub(r"\1", side)
        if "[sound:" in side or "[anki:" in side:
            side = self._rewrite_audio_tags(side)
        return side

    def _rewrite_audio_tags(self, side: str) -> str:
        """Rewrite each sound as [sound:NAME], and each text to be spoken as `speech_for` writes it."""
        # Anki lists the audio tags, and leaves a numbered play button in the place of each.
        found = self._backend.extract_av_tags(text=side, question_side=True)
        tag_by_number = {str(number): tag for number, tag in enumerate(found.av_tags)}

        def as_sound(button: re.Match[str]) -> str:
            tag = tag_by_number.get(button[1])
            if tag is None:
                return ""
            if tag.sound_or_video:
                return f"[sound:{html.escape(PurePosixPath(tag.sound_or_video).name)}]"
            return html.escape(speech_for(tag.tts.field_text, tag.tts.lang), quote=False)

        return _PLAY_BUTTON.sub(as_sound, found.text)


def _for_backend(note: Note) -> BackendNote:
    return BackendNote(id=note.id, notetype_id=note.note_type["id"], fields=note.fields, tags=note.tags)
