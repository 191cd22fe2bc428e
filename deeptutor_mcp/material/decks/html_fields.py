"""Turns the HTML of Anki's fields and cards into the text that we store: Markdown with LaTeX.

A `mark` function gives the text that stands for a picture or a sound. A cloze is a text with blanks to fill in. Each
conversion raises ValueError for HTML with too many tags.
"""

import html
import re
import unicodedata
from dataclasses import dataclass
from typing import Any, NamedTuple

from bs4 import BeautifulSoup, Tag
from markdownify import MarkdownConverter

from deeptutor_mcp.material.decks.html_shapes import convert_by_shape
from deeptutor_mcp.material.decks.html_styles import HIDING_STYLE, write_styles_into_text
from deeptutor_mcp.material.decks.media import SOUND, MarkMedia
from deeptutor_mcp.text.maths import with_each_formula, without_latex_blocks
from deeptutor_mcp.text.media_marks import without_media
from deeptutor_mcp.text.styling import OPENING, STYLED
from deeptutor_mcp.text.superscripts import in_small_forms

# Each HTML tag takes most of a kilobyte while its field is read.
MAX_HTML_TAGS = 20_000

_EMPHASIS_TAGS = ("b", "strong", "i", "em")

# A line break in HTML's source leaves one space before the next line. Real indentation has more.
_STRAY_SPACE = re.compile(r"(?m)^ (?=\S)")
_BLANK_LINES = re.compile(r"\n{3,}")
_END_OF_READING = "\ufdd2"
_LATEX = re.compile(r"\[(latex|\$\$?)\].{0,50000}?\[/\1\]|\\\(.{0,4000}?\\\)|\\\[.{0,4000}?\\\]", re.DOTALL)
_FORMATTING_TAG = re.compile(r"</?(?:b|i|u|em|strong|font|su[bp])(?: [^<>]*)?>|<span style=[^<>]*>([^<>]*)</span>")
_BETWEEN_STYLED_LINES = re.compile(rf"⟧(\s*){OPENING}")


class Hiding(NamedTuple):
    """Asks a conversion to leave out what a card does not show."""

    # The classes and #ids that the note type's style hides.
    selectors: frozenset[str]
    # Whether to leave out what a click would uncover, too.
    hides_hints: bool


@dataclass(frozen=True)
class ToMarkdown:
    """Converts HTML to a list that begins with its text. With no `hiding`, hidden elements are kept."""

    hiding: Hiding | None = None
    # The HTML is a cloze with its blanks filled in. The content of each blank then follows the whole text.
    lists_blanks: bool = False

    def __call__(self, markup: str, mark: MarkMedia) -> list[str]:
        soup = _parse(markup, self.hiding)
        blanks = soup.find_all("span", class_="cloze") if self.lists_blanks else []
        contents = [blank.decode_contents() for blank in blanks if not blank.find_parent("span", class_="cloze")]
        answers = [_convert(_parse(each), mark) if "<" in each else html.unescape(each) for each in contents]
        for blank in blanks:
            blank.unwrap()
        return [_convert(soup, mark), *answers]


class _Converter(MarkdownConverter):
    def convert_div(self, _: Any, text: str, **__: Any) -> str:
        """Make a line, not a paragraph: Anki's editor puts each line in a div."""
        line = text.strip(" ").strip("\n")
        return f"\n{line}\n"

    def convert_hr(self, *_: Any, **__: Any) -> str:
        return "\n"

    def convert_hN(self, _: int, __: Any, text: str, *___: Any, **____: Any) -> str:
        """Make a plain line: on a card, a heading only serves to make text large."""
        return f"\n{text.strip()}\n"

    def convert_a(self, element: Tag, text: str, **_: Any) -> str:
        address = str(element.get("href", ""))
        is_link = re.fullmatch(r"https?://\S+", address) and text.strip() not in ("", address) and "\n" not in text
        return f"[{text}]({address})" if is_link else text

    def convert_sup(self, element: Tag, text: str, **_: Any) -> str:
        """Use Unicode's small digits and signs where they suffice, and otherwise keep the tag."""
        small = in_small_forms(element.name, text)
        return f"<{element.name}>{text}</{element.name}>" if small is None else small

    convert_sub = convert_sup

    def convert_ruby(self, _: Any, text: str, **__: Any) -> str:
        """Enclose each Japanese or Chinese word together with its reading."""
        *with_readings, rest = text.split(_END_OF_READING)
        return "".join(f"⟦{each.strip()}⟧" for each in with_readings) + rest

    def convert_rt(self, _: Any, text: str, parent_tags: set[str]) -> str:
        reading = text.strip()
        return f"《{reading}》{_END_OF_READING}" if reading and "ruby" in parent_tags else reading

    def convert_rp(self, *_: Any, **__: Any) -> str:
        return ""

    convert_title = convert_rp

    def convert_anki_mathjax(self, element: Tag, text: str, **_: Any) -> str:
        return rf"\[{text}\]" if element.get("block") == "true" else rf"\({text}\)"


