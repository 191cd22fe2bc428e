"""Rewrites a text file for DeepTutor, which would misread most encodings and keep the markup of pages and subtitles."""

import html
import re
from itertools import groupby
from pathlib import Path

from bs4 import BeautifulSoup
from markdownify import MarkdownConverter

from deeptutor_mcp.material.formats import decoded
from deeptutor_mcp.material.reasons import Reason, UnusableFileError

_CUE = re.compile(r"(?m)^(?P<minute>(?:\d+:)?\d+):\d+[.,]\d+ +--> .*\n(?P<words>(?:.+\n?)*)")
_MARKUP_IN_CUE = re.compile(r"</?[\w.:]+( [^<>]*)?>|\{\\[^}]*\}")
# Pasted subtitles have no suffix, and are known by how they start.
_START_OF_SUBTITLES = re.compile(r"\s*(WEBVTT\b|1\s+[\d:]+,\d+ --> )")


def rewrite_as_utf_8(path: Path, suffix: str) -> str:
    """Rewrite the file as plain text or Markdown in UTF-8, and return its new suffix.

    A file that is so already keeps its bytes, by which DeepTutor recognises it.
    """
    content = decoded(path.read_bytes())
    if content is None:
        raise UnusableFileError(Reason.UNUSABLE_KIND)
    text = content.text.removeprefix("\ufeff")
    if suffix in (".srt", ".vtt") or _START_OF_SUBTITLES.match(text):
        text = _transcript_of(re.sub("\r\n?", "\n", text))
        suffix = ".txt"
    elif suffix in (".html", ".htm", ".xhtml") or (suffix == ".txt" and re.match(r"(?i)\s*<(!doctype )?html\b", text)):
        text = _as_markdown(text)
        suffix = ".md"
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


def _transcript_of(subtitles: str) -> str:
    """Write what is said, in a paragraph for each minute."""
    paragraphs = []
    previous_line = ""
    for minute, cues in groupby(_CUE.finditer(subtitles), key=lambda cue: cue["minute"]):
        lines = []
        for source in "\n".join(cue["words"] for cue in cues).split("\n"):
            line = html.unescape(_MARKUP_IN_CUE.sub("", source)).strip()
            # Captions that roll up the screen have each line twice.
            if line and line != previous_line:
                lines.append(line)
                previous_line = line
        paragraphs.append(f"[{minute}:00] {' '.join(lines)}")
    return "\n\n".join(paragraphs) + "\n"
