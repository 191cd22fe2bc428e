"""Makes a front, a back and an example of what Anki shows on the two sides of a card.

To mark a picture or a sound is to give the text that stands for it, or "" to leave it out. A cloze has blanks to fill.
"""

import html
import re
from collections import Counter

from deeptutor_mcp.material.decks.anki_engine.rendering import Note, RenderedCard, Renderer
from deeptutor_mcp.material.decks.anki_engine.scratch import EXAMPLE_CLASS
from deeptutor_mcp.material.decks.cards import DeckCard
from deeptutor_mcp.material.decks.html_fields import (
    Hiding,
    as_text,
    cloze_as_texts,
    html_as_text,
    without_extra_blank_lines,
)
from deeptutor_mcp.material.decks.html_styles import selectors_hidden_by, with_only_the_fields_styles
from deeptutor_mcp.material.decks.media import SOUND, MarkMedia
from deeptutor_mcp.material.reasons import Reason
from deeptutor_mcp.text.cloze import BLANK, as_one_back
from deeptutor_mcp.text.maths import with_only_used_definitions
from deeptutor_mcp.text.media_marks import SPEECH, Role

_ANSWER_LINE = re.compile(r"<hr[^>]*\bid=[\"']?answer\b[^>]*>", re.IGNORECASE)
# Where Anki asks the learner to type a field, or shows what they should have typed.
_TYPING_BOX = re.compile(r"\[\[type:(?:nc:)?([^]]*)\]\]")
_MAY_HIDE = re.compile(r"<details|hint|hidden|display", re.IGNORECASE)
_SPOKEN = re.compile(r"\[anki:tts[^]]*\].*?\[/anki:tts\]", re.DOTALL)
_SHOWN_FIELD = re.compile(r"\{\{(?![#^/])(?![^{}]*\b(?:type|hint|tts)\b)(?:[^{}]*:)?([^{}:]+)\}\}")


def sides_of(note: Note, ordinal: int, card_id: int | None, renderer: Renderer, mark: MarkMedia) -> DeckCard | Reason:
    """Read the sides of one of a note's cards, or give the reason why it cannot be studied here.

    `card_id` is None for a card that is not in the collection.
    """
    template = note.template(ordinal)
    if _is_image_occlusion(template["qfmt"]) or _is_image_occlusion(note.fields[0]):
        return Reason.PICTURE
    if note.is_cloze and not renderer.has_deletion(note, ordinal):
        return Reason.NO_DELETION
    rendered = renderer.render_with(template, note, ordinal) if card_id is None else renderer.render(card_id)
    reader = _SideReader(note, ordinal, rendered, mark)
    front = reader.read_front()
    if reader.question_lacks_media:
        return Reason.NO_PICTURE
    if "docs.ankiweb.net" in front or "anki.tenderapp.com" in front:
        # For an empty front or a broken template, Anki shows an error with a link to its manual.
        return Reason.NO_FRONT
    if note.is_cloze:
        filled_in = renderer.render_with(template | {"afmt": template["qfmt"]}, note, ordinal).answer
        card = reader.read_cloze_card(front, filled_in)
    else:
        card = reader.read_card(front)
    texts = [card.front, card.back, card.example, card.cloze]
    preamble = note.note_type.get("latexPre", "")
    card.front, card.back, card.example, card.cloze = with_only_used_definitions(texts, preamble)
    return card


