"""What the service asks of the document worker."""

from dataclasses import dataclass
from pathlib import Path

from deeptutor_mcp.material.running import run_worker

# A page and its text must fit into one result, which Claude limits to about 150,000 characters.
MAX_IMAGE_BYTES = 90_000
IMAGE_TYPE = "image/webp"


@dataclass
class DocumentJob:
    suffix: str
    title: str = ""
    # The page to draw, counted from 1. With no page, the job is to prepare the document.
    page: int | None = None


async def prepare_document(path: Path, suffix: str, title: str) -> str:
    """Rewrite a document so that DeepTutor reads it rightly, and return its new suffix."""
    (new_suffix,) = await run_worker(f"{__package__}.worker", path.parent, DocumentJob(suffix, title), str)
    return new_suffix


async def draw_page(path: Path, page: int) -> None:
    """Replace a PDF with a picture of one of its pages."""
    await run_worker(f"{__package__}.worker", path.parent, DocumentJob(".pdf", page=page), str)
