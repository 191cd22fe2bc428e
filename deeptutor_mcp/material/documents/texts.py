"""Text as DeepTutor can take it. It would misread most encodings, and store a web page or subtitles as their source."""

import html
import re
from itertools import groupby
from pathlib import Path

from bs4 import BeautifulSoup
from markdownify import MarkdownConverter

from deeptutor_mcp.material.formats import decoded
from deeptutor_mcp.material.reasons import Reason, UnusableFileError

_CUE = re.compile(r"(?m)^(?P<minute>(?:\d+:)?\d+):\d+[.,]\d+ +--> .*\n(?P<words>(?:.+\n?)*)")
# Pasted ones have no suffix to go by.
_START_OF_SUBTITLES = re.compile(r"\s*(WEBVTT\b|1\s+[\d:]+,\d+ --> )")


def rewrite_as_utf_8(path: Path, suffix: str) -> str:
    """Returns its new suffix. A clean file keeps its bytes, by which DeepTutor knows it."""
    if (content := decoded(path.read_bytes())) is None:
        raise UnusableFileError(Reason.UNUSABLE_KIND)
    text = content.text.removeprefix("\ufeff")
    if suffix in (".srt", ".vtt") or _START_OF_SUBTITLES.match(text):
        text, suffix = _spoken_in(re.sub("\r\n?", "\n", text)), ".txt"
    elif suffix in (".html", ".htm", ".xhtml") or (suffix == ".txt" and re.match(r"(?i)\s*<(!doctype )?html\b", text)):
        text, suffix = _as_markdown(text), ".md"
    if not text.strip():
        raise UnusableFileError(Reason.EMPTY)
    path.write_bytes(text.encode(errors="replace"))
    return suffix


def _as_markdown(page: str) -> str:
    soup = BeautifulSoup(page, "html.parser")
    for element in soup.find_all(["head", "nav", "noscript", "svg", "template"]):
        element.extract()
    converter = MarkdownConverter(
        heading_style="ATX", strip=["a", "img"], escape_asterisks=False, escape_underscores=False
    )
    return re.sub(r"\n{3,}", "\n\n", converter.convert_soup(soup)).strip() + "\n"


def _spoken_in(subtitles: str) -> str:
    """A paragraph for each minute. Captions that roll say each line twice."""
    paragraphs, last = [], ""
    for minute, cues in groupby(_CUE.finditer(subtitles), key=lambda cue: cue["minute"]):
        lines = []
        for line in (line for cue in cues for line in cue["words"].split("\n")):
            if (said := html.unescape(re.sub(r"</?[\w.:]+( [^<>]*)?>|\{\\[^}]*\}", "", line)).strip()) and said != last:
                lines.append(last := said)
        paragraphs.append(f"[{minute}:00] {' '.join(lines)}")
    return "\n\n".join(paragraphs) + "\n"
