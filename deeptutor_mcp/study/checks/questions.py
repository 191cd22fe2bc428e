"""Prepares a check's questions and grades answers, as pure functions. A merely similar answer is never right.

The "key" is the right answer. A "choice" is a multiple-choice question, and a "label" is the letter of an option.
"""

import random
import re
import unicodedata
from string import ascii_uppercase

from deeptutor_mcp.courses.model import MasteryPath, PathPoint
from deeptutor_mcp.errors import invalid
from deeptutor_mcp.study.check_model import CheckQuestion
from deeptutor_mcp.study.checks.numbers import is_same_number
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
# "Above", "previous", "below" and the like, in the languages that exams are most often set in.
_BY_POSITION = re.compile(
    r"\b(above|below|previous|preceding|former|latter|aforementioned|(all|none|both|neither|either) of (these|them)"
    r"|(first|second|third|last|other) (two|three|options?|answers?)"
    r"|anterior(es)?|precedent[ei]s?|précédente?s?|ci-dessus|oben|obigen?|genannten?|acima|sopra|bovenstaande"
    r"|powyższ\w+|yukarıdaki\w*|hepsi|hiçbiri|di atas)\b"
    r"|^\W*(both|neither|all|none|tod[ao]s|amb[ao]s|ningun[ao]|nenhuma?|beide|les deux|entramb[ei])\W*$"
    r"|以上|上述|上列|前者|后者|後者|两者|兩者|上記|いずれも|모두|위의|выше|перечисленн|उपरोक्त|ما سبق",
    re.IGNORECASE,
)
_LABEL = r"(?<![A-Za-z0-9])[A-H](?![A-Za-z0-9])"
# Two labels with little between them, as in "A and C", "A y B" or "A、B都对".
_BY_LABELS = re.compile(
    rf"{_LABEL}.{{1,12}}?{_LABEL}|\([a-h]\).{{1,12}}?\([a-h]\)|\b[a-h] (and|or|y|o|et|und|&) [a-h]\b"
)
_ONE_LABEL = re.compile(rf"(?i:option|choice|answer|opción|选项|選項|only|solo|same as) ?\(?{_LABEL}|\({_LABEL}\)")
_NONE_OF_THE_ABOVE = re.compile(r"none of (the above|these)\W*", re.IGNORECASE)


def prepared(
    sent: NewQuestion, number: int, path: MasteryPath, point: PathPoint, *, may_shuffle: bool = True
) -> CheckQuestion:
    """The question as it is stored, with its options labelled. `number` counts from 0."""
    options: dict[str, str] = {}
    keys = [trimmed(each) for each in (sent.answer, *(sent.accept or ()))]
    if sent.options:
        options, keys = _choices(sent, f"questions[{number}]", may_shuffle if sent.shuffle is None else sent.shuffle)
    words = _NO_WORDS.sub("", loose(_NUMBERING.sub("", sent.question))).rstrip("?!.。")
    return CheckQuestion(
        id=f"q{number + 1}",
        path_id=path.id,
        point_id=point.id,
        point_name=point.name,
        is_concept=point.is_concept,
        text=trimmed(sent.question),
        options=options,
        key=keys[0],
        accepted=keys[1:],
        explanation=trimmed(sent.explanation or ""),
        fingerprint=digest(path.id, point.id, words),
        is_on_a_unit=path.is_syllabus,
    )


def label_in(answer: str, options: dict[str, str]) -> str | None:
    """The label of the option that an answer names beyond doubt: by its text, its label, or both."""
    index = _only_match(answer, list(options.values()))
    if index is not None:
        return list(options)[index]
    alone = _LABEL_ALONE.fullmatch(" ".join(unicodedata.normalize("NFKC", answer).lower().split()))
    if alone:
        return alone[1].upper() if alone[1].upper() in options else None
    both = _LABELLED.fullmatch(answer.strip())
    return both[1].upper() if both and _is_same_answer(both[2], options.get(both[1].upper(), "")) else None


def is_right(question: CheckQuestion, answer: str) -> bool | None:
    """Whether the key makes the answer right, or None if that takes judgement. For a choice, `answer` is a label."""
    keys = [question.key, *question.accepted]
    if question.options or not answer:
        return answer in keys
    verdicts = {_matches_key(answer, key, question.text) for key in keys}
    if True in verdicts:
        return True
    return None if None in verdicts else False


