"""Compares two answers as numbers: by value and exactly. What can be read two ways is left to judgement."""

import re
from dataclasses import dataclass
from fractions import Fraction

# Not all of NFKC, which would turn 2³ into 23.
_PLAIN = {0xFF01 + n: 0x21 + n for n in range(94)} | {ord(sign): ord("-") for sign in "−–"} | {ord("⁄"): ord("/")}
_SINGLE_SIGNS = dict(
    zip(
        "½⅓⅔¼¾⅕⅖⅗⅘⅙⅚⅛⅜⅝⅞",
        ["1/2", "1/3", "2/3", "1/4", "3/4", "1/5", "2/5", "3/5", "4/5", "1/6", "5/6", "1/8", "3/8", "5/8", "7/8"],
        strict=True,
    )
)
# Not with a leading zero: 007 may be a code.
_DIGITS = r"(?:0|[1-9][0-9]{0,99})"
_DECIMAL = re.compile(rf"(?:{_DIGITS}|(?=\.[0-9]))(?:\.(?P<places>[0-9]{{1,100}}))?(?:e(?P<power>[+-]?[0-9]{{1,2}}))?")
_FRACTION = re.compile(
    rf"({_DIGITS}) ?/ ?({_DIGITS})|\\[dt]?frac ?(?:\{{ ?(-?{_DIGITS}) ?\}}|([0-9])) ?(?:\{{ ?({_DIGITS}) ?\}}|([0-9]))"
)
_POWER_OF_TEN = re.compile(r" ?(?:×|x|\*|·|\\times|\\cdot) ?10\^\{?([+-]?[0-9]{1,2})\}?$")
_WHOLE = re.compile(r"(?:(?P<name>\\?[^\W\d]\w{0,9}) ?= ?)?(?P<sign>[+-]?) ?(?P<body>.+?) ?(?P<percent>\\?%)?\.?")
# Many countries write a thousand so.
_MAYBE_THOUSANDS = re.compile(r"[1-9][0-9]{0,2}\.[0-9]{3}")


@dataclass(frozen=True)
class _Number:
    value: Fraction
    # The unit of its last digit, if it may be a rounding.
    step: Fraction | None
    # Its value if the point separates thousands, or the percent sign is a unit that was left out.
    other_reading: Fraction | None
    is_whole: bool
    # The x of "x = 5".
    name: str | None


def is_same_number(one: str, other: str) -> bool | None:
    """None if either is no plain number, or it takes judgement."""
    first, second = _number_in(one), _number_in(other)
    if first is None or second is None or (first.name and second.name and first.name != second.name):
        return None
    if first.value == second.value:
        is_one_or_a_thousand = first.is_whole != second.is_whole and any(
            text.strip().endswith(".000") for text in (one, other)
        )
        return None if is_one_or_a_thousand and first.value else True
    if first.other_reading == second.value or second.other_reading == first.value:
        return None
    if first.is_whole and second.is_whole:
        return False
    coarsest = max(each.step or 0 for each in (first, second))
    return None if abs(first.value - second.value) < coarsest else False


def _number_in(text: str) -> _Number | None:
    whole = _WHOLE.fullmatch(" ".join(text.translate(_PLAIN).split()))
    if whole is None:
        return None
    body = _POWER_OF_TEN.sub(r"e\1", _SINGLE_SIGNS.get(whole["body"], whole["body"])).replace("E", "e")
    sign, scale = -1 if whole["sign"] == "-" else 1, Fraction(1, 100 if whole["percent"] else 1)
    if decimal := _DECIMAL.fullmatch(body):
        written = Fraction(body)
        step: Fraction | None = Fraction(10) ** (int(decimal["power"] or 0) - len(decimal["places"] or "")) * scale
    elif fraction := _FRACTION.fullmatch(body):
        above, below = (int(part) for part in fraction.groups() if part is not None)
        if below == 0:
            return None
        written, step = Fraction(above, below), None
    else:
        return None
    other = written if whole["percent"] else written * 1000 if _MAYBE_THOUSANDS.fullmatch(body) else None
    return _Number(sign * written * scale, step, other and sign * other, step == 1 and body.isdecimal(), whole["name"])
