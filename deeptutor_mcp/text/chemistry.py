"""Rewrites mhchem's \\ce{…} and \\pu{…} as plain LaTeX, since the converter to MathML lacks mhchem."""

import re

from deeptutor_mcp.text.maths import GROUP

_ARROWS = {
    "<-->": r"\rightleftarrows",
    "<=>>": r"\rightleftharpoons",
    "<<=>": r"\rightleftharpoons",
    "<=>": r"\rightleftharpoons",
    "<->": r"\leftrightarrow",
    "->": r"\rightarrow",
    "<-": r"\leftarrow",
}
_BONDS = {"-": "{-}", "1": "{-}", "=": "{=}", "2": "{=}", "#": r"{\equiv}", "3": r"{\equiv}"}
_OTHER_BONDS = {"*": r"\cdot ", ".": r"\cdot ", "...": r"{\cdots}", "....": r"{\cdots}", "~": r"{\sim}"}
_DOLLARS = r"\$[^$]*\$"
# What stands in square brackets above or below an arrow. It may have brackets of its own, as a complex ion does.
_LABEL = rf"(?:{GROUP}|\[[^][]*\]|[^][{{}}])*+"
# The parts of a reaction. Anything else, such as a brace or a coefficient, is LaTeX already.
_PART = re.compile(
    rf"(?P<maths>{_DOLLARS})"
    rf"|(?P<nested>\\(?:ce|pu)\s*{GROUP})"
    rf"|\\bond(?P<named_bond>{GROUP})"
    rf"|(?P<latex>\\(?:text[a-z]*|math[a-z]+|color|[hm]space|mbox|begin|end)\s*{GROUP}|\\[A-Za-z]+\s*|\\.)"
    rf"|(?P<arrow>\s*(?P<sign>{'|'.join(_ARROWS)})(?:[TMC]?\[(?P<above>{_LABEL})\])?(?:\[(?P<below>{_LABEL})\])?\s*)"
    r"|(?<!\S)(?P<gas_or_solid>[v^]|\([v^]\))(?!\S)"
    r"|(?<!\S)(?P<operator>[+=-])(?!\S)"
    rf"|\^(?P<raised>{GROUP}|{_DOLLARS}|\\[A-Za-z]+|[0-9]*\.?[+-]|[0-9]+|[IVX]+|[^\s}}])"
    rf"|_(?P<lowered>{GROUP}|{_DOLLARS}|\\[A-Za-z]+|-?[0-9]+|[^\s}}])"
    r"|(?<=[A-Za-z)\]}])(?P<count>[0-9]+)"
    r"|(?<=[A-Za-z0-9)\]}])(?P<charge>[+-])(?=$|[\s)\]},;/]|\([a-z])"
    r"|(?P<letters>[A-Za-z]+)|(?P<word>[^\W\x00-\x7f]+)"
    r"|(?P<bond>[-=#*]|(?<![0-9])\.(?=.)|\.(?=[0-9]+[A-Z]))"
    r"|(?P<space>\s+)",
    re.DOTALL,
)
_UNIT_PART = re.compile(
    rf"(?P<latex>\\[A-Za-z]+|[_^]{GROUP})|(?<=[0-9])[eE](?P<power>[+-]?[0-9]+)"
    r"|(?:(?<=[A-Za-z])\^?|\^)(?P<raised>-?[0-9]+)|(?P<letters>[A-Za-z]+)"
    r"|(?P<times>\*|(?<=[A-Za-z])\.|\.(?=[A-Za-z]))|(?P<per>//)|(?P<space>\s+)"
)


def without_mhchem(latex: str) -> str:
    return re.sub(rf"\\(ce|pu)\s*({GROUP})", _rewrite_command, latex)


def _rewrite_command(command: re.Match[str]) -> str:
    name, group = command.groups()
    inside = group[1:-1].strip()
    return "{" + (_reaction(inside) if name == "ce" else _UNIT_PART.sub(_unit_part, inside)) + "}"


def _reaction(text: str) -> str:
    return _PART.sub(_reaction_part, text)


def _reaction_part(part: re.Match[str]) -> str:
    kind = str(part.lastgroup)
    text = part[kind]
    match kind:
        case "maths":
            return "{" + without_mhchem(text[1:-1]) + "}"
        case "nested":
            return without_mhchem(text)
        case "named_bond":
            return (_BONDS | _OTHER_BONDS | _ARROWS).get(text[1:-1], "{-}") + " "
        case "arrow":
            return _arrow(part["sign"], part["above"] or "", part["below"] or "")
        case "gas_or_solid":
            return r"\downarrow " if "v" in text else r"\uparrow "
        case "raised" | "charge":
            return "{}^{" + _script(text) + "}"
        case "lowered" | "count":
            # LaTeX needs an empty base for a second subscript, or for one before an element.
            base = "" if _has_a_base(part) else "{}"
            return base + "_{" + _script(text) + "}"
        case "letters":
            return rf"\mathrm{{{text}}}"
        case "word":
            return rf"\text{{{text}}}"
        case "bond":
            return (_BONDS | _OTHER_BONDS)[text]
        case "space":
            return r"\,"
    return f"{text} "


def _has_a_base(subscript: re.Match[str]) -> bool:
    """Whether the subscript follows a letter, or a mass number such as ^{14}."""
    before = subscript.string[max(0, subscript.start() - 8) : subscript.start()]
    return before[-1:].isalpha() or re.search(r"\^(?:\{\d+\}|\d+)$", before) is not None


def _script(text: str) -> str:
    """Rewrite what is raised or lowered. A dot there is an unpaired electron, and a single small letter a variable."""
    if "$" in text or "\\" in text:
        return without_mhchem(text.replace("$", ""))
    upright = re.sub("[A-Za-z]{2,}|[A-Z]", r"\\mathrm{\g<0>}", text)
    return re.sub(r"\.(?![0-9])", r"\\bullet ", upright)


def _arrow(sign: str, above: str, below: str) -> str:
    if not (above or below):
        return f" {_ARROWS[sign]} "
    with_label_above = rf"\overset{{{_reaction(above)}}}{{{_ARROWS[sign]}}}"
    return rf"\;\mathrel{{\underset{{{_reaction(below)}}}{{{with_label_above}}}}}\;"


def _unit_part(part: re.Match[str]) -> str:
    kind = str(part.lastgroup)
    forms = {
        "latex": "%s ",
        "power": r"\cdot 10^{%s}",
        "raised": "^{%s}",
        "letters": r"\mathrm{%s}",
        "times": r"{\cdot}",
        "per": "/",
        "space": r"\,",
    }
    return forms[kind].replace("%s", part[kind])
