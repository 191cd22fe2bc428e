"""The worker that makes a document fit for DeepTutor, or draws a page of a PDF. Its result replaces the file."""

import html
import io
import re
from contextlib import suppress
from itertools import groupby
from pathlib import Path

import pypdfium2
from bs4 import BeautifulSoup
from markdownify import MarkdownConverter
from pypdf import PdfReader, PdfWriter
from pypdf.errors import DependencyError, PyPdfError

from deeptutor_mcp.material.documents.jobs import MAX_IMAGE_BYTES, DocumentJob
from deeptutor_mcp.material.formats import decoded
from deeptutor_mcp.material.reasons import Reason, UnusableFileError
from deeptutor_mcp.material.serving import serve_one_job

_CUE = re.compile(r"(?m)^(?P<minute>(?:\d+:)?\d+):\d+[.,]\d+ +--> .*\n(?P<words>(?:.+\n?)*)")
_MARKUP_IN_CUE = re.compile(r"</?[\w.:]+( [^<>]*)?>|\{\\[^}]*\}")
# Pasted subtitles have no suffix, and are known by how they start.
_START_OF_SUBTITLES = re.compile(r"\s*(WEBVTT\b|1\s+[\d:]+,\d+ --> )")

# A page is drawn at the first of these sizes that gives a small enough file.
LONGER_SIDE_PIXELS = (1600, 1400, 1200, 1000, 800, 500, 250)


def rewrite_as_utf_8(path: Path, suffix: str) -> str:
    """Rewrite the file as plain text or Markdown in UTF-8, and return its new suffix.

    A file that needs no conversion keeps its exact bytes, because DeepTutor recognises a known file by them.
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
    """Turn SRT or WebVTT subtitles into plain text, with a paragraph for each minute."""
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


def set_title(path: Path, title: str) -> None:
    """Replace the title that a PDF has, by appending the change to the file. A PDF with no title is left alone.

    DeepTutor shows a PDF's own title, which is often "untitled", and has no way to change it.
    """
    # Whether a damaged or locked file can be read is for DeepTutor to say.
    with (
        suppress(PyPdfError, DependencyError, ValueError, LookupError, TypeError, AttributeError),
        path.open("rb") as file,
    ):
        reader = PdfReader(file)
        if reader.is_encrypted or not reader.metadata or (reader.metadata.title or "").strip() in ("", title):
            return
        writer = PdfWriter(reader, incremental=True)
        writer.add_metadata({"/Title": title})
        titled = path.with_name("titled")
        writer.write(titled)
        titled.replace(path)


def page_as_image(path: Path, number: int) -> bytes:
    try:
        page = pypdfium2.PdfDocument(path)[number - 1]
    except (pypdfium2.PdfiumError, IndexError):
        raise UnusableFileError(Reason.DAMAGED) from None
    for length in LONGER_SIDE_PIXELS:
        image = io.BytesIO()
        page.render(scale=length / max(page.get_size())).to_pil().save(image, "WEBP", quality=55)
        if image.tell() <= MAX_IMAGE_BYTES:
            break
    return image.getvalue()


def _do_job(job: DocumentJob, path: Path) -> list[str]:
    """Do the job, and return a list that holds only the file's new suffix."""
    if job.suffix != ".pdf":
        return [rewrite_as_utf_8(path, job.suffix)]
    if job.page is None:
        set_title(path, job.title)
    else:
        path.write_bytes(page_as_image(path, job.page))
    return [job.suffix]


if __name__ == "__main__":
    serve_one_job(_do_job)