def _choices(sent: NewQuestion, field: str, may_shuffle: bool) -> tuple[dict[str, str], list[str]]:
    """The options by label, and the labels of the right ones."""
    texts = [trimmed(each) for each in sent.options or ()]
    answers = [sent.answer, *(sent.accept or ())]
    right = [_only_match(answer, texts) for answer in answers]
    # A model may letter the options itself, and then give the letter as the answer.
    lettered = list(filter(None, map(_LABELLED.fullmatch, texts)))
    if "".join(match[1] for match in lettered).upper() == ascii_uppercase[: len(texts)]:
        texts = [match[2] for match in lettered]
        for number, answer in enumerate(answers):
            label = label_in(answer, dict(zip(ascii_uppercase, texts, strict=False)))
            if right[number] is None and label:
                right[number] = ascii_uppercase.index(label)
    if len({unicodedata.normalize("NFC", each) for each in texts}) < max(2, len(texts)):
        raise invalid(f"{field}.options", f"{field} needs two to eight different options, or none. Nothing was stored.")
    if None in right:
        wrong = f"{field}.{'answer' if right[0] is None else 'accept'}"
        raise invalid(wrong, f"{wrong} must be the text of one of the question's options. Nothing was stored.")
    order = list(range(len(texts)))
    # A last "None of the above" keeps its meaning whatever the order of the others.
    movable = len(texts) - bool(_NONE_OF_THE_ABOVE.fullmatch(texts[-1]))
    if may_shuffle and not _refer_to_each_other(texts[:movable], sent.explanation or ""):
        order[:movable] = random.SystemRandom().sample(order[:movable], movable)
    # Where the options are letters themselves, such as blood groups, no label may be one of those letters.
    taken = {match[1].upper() for match in map(_LABEL_ALONE.fullmatch, map(loose, texts)) if match}
    labels = [letter for letter in ascii_uppercase if letter not in taken]
    options = {label: texts[index] for label, index in zip(labels, order, strict=False)}
    return options, [labels[order.index(index)] for index in right if index is not None]


def _refer_to_each_other(options: list[str], explanation: str) -> bool:
    """Whether an option or the explanation may refer to an option by its position or label, as "A and C" does."""
    patterns = (_BY_POSITION, _BY_LABELS, _ONE_LABEL)
    return bool(_ONE_LABEL.search(explanation)) or any(pattern.search(text) for text in options for pattern in patterns)


def _only_match(answer: str, texts: list[str]) -> int | None:
    """The index of the one text that the answer matches, or None. Stricter comparisons are tried first."""
    for matches in (is_same_text, _is_same_answer, _has_the_same_value):
        indexes = [index for index, text in enumerate(texts) if matches(answer, text)]
        if indexes:
            return indexes[0] if len(indexes) == 1 else None
    return None


def _matches_key(answer: str, key: str, asked: str) -> bool | None:
    """Whether a typed answer is the key, or None if that takes judgement. `asked` is the text of the question."""
    if _is_same_answer(answer, key):
        # A difference in case takes judgement: "Co" is not "CO", but "paris" may do for "Paris".
        return True if _cased_letters(answer) == _cased_letters(key) else None
    verdict = _has_the_same_value(answer, key)
    # "Simplify 2/8" is not answered by 2/8.
    plain = _without_delimiters(answer)
    is_copied = not plain.isdecimal() and re.search(rf"(?<![\d.]){re.escape(plain)}(?!\.?\d)", asked)
    return None if verdict and is_copied else verdict


def _has_the_same_value(one: str, other: str) -> bool | None:
    return is_same_number(_without_delimiters(one), _without_delimiters(other))


def _is_same_answer(one: str, other: str) -> bool:
    """Compare loosely, ignoring dollar signs or backticks around an answer. With those, letter case matters."""
    if _without_delimiters(one) == one.strip() and _without_delimiters(other) == other.strip():
        return is_alike(one, other)
    return is_alike(f"`{_without_delimiters(one)}`", f"`{_without_delimiters(other)}`")


def _cased_letters(text: str) -> list[str]:
    return [each for each in unicodedata.normalize("NFKC", text) if each.lower() != each.upper()]


def _without_delimiters(text: str) -> str:
    wrapped = _AS_MATHS_OR_CODE.fullmatch(text.strip())
    return next(filter(None, wrapped.groups())).strip() if wrapped else text.strip()
