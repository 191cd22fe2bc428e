"""Writes a number or a date as a spreadsheet shows it, by translating the cell's format into a pattern for Babel."""

import decimal
import locale
import re
from datetime import date, datetime, time, timedelta
from fractions import Fraction

from babel.dates import format_datetime
from babel.numbers import format_decimal

# A format is made of quoted text, escaped signs, padding, [settings], and the codes for digits and parts of a date.
_TOKEN = re.compile(r'"[^"]*"|[\\_*].|\[[^]]*]|General|AM/PM|E[+-]|y+|m+|d+|h+|s+|.', re.IGNORECASE)
_FRACTION = re.compile(r"(?P<whole>[0#?]+ )?[0#?]+/(?:(?P<fixed>[1-9]\d*)|(?P<free>[0#?]+))")
_DECIMAL = re.compile(r"[0#?,]*\.?[0#?]*(?:E[+-]0+)?")
_LANGUAGE = re.compile(r"\[\$[^]-]*-([0-9A-F]{3,4})]", re.IGNORECASE)
_DATE_CODES = {"ddd": "EEE", "dddd": "EEEE", "am/pm": "a"}
# These formats show a date in the order that is usual where the sheet is opened, which the file does not say.
_LOCAL_DATES = {"mm-dd-yy": "yyyy-mm-dd", "m/d/yy h:mm": "yyyy-mm-dd h:mm"}
_FIRST_DAY = datetime(1899, 12, 30)  # noqa: DTZ001


def as_shown(value: object, number_format: str = "General") -> str:
    """Write a cell's value in its format. If the format is not understood, write the value in full."""
    if isinstance(value, str):
        return value
    if isinstance(value, bool):
        return str(value).upper()
    try:
        if isinstance(value, int | float) and number_format != "General":
            return _number(value, number_format).strip()
        if isinstance(value, date | time | timedelta) and number_format != "General":
            return _moment(value, _LOCAL_DATES.get(number_format, number_format)).strip()
    except (ValueError, ArithmeticError, KeyError):
        pass
    # A workbook stores 1945 as 1945.0.
    return f"{value:.15g}" if isinstance(value, float) else str(value)


def _sections(number_format: str) -> list[list[str]]:
    """Split a format into the tokens for positive numbers, and perhaps those for negative numbers and for zero."""
    sections: list[list[str]] = [[]]
    for token in _TOKEN.findall(number_format):
        if token == ";":
            sections.append([])
        elif token.startswith(("[<", "[>", "[=")):
            raise ValueError("the format has conditions")
        else:
            sections[-1].append(token)
    return sections


def _literal(token: str) -> str:
    """The text that a token shows if it is no code. Padding and colours show none, and [$€-407] shows its sign."""
    if token.startswith("[$"):
        return token[2:-1].partition("-")[0]
    if token.startswith(("[", "_", "*")):
        return ""
    return token.strip('"') if token.startswith('"') else token.removeprefix("\\")


def _number(value: float, number_format: str) -> str:
    sections = _sections(number_format)
    tokens = sections[0]
    sign = "-" if value < 0 else ""
    if value < 0 and len(sections) > 1:
        tokens = sections[1]
        sign = ""
    elif value == 0 and len(sections) > 2:
        tokens = sections[2]
    amount = decimal.Decimal(f"{abs(value):.15g}") * 100 ** tokens.count("%")
    places = [place for place, token in enumerate(tokens) if token in "0123456789#?"]
    if not places:
        shown = (as_shown(float(amount)) if token.lower() in ("general", "@") else _literal(token) for token in tokens)
        return sign + "".join(shown)
    literals = list(map(_literal, tokens))
    before = "".join(literals[: places[0]])
    digits = "".join(literals[places[0] : places[-1] + 1])
    after = "".join(literals[places[-1] + 1 :])
    if before.endswith(".") or after.startswith(","):
        raise ValueError("the format has no whole part, or counts in thousands")
    return sign + before + _in_digits(amount, digits) + after


def _in_digits(amount: decimal.Decimal, pattern: str) -> str:
    """Fill a pattern such as #,##0.00, # ?/? or 000-0000."""
    fraction = _FRACTION.fullmatch(pattern)
    if fraction:
        whole = int(amount) if fraction["whole"] else 0
        rest = Fraction(amount) - whole
        if fraction["fixed"]:
            denominator = int(fraction["fixed"])
        else:
            denominator = rest.limit_denominator(10 ** len(fraction["free"]) - 1).denominator
        numerator = round(rest * denominator)
        if numerator == 0 or denominator == 1:
            return str(whole + numerator)
        return f"{whole or ''} {numerator}/{denominator}".strip()
    with decimal.localcontext(rounding=decimal.ROUND_HALF_UP):
        if _DECIMAL.fullmatch(pattern):
            return format_decimal(amount, pattern.replace("?", "#"), locale="en")
    if not re.fullmatch(r"[0 ()/:-]+", pattern) or amount >= 10 ** pattern.count("0"):
        raise ValueError("the pattern is unknown, or too short")
    digits = iter(f"{amount:0{pattern.count('0')}.0f}")
    return "".join(next(digits, "") if sign == "0" else sign for sign in pattern)


def _moment(value: date | time | timedelta, number_format: str) -> str:
    if isinstance(value, timedelta):
        moment = _FIRST_DAY + value
    elif isinstance(value, time):
        moment = datetime.combine(_FIRST_DAY, value)
    elif isinstance(value, datetime):
        moment = value
    else:
        moment = datetime.combine(value, time())
    tokens = _sections(number_format)[0]
    # The first letter of each code, in order.
    codes = "".join(token.lower().lstrip("[")[0] for token in tokens if _is_date_code(token))
    language = _LANGUAGE.search(number_format)
    language_name = locale.windows_locale.get(int(language[1], 16), "en")[:2] if language else "en"
    shown = []
    place = 0
    for token in tokens:
        code = token.lower()
        if code.startswith(("[h", "[m", "[s")) and _is_date_code(token):
            seconds_each = {"h": 3600, "m": 60, "s": 1}[code[1]]
            shown.append(f"{(moment - _FIRST_DAY) // timedelta(seconds=seconds_each):0{len(code) - 2}}")
        elif _is_date_code(token):
            # An m means minutes after an h or before an s, and otherwise the month.
            is_minutes = codes[:place].endswith("h") or codes[place + 1 :].startswith("s")
            is_month = code[0] == "m" and not is_minutes
            is_24_hour = code[0] == "h" and "a" not in codes
            if is_month or is_24_hour:
                code = code.upper()
            shown.append(format_datetime(moment, _DATE_CODES.get(code, code), locale=language_name))
        elif code.isascii() and code.isalnum():
            raise ValueError("the format has an era, or parts of a second")
        else:
            shown.append(_literal(token))
        place += _is_date_code(token)
    return "".join(shown)


def _is_date_code(token: str) -> bool:
    return re.fullmatch(r"[ymdhs]+|am/pm|\[[hms]+]", token, re.IGNORECASE) is not None
