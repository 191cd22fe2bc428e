"""Finds the formulas in a text."""

import re
from collections.abc import Callable

# A group in braces, with up to three more levels inside it.
GROUP = r"\{(?:[^{}]|\{(?:[^{}]|\{(?:[^{}]|\{[^{}]*+\})*+\})*+\})*+\}"
_ENVIRONMENTS = r"(?:align|equation|gather|multline)\*?"

# Code comes first, so that what looks like maths in it is passed over.
_MARKED = (
    r"(?P<code>```.{0,50000}?```|`[^`\n]{0,4000}`)"
    r"|\\\[(?P<bracketed_block>.{1,4000}?)\\\]|\\\((?P<bracketed>.{1,4000}?)\\\)"
    rf"|(?P<bare_block>\\begin\{{{_ENVIRONMENTS}\}}.{{1,4000}}?\\end\{{{_ENVIRONMENTS}\}})"
    rf"|(?P<bare>\\ce{GROUP})"
)
_IN_DOLLARS = (
    r"\$\$(?P<block>[^$]{1,4000})\$\$"
    # Not "$5 and $10", "$HOME/bin:$PATH" or "$B$2", but "$n$th" and "$\mu$m".
    r"|(?<![\\0-9])\$(?P<inline>[^\s$](?:[^$\n]{0,2000}[^\s$\\])?)(?<![^\^_][-+*/:=])\$(?![0-9_{]|(?!th\b|s\b)[A-Za-z])"
    r"|(?<![\\0-9])\$(?P<symbol>[^\s$]{0,40}[\\^][^\s$]{1,40})\$(?![0-9])"
    # With spaces inside the signs, it must look like maths.
    r"|(?<![\\0-9])(?<![0-9] )\$(?P<spaced> [^$\n]{0,1000}?[\\^_=][^$\n]{0,1000} | [A-Za-z] )\$(?!\w)"
)
_WITH_DOLLARS, _WITHOUT_DOLLARS = (re.compile(each, re.DOTALL) for each in (f"{_MARKED}|{_IN_DOLLARS}", _MARKED))

DEFINITION = re.compile(
    rf"\\(?:(?:re)?newcommand|providecommand|DeclareMathOperator|def)\*?\s*\{{?(?P<name>\\[A-Za-z]+)\}}?\s*"
    rf"(?P<parameters>\[\d\]|(?:#\d)*)\s*(?P<body>{GROUP})"
)


def with_each_formula(text: str, rewrite: Callable[[str, bool, str], str], *, has_dollar_maths: bool = True) -> str:
    """`rewrite` takes a formula, whether it stands on a line of its own, and its source with its marks."""

    def rewritten(match: re.Match[str]) -> str:
        kind = str(match.lastgroup)
        return match[0] if kind == "code" else rewrite(match[kind], kind.endswith("block"), match[0])

    return (_WITH_DOLLARS if has_dollar_maths else _WITHOUT_DOLLARS).sub(rewritten, text)


def in_brackets(latex: str, is_block: bool, _source: str = "") -> str:
    return rf"\[{latex}\]" if is_block else rf"\({latex}\)"


def with_dollars(text: str) -> str:
    """Write every formula between dollar signs, so that texts can be compared however their maths is marked."""
    if "\\" not in text:
        return text
    return re.sub(r"\\[][]", "$$", re.sub(r"\\[()]", "$", text))


def is_in_a_formula(part: str, text: str, *, has_dollar_maths: bool = True) -> bool:
    return with_each_formula(text, lambda *_: "", has_dollar_maths=has_dollar_maths).count(part) < text.count(part)


def with_only_used_definitions(sides: list[str], preamble: str) -> list[str]:
    """Each side defines what it uses, and no more. `preamble` is the note type's, for [latex]."""
    if "\\" not in "".join(sides):
        return sides
    known = {match["name"]: match[0] for match in DEFINITION.finditer(preamble)}

    def without_definitions(latex: str, _is_block: bool, source: str) -> str:
        if DEFINITION.sub("", latex).strip():
            return source
        known.update({match["name"]: match[0] for match in DEFINITION.finditer(latex)})
        return ""

    bare = [with_each_formula(side, without_definitions, has_dollar_maths=False).strip("\n") for side in sides]
    return [_with_definitions(side, known) for side in bare]


def _with_definitions(side: str, known: dict[str, str]) -> str:
    used, unread = set[str](), [side]
    while unread:
        new = set(re.findall(r"\\[A-Za-z]+", unread.pop())) & known.keys() - used
        used |= new
        unread += [known[name] for name in new]
    definitions = "".join(source for name, source in known.items() if name in used)
    return in_brackets(definitions, is_block=False) + side if definitions else side
