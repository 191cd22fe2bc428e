"""Prepares a question and reads an answer to it, as pure functions. No likeness score ever grades."""

import random
import re
import unicodedata
from string import ascii_uppercase

from deeptutor_mcp.courses.model import PathPoint
from deeptutor_mcp.errors import invalid
from deeptutor_mcp.study.check_model import CheckQuestion
from deeptutor_mcp.study.checks.numbers import is_same_number
from deeptutor_mcp.study.checks.references import ends_in_none_of_the_above, refer_to_each_other
from deeptutor_mcp.study.ids import digest
from deeptutor_mcp.study.inputs import NewQuestion
from deeptutor_mcp.text.likeness import is_alike, is_same_text, loose
from deeptutor_mcp.text.spacing import trimmed

_LABELLED = re.compile(r"\(?([A-Za-z])[.):、．）：]\s*(.+)", re.DOTALL)
_LABEL_ALONE = re.compile(
    r"(?:(?:i (?:choose|pick|think)|it'?s|it is|the answer is|answer|option|我?选择?|选项|答案[是为]?)[ :]*)*"
    r"[(\[]?([a-z])[)\].:、。!]*"
)
_NUMBERING = re.compile(
    r"^\s*(?:(?:q|question|problem)\s*\d{1,3}[.:)]?\s|\(?\d{1,3}[.:)]\s|\d{1,3}、|第\s*\w{1,3}\s*题[.:：、]?)",
    re.IGNORECASE,
)
_NO_WORDS = re.compile(r"[\s$`]|\\[()\[\]]")
_AS_MATHS_OR_CODE = re.compile(r"\${1,2}([^$]+)\${1,2}|\\[(\[](.+)\\[)\]]|`([^`]+)`", re.DOTALL)


def prepared(
    sent: NewQuestion, number: int, path_id: str, point: PathPoint, *, may_shuffle: bool = True
) -> CheckQuestion:
    """`number` counts from 0."""
    field, accepted = f"questions[{number}]", [trimmed(each) for each in sent.accept or ()]
    may_shuffle = may_shuffle if sent.shuffle is None else sent.shuffle
    options, keys = (
        _choices(sent, field, may_shuffle=may_shuffle) if sent.options else ({}, [trimmed(sent.answer), *accepted])
    )
    words = _NO_WORDS.sub("", loose(_NUMBERING.sub("", sent.question))).rstrip("?!.。")
    return CheckQuestion(
        id=f"q{number + 1}",
        path_id=path_id,
        point_id=point.id,
        point_name=point.name,
        is_concept=point.is_concept,
        text=trimmed(sent.question),
        options=options,
        key=keys[0],
        accepted=keys[1:],
        explanation=trimmed(sent.explanation or ""),
        fingerprint=digest(path_id, point.id, words),
    )


def _choices(sent: NewQuestion, field: str, *, may_shuffle: bool) -> tuple[dict[str, str], list[str]]:
    """The options by label, and the labels of the right ones."""
    texts, answers = [trimmed(each) for each in sent.options or ()], [sent.answer, *(sent.accept or ())]
    right = [_only_match(answer, texts) for answer in answers]
    # A model may letter them itself, and then give the letter as the answer.
    lettered = [match for each in texts if (match := _LABELLED.fullmatch(each))]
    if "".join(match[1] for match in lettered).upper() == ascii_uppercase[: len(texts)]:
        texts = [match[2] for match in lettered]
        by_label = [label_in(answer, dict(zip(ascii_uppercase, texts, strict=False))) for answer in answers]
        right = [
            ascii_uppercase.index(label) if place is None and label else place
            for place, label in zip(right, by_label, strict=True)
        ]
    if len({unicodedata.normalize("NFC", each) for each in texts}) < max(2, len(texts)):
        raise invalid(f"{field}.options", f"{field} needs two to eight different options, or none. Nothing was stored.")
    if None in right:
        wrong = f"{field}.{'answer' if right[0] is None else 'accept'}"
        raise invalid(wrong, f"{wrong} must be the text of one of its options. Nothing was stored.")
    order = list(range(len(texts)))
    movable = len(texts) - ends_in_none_of_the_above(texts)
    if may_shuffle and not refer_to_each_other(texts[:movable], sent.explanation or ""):
        order[:movable] = random.SystemRandom().sample(order[:movable], movable)
    # Where the options are letters themselves, such as blood groups, an answer must not be both.
    taken = {match[1].upper() for each in texts if (match := _LABEL_ALONE.fullmatch(loose(each)))}
    labels = [letter for letter in ascii_uppercase if letter not in taken]
    return {label: texts[place] for label, place in zip(labels, order, strict=False)}, [
        labels[order.index(place)] for place in right if place is not None
    ]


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
    for matches in (is_same_text, _is_same_answer, _has_the_same_value):
        if places := [place for place, text in enumerate(texts) if matches(answer, text)]:
            return places[0] if len(places) == 1 else None
    return None


def is_right(question: CheckQuestion, answer: str) -> bool | None:
    """None if it takes judgement. For a choice, `answer` is a label."""
    keys = [question.key, *question.accepted]
    if question.options or not answer:
        return answer in keys
    verdicts = {_is_the_key(answer, key, question.text) for key in keys}
    return True if True in verdicts else None if None in verdicts else False


def _is_the_key(answer: str, key: str, asked: str) -> bool | None:
    if _is_same_answer(answer, key):
        # Co is not CO, nor MW mW, and only a teacher knows whether paris will do.
        return True if _letters(answer) == _letters(key) else None
    verdict = _has_the_same_value(answer, key)
    # "Simplify 2/8" is not answered by 2/8.
    is_copied = not _bare(answer).isdecimal() and re.search(rf"(?<![\d.]){re.escape(_bare(answer))}(?!\.?\d)", asked)
    return None if verdict and is_copied else verdict


def _has_the_same_value(one: str, other: str) -> bool | None:
    return is_same_number(_bare(one), _bare(other))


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
