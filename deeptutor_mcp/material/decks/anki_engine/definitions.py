"""A deck's own LaTeX commands. Templates repeat all of them on every side, where a model would have to read them."""

import re

from deeptutor_mcp.text.maths import DEFINITION, in_brackets, with_each_formula


def with_only_used_definitions(sides: list[str], preamble: str) -> list[str]:
    """Each side defines what it uses, and no more. `preamble` is the note type's, for [latex]."""
    if not any("\\" in side for side in sides):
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
