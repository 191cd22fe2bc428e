"""What Anki shows on each side of a card, as text."""

import html
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

from anki.cards import Card
from anki.sound import SoundOrVideoTag
from anki.template import TemplateRenderOutput
from bs4 import BeautifulSoup

from deeptutor_mcp.material.decks.cards import DeckCard
from deeptutor_mcp.material.decks.html_fields import SOUND, as_text, parsed, text_of
from deeptutor_mcp.material.decks.media import MediaTaker
from deeptutor_mcp.material.reasons import Reason
from deeptutor_mcp.text.cloze import BLANK, as_one_back
from deeptutor_mcp.text.maths import with_only_used_definitions
from deeptutor_mcp.text.media_marks import Role

# In the note types that we make, the example is in an element of this class.
EXAMPLE_CLASS = "example"

_ANSWER_LINE = re.compile(r"<hr[^>]*\bid=[\"']?answer\b[^>]*>", re.IGNORECASE)
_PLAYED = re.compile(r"\[anki:play:([qa]):([0-9]+)\]")
_TYPED = re.compile(r"\[\[type:(?:nc:)?([^]]*)\]\]")
_HIDING = re.compile(r"display:\s*none|visibility:\s*hidden", re.IGNORECASE)
_RULE = re.compile(r"([^{}]+)\{([^{}]*)\}")
_FIELD_SHOWN = re.compile(r"\{\{(?![#^/])(?![^{}]*\b(?:type|hint|tts)\b)(?:[^{}]*:)?([^{}:]+)\}\}")
_OCCLUSION = re.compile("image-occlusion|io-overlay")


def sides_of(card: Card, media: MediaTaker) -> DeckCard | Reason:
    """The card's sides, or the reason why it cannot be a card."""
    note, template = card.note(), card.template()
    if _OCCLUSION.search(f"{template['qfmt']}{note.fields[0]}"):
        return Reason.PICTURE
    is_cloze = note.note_type()["type"] == 1  # type: ignore[index]
    if is_cloze and card.ord + 1 not in note.cloze_numbers_in_fields():
        return Reason.NO_DELETION
    reader = _SideReader(card, media)
    front = reader.question()
    if reader.lacks_media:
        return Reason.NO_PICTURE
    if "docs.ankiweb.net" in front or "anki.tenderapp.com" in front:
        # Anki shows an error in its place.
        return Reason.NO_FRONT
    made = reader.with_cloze_answer(front) if is_cloze else reader.with_answer(front)
    sides = [made.front, made.back, made.example, made.cloze]
    front, back, example, cloze = with_only_used_definitions(sides, card.note_type().get("latexPre", ""))
    return replace(made, front=front, back=back, example=example, cloze=cloze)


