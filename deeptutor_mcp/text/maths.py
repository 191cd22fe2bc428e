"""Finds the formulas in a text, and the LaTeX commands that they define."""

import re
from collections.abc import Callable

# A group in braces, with up to three more levels inside it.
GROUP = r"\{(?:[^{}]|\{(?:[^{}]|\{(?:[^{}]|\{[^{}]*+\})*+\})*+\})*+\}"
_ENVIRONMENTS = r"(?:align|equation|gather|multline)\*?"

# The pattern for code comes first, so that what looks like maths inside code is passed over.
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
    # A formula with spaces inside its dollar signs must also look like maths.
    r"|(?<![\\0-9])(?<![0-9] )\$(?P<spaced> [^$\n]{0,1000}?[\\^_=][^$\n]{0,1000} | [A-Za-z] )\$(?!\w)"
)
_WITH_DOLLARS = re.compile(f"{_MARKED}|{_IN_DOLLARS}", re.DOTALL)
_WITHOUT_DOLLARS = re.compile(_MARKED, re.DOTALL)

# The definition of a command, such as \newcommand{\R}{\mathbb{R}}.
DEFINITION = re.compile(
    rf"\\(?:(?:re)?newcommand|providecommand|DeclareMathOperator|def)\*?\s*\{{?(?P<name>\\[A-Za-z]+)\}}?\s*"
    rf"(?P<parameters>\[\d\]|(?:#\d)*)\s*(?P<body>{GROUP})"
)


def with_each_formula(text: str, rewrite: Callable[[str, bool, str], str], *, has_dollar_maths: bool = True) -> str:
    """Replace each formula with what `rewrite` returns for it.

    `rewrite` takes the formula's LaTeX, whether it stands on a line of its own, and its source with the delimiters.
    """

    def rewritten(match: re.Match[str]) -> str:
        kind = str(match.lastgroup)
        return match[0] if kind == "code" else rewrite(match[kind], kind.endswith("block"), match[0])

    return (_WITH_DOLLARS if has_dollar_maths else _WITHOUT_DOLLARS).sub(rewritten, text)


def in_brackets(latex: str, is_block: bool) -> str:
    return rf"\[{latex}\]" if is_block else rf"\({latex}\)"


def with_dollars(text: str) -> str:
    """Write every formula between dollar signs, so that texts can be compared however their maths is marked."""
    if "\\" not in text:
        return text
    return re.sub(r"\\[][]", "$$", re.sub(r"\\[()]", "$", text))


def is_in_a_formula(part: str, text: str) -> bool:
    without_formulas = with_each_formula(text, lambda *_: "")
    return without_formulas.count(part) < text.count(part)


def with_only_used_definitions(sides: list[str], preamble: str) -> list[str]:
    """Make each side of a card define the LaTeX commands that it uses, and no others.

    A deck's templates repeat all of its definitions on every side, where a model would have to read them. `preamble`
    is the note type's, and may define more commands.
    """
    if "\\" not in "".join(sides):
        return sides
    known = {match["name"]: match[0] for match in DEFINITION.finditer(preamble)}

    def take_out_definitions(latex: str, _is_block: bool, source: str) -> str:
        if DEFINITION.sub("", latex).strip():
            return source
        known.update({match["name"]: match[0] for match in DEFINITION.finditer(latex)})
        return ""

    bare = [with_each_formula(side, take_out_definitions, has_dollar_maths=False).strip("\n") for side in sides]
    return [_with_definitions(side, known) for side in bare]


def _with_definitions(side: str, known: dict[str, str]) -> str:
    """Begin a side with the known definitions that it needs, including those that other definitions need."""
    used: set[str] = set()
    unread = [side]
    while unread:
        commands = set(re.findall(r"\\[A-Za-z]+", unread.pop()))
        newly_used = (commands & known.keys()) - used
        used |= newly_used
        unread += [known[name] for name in newly_used]
    definitions = "".join(source for name, source in known.items() if name in used)
    return in_brackets(definitions, is_block=False) + side if definitions else side
