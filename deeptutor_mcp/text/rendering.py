"""Draws stored text (Markdown, maths and media) as HTML with no script, for the progress page, widgets and Anki.

Most cards are plain text, so a sign is taken for Markdown only where it can hardly mean anything else.
"""

import re
from functools import cache, cached_property
from html import escape
from typing import TYPE_CHECKING, Any

from deeptutor_mcp.text.maths import with_each_formula, without_latex_blocks
from deeptutor_mcp.text.media_marks import MARK, SPEECH
from deeptutor_mcp.text.styling import HIGHLIGHTED, STYLED, UNDERLINED, WITH_READING

if TYPE_CHECKING:
    from markdown_it import MarkdownIt

    from deeptutor_mcp.text.mathml import Formulas

# A number between two private-use characters stands in for a part that is drawn already, or must be left alone.
_PLACEHOLDER = re.compile("\ue000([0-9]+)\ue001")
_CODE = re.compile(r"(?<!`)`([^`\n]+)`(?!`)")
_LINK = re.compile(
    r"(?<!!)\[(?P<words>[^][\n]{1,500})\]\((?P<url>https?://(?P<host>[^\s/()]+)(?:[^\s()]|\([^\s()]*\))*)\)"
)
_BULLET = re.compile(r"^ *[-*] +\S", re.MULTILINE)
# Line starts that Markdown would misread: "1945.", "+ 5", "# of roots" and indentation.
_LITERAL_START = re.compile(r"^ *(?:[0-9]+[.)]|\+|[-*](?= *$)|#(?!#* [^\Wa-z]|#))|^ +(?![ ]|[-*] |```|$)", re.MULTILINE)
# Patterns for inline marks in escaped text, with their HTML. 2*3*4, COUNT(*) and __init__ are no emphasis.
_INLINE = {
    r"(?<![A-Za-z0-9)*])\*\*\*(?=[^\s*])([^*]+?)(?<=\S)\*\*\*": r"<strong><em>\1</em></strong>",
    r"(?<![A-Za-z0-9)*/])\*\*(?=[^\s*/])(.{1,2000}?)(?<=[^\s*/])\*\*(?![0-9(*])": r"<strong>\1</strong>",
    r"(?:(?<=[^\W\d]{2})|(?<=[^\W\d])(?=\*\*\w+\*\*[^\W\d]{2}))\*\*([^\W\d]+)\*\*": r"<strong>\1</strong>",
    r"(?<![A-Za-z0-9)*/^\\.])\*(?=[\w\ue000¿¡]|&quot;)([^*<>]+?)(?<=[^\s(/^\\])\*(?![A-Za-z0-9(*])": r"<em>\1</em>",
    r"(?<!~)~~(?=[^\s~])([^~]{1,2000}?)(?<=\S)~~(?!~)": r"<s>\1</s>",
    r"&lt;(sub|sup|rt|rb|rp)&gt;([^<>]{1,200}?)&lt;/\1&gt;": r"<\1>\2</\1>",
    r"&lt;ruby&gt;(.{1,2000}?)&lt;/ruby&gt;": r"<ruby>\1</ruby>",
}


def rendered(text: str, *, has_dollar_maths: bool = True, media_at: str | None = None) -> str:
    """Draw a text. A single paragraph gets no <p>. `media_at` is the start of the address of a picture or a sound."""
    return Drawing(media_at).draw(text, has_dollar_maths=has_dollar_maths)


