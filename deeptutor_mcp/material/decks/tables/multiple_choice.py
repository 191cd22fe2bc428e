"""Makes a card of a multiple-choice question: the lettered options on the front, and the right ones on the back.

A bank's "key" is its column of answers. An option's "place" is counted from 0, so that A is at 0.
"""

import re
import string
from typing import Literal, NamedTuple

from deeptutor_mcp.text.likeness import loose

# How a bank's key names the right options. An "extra" key is the right option itself, beside the wrong ones.
KeyStyle = Literal["letter", "text", "from 1", "from 0", "extra"]

LETTERS = string.ascii_uppercase
OPTION_WORDS = (
    "option|opt|choice|answer|ans|alternative|antwort|réponse|choix|opción|opcion|respuesta|opção|alternativa|"
    "opzione|risposta|вариант|ответ|选项|選項|答案|選択肢|보기"
)

_OWN_LETTER = re.compile(r"[(（]?([A-Za-z])(?:[.):]\s+|[、．）]\s*|\.(?=[^\sa-zA-Z]))")
_BETWEEN_MARKS = re.compile(rf"(?:{OPTION_WORDS}|\band\b|[\s,;|/&+_.()\[\]'\"，、；（）])+", re.IGNORECASE)
_BETWEEN_OPTIONS = ("\n", "|", ";", "；", ",")


class Question(NamedTuple):
    # An option that the row leaves empty keeps its place.
    options: list[str]
    answer: str


def question_of(cells: list[str], answer: str) -> Question:
    """Tidy a row's options, which may stand in one cell and may have their letters already."""
    if len(cells) == 1:
        cells = [option.rstrip(" |;,") for option in _lettered(cells[0])[1:]] or _split(cells[0])
    options = [option.strip() for option in cells]
    labels = [_OWN_LETTER.match(option) for option in options]
    own_letters = [label[1].upper() if label else "" for label in labels]
    if all(own == letter for option, own, letter in zip(options, own_letters, LETTERS, strict=False) if option):
        options = [option[label.end() :] if label else "" for option, label in zip(options, labels, strict=True)]
    return Question(options, answer.strip())


def styles_that_fit(questions: list[Question]) -> list[KeyStyle]:
    """List the styles in which the key names an option for the most questions, and for over half. The likeliest first.

    A later style is listed only if it gives other answers than the first.
    """
    asked = [each for each in questions if sum(map(bool, each.options)) > 1 and each.answer]
    styles: list[KeyStyle] = ["letter", "text", "from 1", "from 0"]
    answers = {style: [_right_places(each, style) for each in asked] for style in styles}
    counts = {style: sum(bool(_places_in_style(each, style)) for each in asked) for style in styles}
    likeliest = [style for style in styles if counts[style] == max(counts.values())]
    best = [style for style in likeliest if sum(map(bool, answers[style])) > len(asked) / 2]
    return best[:1] + [style for style in best[1:] if answers[style] != answers[best[0]]]


def sides_of(front: str, question: Question, style: KeyStyle) -> tuple[str, str] | None:
    """Make the front and the back. Returns None if the key names no option."""
    options = question.options
    filled = [option for option in options if option]
    if not (question.answer and front.strip()):
        return front, question.answer
    if not filled:
        # A bank may have open questions too, but a bare letter or number then names nothing.
        is_mark = style not in ("text", "extra") and _places_in_style(Question(["?"] * 4, question.answer), style)
        return None if is_mark else (front, question.answer)
    if style == "extra":
        # In the alphabet's order, the right option has no place of its own that would give it away.
        options = sorted({*filled, question.answer}, key=str.casefold)
        places = [options.index(question.answer)]
    else:
        places = _right_places(question, style)
    if not places or len(options) > len(LETTERS):
        return None
    if len(filled) == 1 and style != "extra":
        return front, filled[0]
    lines = {place: f"{LETTERS[place]}. {option}" for place, option in enumerate(options) if option}
    return "\n".join([front.strip(), *lines.values()]), "\n".join(lines[place] for place in places)


def with_option_texts(front: str, back: str) -> str:
    """Add the options' texts to a back that is only letters, if the front has options with those letters."""
    options = _lettered(front)[1:] if len(back) < 12 else []
    places = _places_in_style(Question(options, back), "letter") if options else []
    return "\n".join(f"{LETTERS[place]}. {options[place]}" for place in places) or back


def _lettered(text: str) -> list[str]:
    """Split a text before "A.", "B." and so on, and drop those letters. A text without two options is one part."""
    parts = [text]
    for letter in LETTERS:
        split = re.split(rf"(?i)(?<!\S)\(?{letter}(?:[.)]\s+|[、．）]\s*)", parts[-1], maxsplit=1)
        if len(split) == 1:
            break
        parts[-1:] = map(str.strip, split)
    return parts if len(parts) > 2 else [text]


def _right_places(question: Question, style: KeyStyle) -> list[int]:
    """Find the right options. A row may depart from its bank's style, unless its answer is a number."""
    places = _places_in_style(question, style)
    if places or question.answer.isdecimal():
        return places
    return _places_in_style(question, "letter") or _places_in_style(question, "text")


def _places_in_style(question: Question, style: KeyStyle) -> list[int]:
    """Find the options that the answer names in this style. The list is empty unless all of them exist."""
    options, answer = question
    marks = _BETWEEN_MARKS.sub(" ", answer).upper().split()
    label = _OWN_LETTER.match(answer)
    if style == "text":
        places = _places_by_text(options, [answer]) or _places_by_text(options, _split(answer))
    elif style != "letter":
        first = 1 if style == "from 1" else 0
        places = [int(mark) - first if mark.isdecimal() and len(mark) < 3 else -1 for mark in marks]
    elif label and _places_by_text(options, [answer[label.end() :]]) == [LETTERS.find(label[1].upper())]:
        places = [LETTERS.find(label[1].upper())]
    else:
        places = [LETTERS.find(letter) for letter in "".join(marks)]
        # Letters that are run together stand in order, as in ACD. Others, such as DAD or bed, are a word.
        if any(list(mark) != sorted(set(mark)) for mark in marks):
            return []
    return sorted(set(places)) if all(0 <= place < len(options) and options[place] for place in places) else []


def _places_by_text(options: list[str], answers: list[str]) -> list[int]:
    """Find each answer among the options: exactly, or else the one option that is alike."""
    places = []
    for answer in map(str.strip, answers):
        alike = [place for place, option in enumerate(options) if option == answer]
        alike = alike[:1] or [place for place, option in enumerate(options) if loose(option) == loose(answer)]
        if len(alike) != 1:
            return []
        places += alike
    return places


def _split(cell: str) -> list[str]:
    return cell.split(next((separator for separator in _BETWEEN_OPTIONS if separator in cell), "\n"))
