"""Reads CSS: what it hides, and its underlining, colour and strike-through. Tells a note's own from its template's."""

import html
import re
from collections.abc import Iterator
from functools import lru_cache

from bs4.element import NavigableString, Tag

from deeptutor_mcp.text.styling import HIGHLIGHTED, UNDERLINED, colour_name, styled

HIDING_STYLE = re.compile(r"display:\s*none|visibility:\s*hidden", re.IGNORECASE)

_CSS_RULE = re.compile(r"([^{}]+)\{([^{}]*)\}")
_CSS_COMMENT_OR_MEDIA_QUERY = re.compile(r"(?s)/\*.*?\*/|@media[^{]*\{(?:[^{}]*\{[^{}]*\})*[^{}]*\}")
# A tag with this attribute only decorates.
_DECORATION = "data-decoration"
_STYLING_TAGS = ("u", "ins", "mark", "strike", "font")
_STYLING_TAG = re.compile(
    r"<(?:(?:u|ins|mark|strike)(?=[\s>])|[a-z][a-z0-9]*+(?=[^<>]*(?:color|background|text-decoration)[^<>]*>))",
    re.IGNORECASE,
)
# Colour in code or in a link says nothing, and the other elements have no room for a style.
_NEVER_STYLED = {"a", "code", "pre", "kbd", "samp", "sub", "sup", "rt", "rp", "anki-mathjax", "script", "style"}
_COLOUR = re.compile(r"(?:^|[;\s])color\s*:\s*([^;!]+)")
_BACKGROUND = re.compile(r"background(?:-color)?\s*:\s*([^;!]+)")
_LINES = re.compile(r"text-decoration(?:-line)?\s*:([^;]+)")
_FIELD = re.compile(r"\{\{.*?\}\}")
# In {{Before}} <u>{{Word}}</u> {{After}}, the template points at a word of a sentence.
_UNDERLINED_AMONG_FIELDS = re.compile(r"(\}\}[^<>{}]*)<u>(\{\{[^{}]*\}\}</u>[^<>{}]*\{\{)")


def write_styles_into_text(elements: list[Tag]) -> None:
    """Rewrite each text inside these elements so that it names its styles."""
    texts = {
        id(text): text
        for element in elements
        if element.name in _STYLING_TAGS or element.has_attr("style")
        for text in element.descendants
        if type(text) is NavigableString and text.strip()
    }
    for text in texts.values():
        around = list(text.parents)
        if _NEVER_STYLED.isdisjoint(each.name for each in around):
            words = text.strip()
            text.replace_with(text.replace(words, _in_styles(words, around), 1))


def _in_styles(words: str, around: list[Tag]) -> str:
    """Give the words the styles of the elements around them, which are listed from the inside out."""
    css = ";".join(_css_of(each) for each in around if not each.has_attr(_DECORATION))
    lines = "".join(_LINES.findall(css))
    styles = [UNDERLINED] if "underline" in lines else []
    background = _first_colour(_BACKGROUND, css)
    colour = _first_colour(_COLOUR, css)
    if background:
        styles += [HIGHLIGHTED, background]
    elif colour:
        styles.append(colour)
    if "line-through" in lines:
        words = f"~~{words}~~"
    return styled(re.sub(r"[ \t]*\n\s*", " ", words), styles) if styles else words


def _css_of(element: Tag) -> str:
    implied = {
        "u": "text-decoration: underline",
        "ins": "text-decoration: underline",
        "strike": "text-decoration: line-through",
        "mark": "background: yellow",
        "font": f"color: {element['color']}" if element.has_attr("color") else "",
    }
    return f"{element.get('style', '')};{implied.get(element.name, '')}".lower()


def _first_colour(declaration: re.Pattern[str], css: str) -> str | None:
    found = declaration.search(css)
    return colour_name(found[1].strip()) if found else None


def with_only_the_fields_styles(side: str, templates: tuple[str, ...], css: str, fields: list[str]) -> str:
    """Prepare a card's HTML so that the styles of its fields count, also those that the CSS gives to their classes.

    The tags that come from the templates are flagged, since their styles are the same on every card.
    """
    for part, flagged in _decorated_parts(templates):
        if any(part in field for field in fields):
            # A field has the same tag. The template's own is then the one that stands before a whole field.
            for field in filter(None, fields):
                side = side.replace(part + field, flagged + field)
        else:
            side = side.replace(part, flagged)
    for name, style in _style_by_class(css).items():
        attribute = f'class="{name}"'
        if attribute in side and any(attribute in field for field in fields):
            side = side.replace(attribute, f'{attribute} style="{style}"')
    return side


@lru_cache(64)
def _decorated_parts(templates: tuple[str, ...]) -> list[tuple[str, str]]:
    """List the pieces of HTML between the templates' fields that have a styling tag, the longest first.

    Each piece comes with a copy in which those tags are flagged as decoration.
    """
    parts: set[str] = set()
    for template in templates:
        # This underlining means something, so its tag is taken out and never flagged.
        decoration_only = _UNDERLINED_AMONG_FIELDS.sub(r"\1\2", template)
        parts.update(_FIELD.split(decoration_only))
    styling_parts = [part for part in map(str.strip, parts) if _STYLING_TAG.search(part)]
    longest_first = sorted(styling_parts, key=lambda part: (-len(part), part))
    return [(part, _STYLING_TAG.sub(rf"\g<0> {_DECORATION}", part)) for part in longest_first]


@lru_cache(64)
def selectors_hidden_by(css: str) -> frozenset[str]:
    """Find the classes and #ids that a style hides."""
    return frozenset(selector.removeprefix(".") for selector, style in _plain_rules(css) if HIDING_STYLE.search(style))


@lru_cache(64)
def _style_by_class(css: str) -> dict[str, str]:
    """Find the classes to which a style gives a colour or a line. Anki itself sets the classes of cards and blanks."""
    return {
        selector[1:]: html.escape(" ".join(style.split()))
        for selector, style in _plain_rules(css)
        if selector.startswith(".") and selector not in (".card", ".cloze", ".hint")
        if "color" in style or "text-decoration" in style
    }


def _plain_rules(css: str) -> Iterator[tuple[str, str]]:
    """Yield each selector that is only a class or an #id, with its declarations. Other rules are not followed."""
    for selectors, declarations in _CSS_RULE.findall(_CSS_COMMENT_OR_MEDIA_QUERY.sub("", css)):
        for selector in map(str.strip, selectors.split(",")):
            if re.fullmatch(r"[.#][\w-]+", selector):
                yield selector, declarations
