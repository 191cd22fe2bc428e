"""Stored text as the HTML of an Anki field."""

import re
from collections.abc import Mapping
from html import escape

from deeptutor_mcp.text.maths import in_brackets
from deeptutor_mcp.text.rendering import Drawing

_ANKIS_MARKUP = re.compile(r"\[(?=sound:|/?(\$\$?|latex)\])")
# Stands for the bracket of a real sound, while those in the learner's text are escaped.
_SOUND_BRACKET = "\ue004"


class _ForAnki(Drawing):
    def __init__(self, names_in_anki: Mapping[str, str]) -> None:
        super().__init__()
        self._names_in_anki = names_in_anki

    def formula(self, latex: str, is_block: bool, source: str) -> str:
        return escape(in_brackets(latex, is_block), quote=False)

    def media(self, role: str, name: str) -> str:
        name = escape(self._names_in_anki.get(name, name), quote=False)
        return f'<img src="{name}">' if role == "picture" else f"{_SOUND_BRACKET}sound:{name}]"

    def link(self, words: str, url: str, host: str) -> str:
        return f'<a href="{escape(url)}">{words}</a>'


def as_field(text: str, media: Mapping[str, str] | None = None, *, has_dollar_maths: bool = True) -> str:
    """`media` is the note's: the name of each file in Anki, with its stored name."""
    drawing = _ForAnki({stored: name for name, stored in (media or {}).items()})
    plain = text.replace("\x1f", " ").replace("\t", "    ").replace(_SOUND_BRACKET, "")
    markup = _ANKIS_MARKUP.sub("&#91;", drawing.of(plain, has_dollar_maths=has_dollar_maths))
    markup = re.sub(" {2,}", lambda spaces: "&nbsp;" * len(spaces[0]), markup.replace("<br>\n", "<br>"))
    return markup.replace(_SOUND_BRACKET, "[").replace("\xa0", "&nbsp;")