class _SideReader:
    def __init__(self, card: Card, media: MediaTaker) -> None:
        self._card, self._media, self._output = card, media, card.render_output()
        self._fields = dict(card.note().items())
        self._all_fields = html.unescape("".join(self._fields.values()))
        self._hidden_classes = _hidden_classes_in(self._output.css)
        # Whether something that the question cannot do without is not in the file.
        self.lacks_media = False

    def question(self) -> str:
        shown = (
            self._fields.get(name.strip(), "") for name in _FIELD_SHOWN.findall(str(self._card.template()["qfmt"]))
        )
        has_words = any(re.sub(r"<[^>]*>|&nbsp;", "", SOUND.sub("", field)).strip() for field in shown)

        def mark(role: Role, name: str) -> str:
            role = "listen" if role == "sound" and not has_words else role
            marked = self._mark(role, name)
            self.lacks_media |= not marked and role != "sound" and self._is_the_notes_own(name)
            return marked

        soup = parsed(_TYPED.sub("", _with_sounds(self._output.question_text, self._output)))
        self._remove_hidden(soup, with_hints=True)
        return text_of(soup, mark)

    def with_answer(self, front: str) -> DeckCard:
        answer = _with_sounds(self._output.answer_text, self._output)
        answer += "".join(
            f"<br>{each[0]}" for each in _TYPED.finditer(self._output.question_text) if each[0] not in answer
        )
        answer = _TYPED.sub(lambda match: f"<div>{self._fields.get(match[1], '')}</div>", answer)
        answer, example = self._without_example(answer)
        above, below = parts if len(parts := _ANSWER_LINE.split(answer, 1)) == 2 else (answer, "")
        asked = front.replace("![listen]", "![sound]")
        # A button of the template's may be what uncovers the answer.
        for with_hidden in (False, True):
            under = self._text(below, with_hidden=with_hidden)
            over = _without_lines(self._text(above, with_hidden=with_hidden), asked, under)
            if back := "\n".join(filter(None, (over, under))):
                break
        return DeckCard(front, back, example)

    def with_cloze_answer(self, front: str) -> DeckCard:
        """The back is what the blanks hide. Inside a formula that means nothing alone, so it is the whole text."""
        template = self._card.template()
        output = self._card.note().ephemeral_card(self._card.ord, custom_template=template | {"afmt": template["qfmt"]})
        markup = _TYPED.sub("", _with_sounds(output.render_output().answer_text, output.render_output()))
        soup = parsed(markup)
        self._remove_hidden(soup, with_hints=True)
        blanks = [each for each in soup.select("span.cloze") if not each.find_parent("span", class_="cloze")]
        answers = [as_text(each.decode_contents(), self._mark) for each in blanks]
        for each in soup.select("span.cloze"):
            each.unwrap()
        filled, front = text_of(soup, self._mark), front.replace("[...]", BLANK)
        # A deletion that spans lines can close its own element early, and then seems to hide nothing.
        is_whole = not (answers and all(answers)) or front.count(BLANK) > len(answers)
        answer = self._text(_TYPED.sub("", _with_sounds(self._output.answer_text, self._output)))
        back = filled if is_whole else as_one_back(answers)
        return DeckCard(front, back, _without_lines(answer, filled, front), cloze=filled)

    def _without_example(self, answer: str) -> tuple[str, str]:
        before, found, example = answer.rpartition(f"<div class={EXAMPLE_CLASS}>")
        is_ours = found and str(self._card.template()["afmt"]).endswith("</div>{{/Example}}")
        return (before, self._text(f"<div>{example}")) if is_ours else (answer, "")

    def _text(self, markup: str, *, with_hidden: bool = False) -> str:
        if "<" not in markup:
            return as_text(markup, self._mark)
        soup = parsed(markup)
        if not with_hidden:
            self._remove_hidden(soup, with_hints=False)
        return text_of(soup, self._mark)

    def _remove_hidden(self, soup: BeautifulSoup, *, with_hints: bool) -> None:
        """A hint is a link, and the text that it uncovers."""
        for element in soup.find_all(True):
            classes = element.get_attribute_list("class")
            is_hidden = bool(
                element.has_attr("hidden")
                or _HIDING.search(str(element.get("style", "")))
                or self._hidden_classes.intersection([*classes, f"#{element.get('id')}"])
            )
            if "hint" in classes and (element.name == "a" or is_hidden):
                is_hidden = with_hints or element.name == "a"
            if is_hidden or element.name in ("button", "script", "style") or (with_hints and element.name == "details"):
                element.extract()

    def _mark(self, role: Role, name: str) -> str:
        return self._media.mark(role, name) if self._is_the_notes_own(name) else ""

    def _is_the_notes_own(self, name: str) -> bool:
        """A template's pictures are decoration."""
        return name in self._all_fields


def _with_sounds(markup: str, output: TemplateRenderOutput) -> str:
    def named(match: re.Match[str]) -> str:
        tags = (output.question_av_tags if match[1] == "q" else output.answer_av_tags)[int(match[2]) :]
        return f"[sound:{html.escape(tags[0].filename)}]" if tags and isinstance(tags[0], SoundOrVideoTag) else ""

    return _PLAYED.sub(named, markup)


def _hidden_classes_in(css: str) -> set[str]:
    """The classes and #ids that the style hides. Only rules with a plain selector are followed."""
    if not _HIDING.search(css):
        return set()
    rules = _RULE.findall(re.sub(r"(?s)/\*.*?\*/|@media[^{]*\{(?:[^{}]*\{[^{}]*\})*[^{}]*\}", "", css))
    selectors = (each.strip() for listed, body in rules if _HIDING.search(body) for each in listed.split(","))
    return {each.removeprefix(".") for each in selectors if re.fullmatch(r"[.#][\w-]+", each)}


def _without_lines(text: str, *known: str) -> str:
    """The text without the lines that the learner has seen on the other side."""
    seen = Counter(map(_bare, (line for each in known for line in each.split("\n"))))

    def unseen(lines: Iterable[str]) -> Iterable[str]:
        for line in lines:
            seen[_bare(line)] -= 1
            if seen[_bare(line)] < 0 or not line.strip():
                yield line

    return re.sub(r"\n{3,}", "\n\n", "\n".join(unseen(text.split("\n")))).strip("\n")


def _bare(line: str) -> str:
    """A side that is all bold has lost its marks."""
    return line.strip().strip("*")