class _SideReader:
    def __init__(self, note: Note, ordinal: int, rendered: RenderedCard, mark: MarkMedia) -> None:
        self._note = note
        self._template = note.template(ordinal)
        self._rendered = RenderedCard(*map(self._with_the_notes_styles, rendered))
        self._mark = mark
        hidden_selectors = selectors_hidden_by(note.note_type["css"])
        self._hiding_on_front = Hiding(hidden_selectors, hides_hints=True)
        self._hiding_on_back = Hiding(hidden_selectors, hides_hints=False)
        # Whether the file lacks a picture or a sound without which the question cannot be answered.
        self.question_lacks_media = False

    def read_front(self) -> str:
        question = _TYPING_BOX.sub("", self._rendered.question)
        front = html_as_text(question, self._mark_in_question, self._hiding_on_front)
        if "](speech:" not in question or self._question_has_words():
            return front
        # Anki speaks also what a template hides.
        hidden = [each[0] for each in SPEECH.finditer(html.unescape(question)) if each[0] not in front]
        return "\n".join([front, *hidden]).strip().replace("![sound](speech:", "![listen](speech:")

    def read_card(self, front: str) -> DeckCard:
        """Make the card. Its back is what the answer side shows, without the repeated front."""
        answer, example = self._split_off_example(self._answer_with_typed_fields())
        html_above, *rest = _ANSWER_LINE.split(answer, 1)
        html_below = "".join(rest)
        may_hide = self._hiding_on_back.selectors or _MAY_HIDE.search(html_above)
        if html_above.strip() == self._rendered.question.strip() and not may_hide:
            # Most templates only repeat the front here, which need not be converted again.
            html_above = ""
        front_as_repeated = front.replace("![listen]", "![sound]")
        # If nothing new is visible, a button in the template may be what uncovers the answer.
        for hiding in (self._hiding_on_back, None):
            below = as_text(html_below, self._mark_if_in_note, hiding)
            above = _without_lines_of(as_text(html_above, self._mark_if_in_note, hiding), front_as_repeated, below)
            back = "\n".join(filter(None, (above, below)))
            if back:
                break
        return DeckCard(front, back, example)

    def read_cloze_card(self, front: str, filled_in: str) -> DeckCard:
        """Make the card. Its back is what the blanks hide. `filled_in` is the question's HTML with those shown."""
        filled_in = _TYPING_BOX.sub("", self._with_the_notes_styles(filled_in))
        whole_text, *answers = cloze_as_texts(filled_in, self._mark_if_in_note, self._hiding_on_front)
        front = front.replace("[...]", BLANK)
        # Anki marks no blank inside a formula, and a blank that spans lines can seem empty. The whole text serves then.
        has_every_answer = bool(answers) and all(answers) and len(answers) >= front.count(BLANK)
        back = as_one_back(answers) if has_every_answer else whole_text
        answer_side = self._visible_text(_TYPING_BOX.sub("", self._rendered.answer))
        return DeckCard(front, back, _without_lines_of(answer_side, whole_text, front), cloze=whole_text)

    def _with_the_notes_styles(self, side: str) -> str:
        templates = (self._template["qfmt"], self._template["afmt"])
        return with_only_the_fields_styles(side, templates, self._note.note_type["css"], self._note.fields)

    def _answer_with_typed_fields(self) -> str:
        """Give the answer side's HTML, showing each field that the learner is asked to type."""
        answer = self._rendered.answer
        if "[[type:" not in self._rendered.question and "[[type:" not in answer:
            return answer
        only_in_question = [box[0] for box in _TYPING_BOX.finditer(self._rendered.question) if box[0] not in answer]
        answer = "<br>".join([answer, *only_in_question])
        return _TYPING_BOX.sub(lambda box: f"<div>{self._note.field(box[1])}</div>", answer)

    def _split_off_example(self, answer: str) -> tuple[str, str]:
        """Split the answer's HTML into the rest and the example's text, if the template is one of ours."""
        rest, example_tag, example = answer.rpartition(f"<div class={EXAMPLE_CLASS}>")
        if example_tag and self._template["afmt"].endswith("</div>{{/Example}}"):
            return rest, self._visible_text(f"<div>{example}")
        return answer, ""

    def _visible_text(self, answer: str) -> str:
        return as_text(answer, self._mark_if_in_note, self._hiding_on_back)

    def _mark_in_question(self, role: Role, name: str) -> str:
        """Mark a file on the question side, and record if a needed one is missing.

        A sound in a question with no words is the question itself, and gets the role `listen`.
        """
        if role == "sound" and not self._question_has_words():
            role = "listen"
        media_mark = self._mark_if_in_note(role, name)
        if not media_mark and role != "sound" and self._is_named_in_note(name):
            self.question_lacks_media = True
        return media_mark

    def _question_has_words(self) -> bool:
        names = _SHOWN_FIELD.findall(_SPOKEN.sub("", self._template["qfmt"]))
        fields = [_SPOKEN.sub("", self._note.field(name.strip())) for name in names]
        return any(re.sub(r"<[^>]*>|&nbsp;", "", SOUND.sub("", field)).strip() for field in fields)

    def _mark_if_in_note(self, role: Role, name: str) -> str:
        """Mark a file only if the note's fields name it. A template's own pictures are decoration."""
        return self._mark(role, name) if self._is_named_in_note(name) else ""

    def _is_named_in_note(self, name: str) -> bool:
        return name in html.unescape("".join(self._note.fields))


def _is_image_occlusion(markup: str) -> bool:
    """Whether a template or a field is of Anki's own image occlusion, or of the Enhanced add-on's."""
    return "image-occlusion" in markup or "io-overlay" in markup


def _without_lines_of(text: str, *known_texts: str) -> str:
    """Remove from a text the lines of the known texts, each as often as they have it."""
    if not text or (text == known_texts[0] and "\n" not in text):
        return ""
    times_known = Counter(map(_comparable, "\n".join(known_texts).split("\n")))
    kept = []
    for line in text.split("\n"):
        if line.strip() and times_known[_comparable(line)]:
            times_known[_comparable(line)] -= 1
        else:
            kept.append(line)
    return without_extra_blank_lines("\n".join(kept))


def _comparable(line: str) -> str:
    """Strip spaces and emphasis. The conversion drops emphasis from a whole side, but not from one of its lines."""
    return line.strip().strip("*")
