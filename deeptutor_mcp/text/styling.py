"""Underlining, colour and readings in a card's text: ⟦underlined: can⟧, ⟦red: light⟧ and ⟦駅《えき》⟧.

They are stored in words, so a model, DeepTutor and a spreadsheet can all read them, and a model's edit keeps them.
The brackets are ones that nobody types by chance.
"""

import colorsys
import re
from collections.abc import Iterable
from functools import lru_cache

COLOURS = ("red", "orange", "brown", "yellow", "green", "blue", "purple", "pink")
UNDERLINED = "underlined"
# A colour that follows this word is the background's.
HIGHLIGHTED = "highlighted"

_STYLE = "|".join((UNDERLINED, HIGHLIGHTED, *COLOURS))
OPENING = rf"⟦(?P<styles>(?:{_STYLE})(?: (?:{_STYLE})){{0,2}}): "
STYLED = re.compile(rf"{OPENING}(?P<words>[^⟦⟧]*)⟧")
# The word under a reading may be styled, so replace STYLED first.
WITH_READING = re.compile("⟦(?P<word>[^⟦⟧《》]*)《(?P<reading>[^⟦⟧《》]*)》⟧")

_RGBA = re.compile(r"rgba\(([^,]+,[^,]+,[^,]+),\s*([0-9.]+)\s*\)")
# A colour whose red, green and blue differ by less is black, grey or white, as pasted text often is.
_LEAST_CHROMA = 40
_NAME_BY_LAST_HUE = {15: "red", 45: "orange", 70: "yellow", 170: "green", 260: "blue", 315: "purple", 345: "pink"}


@lru_cache(256)
def colour_name(css: str) -> str | None:
    """Name a CSS colour as a person would. Black, grey, white and what is no colour have no name."""
    # Most decks have no colour, and need not load Pillow.
    from PIL.ImageColor import getrgb

    if css in COLOURS:
        return css
    try:
        with_opacity = _RGBA.fullmatch(css)
        if with_opacity and not float(with_opacity[2]):
            return None
        channels = getrgb(f"rgb({with_opacity[1]})" if with_opacity else css)[:3]
    except ValueError:
        return None
    if max(channels) - min(channels) < _LEAST_CHROMA:
        return None
    hue, lightness, _ = colorsys.rgb_to_hls(*(min(each, 255) / 255 for each in channels))
    name = next((name for last, name in _NAME_BY_LAST_HUE.items() if hue * 360 < last), "red")
    if name == "red" and lightness > 0.8:
        return "pink"
    return "brown" if name == "orange" and lightness < 0.35 else name


def styled(words: str, styles: Iterable[str]) -> str:
    return f"⟦{' '.join(styles)}: {words}⟧"


def with_readings_in_brackets(text: str) -> str:
    """Rewrite ⟦駅《えき》⟧ as 駅(えき)."""
    if "》⟧" not in text:
        return text
    return re.sub("⟦((?:[^⟦⟧《》]|⟦[^⟦⟧]*⟧)*+)《([^⟦⟧《》]*)》⟧", r"\1(\2)", text)


def unstyled(text: str) -> str:
    """Remove underlining and colour, and put each reading in brackets after its word."""
    return with_readings_in_brackets(STYLED.sub(r"\g<words>", text)) if "⟦" in text else text
