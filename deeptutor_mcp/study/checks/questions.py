"""Prepares a question and reads an answer to it, as pure functions. No likeness score ever grades."""

import random
import re
import unicodedata
from string import ascii_uppercase

from deeptutor_mcp.errors import invalid
from deeptutor_mcp.study.check_model import Question
from deeptutor_mcp.study.courses.paths import PathPoint
from deeptutor_mcp.study.ids import digest
from deeptutor_mcp.study.inputs import NewQuestion
from deeptutor_mcp.text.likeness import is_alike, is_same_text, loose
from deeptutor_mcp.text.spacing import trimmed

_LABELLED = re.compile(r"\(?([A-Za-z])[.):、．）：]\s*(.+)", re.DOTALL)
_LABEL_ALONE = re.compile(
    r"(?:(?:i (?:choose|pick|think)|it'?s|it is|the answer is|answer|option|我?选择?|选项|答案[是为]?)[ :]*)*"
    r"[(\[]?([a-z])[)\].:、。!]*"
)
_OF_THE_ABOVE = re.compile(r"\b(all|none|both|neither) of (the above|these)|以上", re.IGNORECASE)
_NUMBERING = re.compile(
    r"^\s*(?:(?:q|question|problem)\s*\d{1,3}[.:)]?\s|\(?\d{1,3}[.:)]\s|\d{1,3}、|第\s*\w{1,3}\s*题[.:：、]?)",
    re.IGNORECASE,
)
_NO_WORDS = re.compile(r"[\s$`]|\\[()\[\]]")
_AS_MATHS_OR_CODE = re.compile(r"\${1,2}([^$]+)\${1,2}|\\[(\[](.+)\\[)\]]|`([^`]+)`", re.DOTALL)
# Not with a leading zero: 007 may be a code.
_WHOLE_NUMBER = re.compile(r"0|-?[1-9][0-9]*")


def prepared(sent: NewQuestion, number: int, path_id: str, point: PathPoint) -> Question:
    """`number` counts from 0."""
    options, key = _choices(sent, f"questions[{number}]") if sent.options else ({}, trimmed(sent.answer))
    words = _NO_WORDS.sub("", loose(_NUMBERING.sub("", sent.question))).rstrip("?!.。")
    return Question(
        id=f"q{number + 1}",
        path_id=path_id,
        point_id=point.id,
        point_name=point.name,
        is_concept=point.is_concept,
        text=trimmed(sent.question),
        options=options,
        key=key,
        explanation=trimmed(sent.explanation or ""),
        fingerprint=digest(path_id, point.id, words),
    )


def _choices(sent: NewQuestion, field: str) -> tuple[dict[str, str], str]:
    """The options by label, shuffled, and the right one's label."""
    texts = [trimmed(each) for each in sent.options or ()]
    right = _only_match(sent.answer, texts)
    # A model may letter them itself, and then give the letter as the answer.
    lettered = [match for each in texts if (match := _LABELLED.fullmatch(each))]
    if "".join(match[1] for match in lettered).upper() == ascii_uppercase[: len(texts)]:
        texts = [match[2] for match in lettered]
        label = right is None and label_in(sent.answer, dict(zip(ascii_uppercase, texts, strict=False)))
        right = ascii_uppercase.index(label) if label else right
    if len({unicodedata.normalize("NFC", each) for each in texts}) < max(2, len(texts)):
        raise invalid(f"{field}.options", f"{field} needs two to eight different options, or none. Nothing was stored.")
    if right is None:
        raise invalid(f"{field}.answer", f"{field}.answer must be the text of one of its options. Nothing was stored.")
    order = random.SystemRandom().sample(range(len(texts)), len(texts))
    order.sort(key=lambda place: _OF_THE_ABOVE.search(texts[place]) is not None)
    # Where the options are letters themselves, such as blood groups, an answer must not be both.
    taken = {match[1].upper() for each in texts if (match := _LABEL_ALONE.fullmatch(loose(each)))}
    labels = [letter for letter in ascii_uppercase if letter not in taken]
    return {label: texts[place] for label, place in zip(labels, order, strict=False)}, labels[order.index(right)]


def label_in(answer: str, options: dict[str, str]) -> str | None:
    """The option that an answer names beyond doubt: by its text, its label, or both."""
    labels, texts = list(options), list(options.values())
    if (place := _only_match(answer, texts)) is not None:
        return labels[place]
    if (alone := _LABEL_ALONE.fullmatch(" ".join(unicodedata.normalize("NFKC", answer).lower().split()))) is not None:
        return alone[1].upper() if alone[1].upper() in options else None
    both = _LABELLED.fullmatch(answer.strip())
    return both[1].upper() if both and _is_same_answer(both[2], options.get(both[1].upper(), "")) else None


def _only_match(answer: str, texts: list[str]) -> int | None:
    for matches in (is_same_text, _is_same_answer):
        if places := [place for place, text in enumerate(texts) if matches(answer, text)]:
            return places[0] if len(places) == 1 else None
    return None


def is_right(question: Question, answer: str) -> bool | None:
    """None if it takes judgement. For a choice, `answer` is a label."""
    if question.options or not answer:
        return answer == question.key
    if _is_same_answer(answer, question.key):
        # Co is not CO, nor MW mW, and only a teacher knows whether paris will do.
        return True if _letters(answer) == _letters(question.key) else None
    return False if all(_WHOLE_NUMBER.fullmatch(loose(_bare(each))) for each in (answer, question.key)) else None


def _is_same_answer(one: str, other: str) -> bool:
    """A learner types no dollar signs around maths, nor backticks around code. Case counts in both all the same."""
    if _bare(one) == one.strip() and _bare(other) == other.strip():
        return is_alike(one, other)
    return is_alike(f"`{_bare(one)}`", f"`{_bare(other)}`")


def _letters(text: str) -> list[str]:
    return [each for each in unicodedata.normalize("NFKC", text) if each.lower() != each.upper()]


def _bare(text: str) -> str:
    wrapped = _AS_MATHS_OR_CODE.fullmatch(text.strip())
    return next(filter(None, wrapped.groups())).strip() if wrapped else text.strip()
