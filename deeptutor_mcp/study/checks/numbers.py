"""Compares two answers by their exact value as numbers. Where that is not clear-cut, a tutor must judge."""

import re
import unicodedata
from dataclasses import dataclass
from fractions import Fraction

# Turns full-width signs, dashes and the fraction slash into ASCII. All of NFKC would turn 2³ into 23.
_PLAIN = {0xFF01 + n: 0x21 + n for n in range(94)} | {ord(sign): ord("-") for sign in "−–"} | {ord("⁄"): ord("/")}
_SINGLE_SIGNS = {sign: unicodedata.normalize("NFKC", sign).replace("⁄", "/") for sign in "½⅓⅔¼¾⅕⅖⅗⅘⅙⅚⅛⅜⅝⅞"}
# A number has no leading zero, since 007 may be a code.
_DIGITS = r"(?:0|[1-9][0-9]{0,99})"
_DECIMAL = re.compile(rf"(?:{_DIGITS}|(?=\.[0-9]))(?:\.(?P<places>[0-9]{{1,100}}))?(?:e(?P<power>[+-]?[0-9]{{1,2}}))?")
_FRACTION = re.compile(
    rf"({_DIGITS}) ?/ ?({_DIGITS})|\\[dt]?frac ?(?:\{{ ?(-?{_DIGITS}) ?\}}|([0-9])) ?(?:\{{ ?({_DIGITS}) ?\}}|([0-9]))"
)
_POWER_OF_TEN = re.compile(r" ?(?:×|x|\*|·|\\times|\\cdot) ?10\^\{?([+-]?[0-9]{1,2})\}?$")
_ANSWER = re.compile(r"(?:(?P<name>\\?[^\W\d]\w{0,9}) ?= ?)?(?P<sign>[+-]?) ?(?P<body>.+?) ?(?P<percent>\\?%)?\.?")
# Many countries write a thousand as 1.000.
_MAYBE_THOUSANDS = re.compile(r"[1-9][0-9]{0,2}\.[0-9]{3}")


@dataclass(frozen=True)
class _Number:
    value: Fraction
    # The value of its last decimal place, such as 0.01 for 3.14. None for a fraction, which is never rounded.
    step: Fraction | None
    # What else it could mean: 1500 for "1.500", or 50 for "50%".
    other_reading: Fraction | None
    is_integer: bool
    # The x of "x = 5".
    name: str | None


def is_same_number(one: str, other: str) -> bool | None:
    """Whether two answers have the same value. None if either is no plain number, or if that takes judgement."""
    first = _number_in(one)
    second = _number_in(other)
    if first is None or second is None:
        return None
    if first.name and second.name and first.name != second.name:
        return None
    if first.value == second.value:
        may_be_thousands = one.strip().endswith(".000") or other.strip().endswith(".000")
        return None if may_be_thousands and first.is_integer != second.is_integer and first.value else True
    if first.other_reading == second.value or second.other_reading == first.value:
        return None
    if first.is_integer and second.is_integer:
        return False
    # One number may be the other, rounded.
    coarsest = max(each.step or 0 for each in (first, second))
    return None if abs(first.value - second.value) < coarsest else False


def _number_in(text: str) -> _Number | None:
    answer = _ANSWER.fullmatch(" ".join(text.translate(_PLAIN).split()))
    if answer is None:
        return None
    body = _POWER_OF_TEN.sub(r"e\1", _SINGLE_SIGNS.get(answer["body"], answer["body"])).replace("E", "e")
    sign = -1 if answer["sign"] == "-" else 1
    scale = Fraction(1, 100 if answer["percent"] else 1)
    decimal = _DECIMAL.fullmatch(body)
    fraction = _FRACTION.fullmatch(body)
    parts = [int(part) for part in fraction.groups() if part is not None] if fraction else []
    step = None
    if decimal:
        written = sign * Fraction(body)
        step = Fraction(10) ** (int(decimal["power"] or 0) - len(decimal["places"] or "")) * scale
    elif parts and parts[1] != 0:
        written = sign * Fraction(parts[0], parts[1])
    else:
        return None
    as_thousands = written * 1000 if _MAYBE_THOUSANDS.fullmatch(body) else None
    other_reading = written if answer["percent"] else as_thousands
    return _Number(written * scale, step, other_reading, step == 1 and body.isdecimal(), answer["name"])
