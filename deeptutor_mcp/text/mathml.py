"""LaTeX as MathML that is safe in a page. The converter passes markup through, so only what is listed here is kept."""

import html
import re
from itertools import pairwise
from xml.etree.ElementTree import Element, tostring

from latex2mathml.converter import convert_to_element

MAX_MATHML_CHARS = 60_000

_TAGS = frozenset(
    "math mrow mi mn mo mtext mspace ms mfrac msqrt mroot msub msup msubsup munder mover munderover mtable mtr mtd "  # noqa: SIM905
    "mstyle mpadded mphantom menclose mmultiscripts mprescripts none".split()
)
_ATTRIBUTES = frozenset(
    "accent accentunder columnalign columnlines columnspacing display displaystyle fence form largeop linethickness "  # noqa: SIM905
    "lspace mathvariant maxsize minsize movablelimits notation rowspacing rspace scriptlevel separator stretchy "
    "width".split()
)
_ROWS = ("mrow", "mtd", "msqrt", "mstyle")
_VALUE = re.compile(r"[a-z0-9 .%+-]{1,60}")
# A few definitions can grow without bound.
_DEFINITION = re.compile(r"\\(?:re)?new(?:command|environment)|\\[gex]?def\b|\\let\b|\\Declare")


def as_mathml(latex: str, *, is_block: bool) -> str | None:
    """None for a formula that is broken, or has a command that the converter does not know."""
    if _DEFINITION.search(latex) or not _has_matching_braces(latex):
        return None
    try:
        # The converter would show the ampersands of `aligned`.
        converted = convert_to_element(
            latex.replace("{aligned}", "{align*}"), display="block" if is_block else "inline"
        )
        mathml = tostring(_allowed(converted), encoding="unicode", short_empty_elements=False)
    except Exception:  # It has a dozen kinds of its own, and lets others through.
        return None
    return mathml if len(mathml) <= MAX_MATHML_CHARS else None


def _has_matching_braces(latex: str) -> bool:
    bare = re.sub(r"\\.", "", latex, flags=re.DOTALL)
    return bare.count("{") == bare.count("}")


def _allowed(element: Element) -> Element:
    text = html.unescape(element.text or "")
    if element.tag not in _TAGS or (element.tag != "mtext" and re.match(r"\\[A-Za-z]", text)):
        raise ValueError(element.tag)
    kept = {name: value for name, value in element.items() if name in _ATTRIBUTES and _VALUE.fullmatch(value)}
    copy = Element(element.tag, kept)
    copy.text = text
    children = [_allowed(child) for child in element]
    copy.extend(_with_functions_spaced(children) if element.tag in _ROWS else children)
    # A font's prime is small and raised already.
    if element.tag == "msup" and children[-1].text in tuple("′″‴"):
        copy.tag = "mrow"
    return copy


def _with_functions_spaced(row: list[Element]) -> list[Element]:
    """The converter sets x cos x as one word."""
    spaced = row[:1]
    for left, right in pairwise(row):
        if "mo" not in (left.tag, right.tag) and (_is_function(left) or _is_function(right)):
            spaced.append(Element("mspace", width="0.17em"))
        spaced.append(right)
    return spaced


def _is_function(element: Element) -> bool:
    base = element[0] if element.tag in ("msub", "msup", "msubsup") and len(element) else element
    return base.tag == "mi" and len(base.text or "") > 1
