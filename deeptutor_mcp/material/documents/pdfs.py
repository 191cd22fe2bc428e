"""Sets a PDF's title, and draws its pages as pictures."""

import io
from contextlib import suppress
from pathlib import Path

import pypdfium2
from pypdf import PdfReader, PdfWriter
from pypdf.errors import DependencyError, PyPdfError

from deeptutor_mcp.material.documents.jobs import MAX_IMAGE_BYTES
from deeptutor_mcp.material.reasons import Reason, UnusableFileError

# Lengths for a page's longer side, in pixels. The first that gives a small enough file is taken.
LENGTHS = (1600, 1400, 1200, 1000, 800, 500, 250)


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
    for length in LENGTHS:
        image = io.BytesIO()
        page.render(scale=length / max(page.get_size())).to_pil().save(image, "WEBP", quality=55)
        if image.tell() <= MAX_IMAGE_BYTES:
            break
    return image.getvalue()