class Drawing:
    """Draws one text. A subclass can change how formulas, media, colours and links look."""

    def __init__(self, media_at: str | None = None) -> None:
        self._media_at = media_at
        # For each part that a placeholder stands in for, its source and its HTML.
        self._held: list[tuple[str, str]] = []

    def draw(self, text: str, *, has_dollar_maths: bool) -> str:
        text = without_latex_blocks(re.sub("[\0\ue000\ud800-\udfff]", "\ufffd", text))
        text = SPEECH.sub(lambda match: self._hold(match[0], self.speech(**match.groupdict())), text)
        text = with_each_formula(text, self._hold_formula, has_dollar_maths=has_dollar_maths).strip("\n")
        text = _CODE.sub(lambda match: self._hold(match[0], f"<code>{escape(self.source_of(match[1]))}</code>"), text)
        text = MARK.sub(lambda match: self._hold(match[0], self.media(match["role"], match["name"])), text)
        text = _LINK.sub(self._hold_link, text)
        if "\n" not in text:
            return self.inline(text)
        text = _LITERAL_START.sub(self._hold_as_it_is, text)
        # One line that starts with a dash or an asterisk is not a list.
        if len(_BULLET.findall(text)) == 1:
            text = re.sub(r"(?m)^ *[-*](?= )", self._hold_as_it_is, text)
        tokens = _markdown().parse(text)
        is_one_paragraph = [token.type for token in tokens] == ["paragraph_open", "inline", "paragraph_close"]
        shown = tokens[1:2] if is_one_paragraph else tokens
        return str(_markdown().renderer.render(shown, _markdown().options, {"drawing": self})).strip()

    def formula(self, latex: str, is_block: bool, source: str) -> str:
        mathml = self._formulas.as_mathml(latex, is_block=is_block)
        return f"<code>{escape(source)}</code>" if mathml is None else mathml

    def media(self, role: str, name: str) -> str:
        """Draw a picture or a sound. With no address, the element only names the file, which a widget fetches."""
        source = f'data-media="{name}"' if self._media_at is None else f'src="{escape(self._media_at)}{name}"'
        if role == "picture":
            return f'<img alt="" loading="lazy" {source}>'
        return f'<audio controls preload="none" {source}></audio>'

    def speech(self, role: str, language: str, words: str) -> str:
        """Make an empty element, whose words widgets/speech.js speaks. They are not shown: they may be the answer."""
        return f'<span data-speak="{escape(words)}" lang="{language}" data-role="{role}"></span>'

    def coloured(self, html: str, colour: str, *, is_background: bool) -> str:
        """Colour a part. The pages allow no style attribute, so rendering.css has a shade for light and for dark."""
        tag = "mark" if is_background else "span"
        return f'<{tag} data-colour="{colour}">{html}</{tag}>'

    def link(self, words: str, url: str, host: str) -> str:
        return f"{words} <small>({escape(host)})</small>"

    def inline(self, text: str) -> str:
        """Escape a line, draw its emphasis, and put in the HTML for its placeholders."""
        html = escape(text)
        if "*" in text or "<" in text or "~~" in text:
            for pattern, drawn in _INLINE.items():
                html = re.sub(pattern, drawn, html)
        if "⟦" in text:
            html = STYLED.sub(self._draw_styled, html)
            html = WITH_READING.sub(r"<ruby>\g<word><rt>\g<reading></rt></ruby>", html)
        return _PLACEHOLDER.sub(lambda match: self._held[int(match[1])][1], html)

    def source_of(self, text: str) -> str:
        """Replace the placeholders with the text that they stand in for."""
        return _PLACEHOLDER.sub(lambda match: self._held[int(match[1])][0], text)

    @cached_property
    def _formulas(self) -> "Formulas":
        # The converter is loaded on first use, since most processes never draw a formula.
        from deeptutor_mcp.text.mathml import Formulas

        return Formulas()

    def _hold(self, source: str, drawn: str) -> str:
        """Keep a drawn part out of the later steps, and return a placeholder for it."""
        self._held.append((self.source_of(source), drawn))
        return f"\ue000{len(self._held) - 1}\ue001"

    def _hold_formula(self, latex: str, is_block: bool, source: str) -> str:
        drawn = self.formula(self.source_of(latex), is_block, self.source_of(source))
        return self._hold(source, drawn) if drawn else ""

    def _draw_styled(self, part: re.Match[str]) -> str:
        styles = part["styles"].split()
        html = part["words"]
        colours = [each for each in styles if each not in (UNDERLINED, HIGHLIGHTED)]
        if UNDERLINED in styles:
            html = f"<u>{html}</u>"
        if colours or HIGHLIGHTED in styles:
            html = self.coloured(html, colours[0] if colours else "yellow", is_background=HIGHLIGHTED in styles)
        return html

    def _hold_link(self, link: re.Match[str]) -> str:
        drawn = self.link(self.inline(link["words"]), self.source_of(link["url"]), self.source_of(link["host"]))
        return self._hold(link[0], drawn)

    def _hold_as_it_is(self, match: re.Match[str]) -> str:
        """Keep the matched text from being read as Markdown, and its spaces from collapsing."""
        return self._hold(match[0], match[0].replace(" ", "\xa0"))


@cache
def _markdown() -> "MarkdownIt":
    """Make a parser for blocks only. Inline marks are drawn by our own, stricter rules."""
    from markdown_it import MarkdownIt

    markdown = MarkdownIt("zero", {"breaks": True}).enable(["newline", "fence", "list", "table", "heading"])
    rules = {
        "text": _text,
        "fence": _fence,
        "th_open": _cell,
        "td_open": _cell,
        "heading_open": _heading,
        "heading_close": _heading,
    }
    for name, rule in rules.items():
        markdown.add_render_rule(name, rule)
    return markdown


# markdown-it calls each of these rules with its renderer, the tokens, the token's index, its options and `env`.
def _text(_: Any, tokens: Any, place: int, __: Any, env: Any) -> str:
    return str(env["drawing"].inline(tokens[place].content))


def _fence(_: Any, tokens: Any, place: int, __: Any, env: Any) -> str:
    return f"<pre><code>{escape(env['drawing'].source_of(tokens[place].content))}</code></pre>"


def _cell(_: Any, tokens: Any, place: int, *__: Any) -> str:
    """Open a table's cell without its alignment, which would need a style attribute."""
    return f"<{tokens[place].tag}>"


def _heading(_: Any, tokens: Any, place: int, *__: Any) -> str:
    """Draw a heading as a bold paragraph, so that a card adds nothing to the page's outline."""
    return "<p><strong>" if tokens[place].nesting > 0 else "</strong></p>"