# Escaping would put backslashes into LaTeX.
_CONVERTER = _Converter(escape_asterisks=False, escape_underscores=False, bullets="-", table_infer_header=True)


def _parse(markup: str, hiding: Hiding | None = None) -> BeautifulSoup:
    if markup.count("<") > MAX_HTML_TAGS:
        raise ValueError("too many HTML tags")
    # Without a tag around it, a field that is only an address or a file's name would cause a warning.
    soup = BeautifulSoup("<main>" + markup.strip(" \n") + "</main>", "html.parser")
    assert soup.main
    soup.main.unwrap()
    if hiding:
        for element in _elements_in(soup):
            if _is_left_out(element, hiding):
                element.extract()
    return soup


def _elements_in(soup: BeautifulSoup) -> list[Tag]:
    """List every element. `find_all` takes several times as long."""
    return [node for node in soup.descendants if isinstance(node, Tag)]


def _is_left_out(element: Tag, hiding: Hiding) -> bool:
    if element.name in ("button", "script", "style") or (element.name == "details" and hiding.hides_hints):
        return True
    classes = element.get_attribute_list("class")
    is_hidden = bool(
        element.has_attr("hidden")
        or HIDING_STYLE.search(str(element.get("style", "")))
        or hiding.selectors.intersection([*classes, f"#{element.get('id')}"])
    )
    if "hint" in classes:
        # Anki renders a hint as a link, and a hidden element with the text that the link uncovers.
        return element.name == "a" or (is_hidden and hiding.hides_hints)
    return is_hidden


def _convert(soup: BeautifulSoup, mark: MarkMedia) -> str:
    """Convert parsed HTML, which is changed on the way."""
    elements = _elements_in(soup)
    write_styles_into_text(elements)
    for element in elements:
        if element.name in ("img", "audio", "source") and element.has_attr("src"):
            element.insert_before(mark("picture" if element.name == "img" else "sound", str(element["src"])))
            element.unwrap()
    # Emphasis on a whole side says nothing, and its asterisks would hinder finding the card by its front.
    whole_text = soup.get_text().strip()
    for element in elements:
        if element.name in _EMPHASIS_TAGS and element.get_text().strip() == whole_text:
            element.unwrap()
    return str(_CONVERTER.convert_soup(soup))


def as_text(field: str, mark: MarkMedia, hiding: Hiding | None = None) -> str:
    """Convert a field to stored text. A field with no HTML tags keeps its own spacing."""
    if "<" not in field:
        return _tidy(html.unescape(field), mark)
    return html_as_text(field, mark, hiding)


def html_as_text(markup: str, mark: MarkMedia, hiding: Hiding | None = None) -> str:
    """Convert HTML, in which a run of spaces is one space."""
    (text,) = convert_by_shape(_with_plain_latex(markup), ToMarkdown(hiding), mark)
    return _tidy(text, mark)


def cloze_as_texts(markup: str, mark: MarkMedia, hiding: Hiding) -> list[str]:
    """Convert a cloze with its blanks filled in. Returns the whole text, and then the content of each blank."""
    texts = convert_by_shape(_with_plain_latex(markup), ToMarkdown(hiding, lists_blanks=True), mark)
    return [_tidy(text, mark) for text in texts]


def without_extra_blank_lines(text: str) -> str:
    if "\n\n\n" in text:
        text = _BLANK_LINES.sub("\n\n", text)
    return text.strip("\n")


def _with_plain_latex(markup: str) -> str:
    """Remove the formatting that an editor has left inside LaTeX, where it would break a formula."""
    if "\\" not in markup and "[/" not in markup:
        return markup
    return _LATEX.sub(lambda latex: _FORMATTING_TAG.sub(r"\1", latex[0]), markup)


def _with_styles_mended(text: str) -> str:
    """Take the style off a sound, and off an accent that it would part from its letter. Join a formula's lines."""

    def mended(part: re.Match[str]) -> str:
        words = without_media(part["words"])
        return part[0] if words and not unicodedata.combining(words[0]) else part["words"]

    text = STYLED.sub(mended, text)
    return with_each_formula(
        text, lambda _latex, _is_block, source: _BETWEEN_STYLED_LINES.sub(r"\1", source), has_dollar_maths=False
    )


def _tidy(text: str, mark: MarkMedia) -> str:
    """Convert Anki's markup in square brackets, and remove the spacing that means nothing."""
    if "[" in text:
        text = without_latex_blocks(SOUND.sub(lambda sound: mark("sound", sound[1]), text))
    if "⟦" in text:
        text = _with_styles_mended(text)
    text = "\n".join([line.rstrip() for line in text.replace("\xa0", " ").split("\n")])
    if text.startswith(" ") or "\n " in text:
        text = _STRAY_SPACE.sub("", text)
    return without_extra_blank_lines(text)
