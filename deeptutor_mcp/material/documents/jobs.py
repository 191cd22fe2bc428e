"""What the service asks of the document worker. The result takes the place of the file."""

from dataclasses import dataclass
from pathlib import Path

from deeptutor_mcp.material.running import run_worker

# So that a page and its text fit into one result, which Claude limits to about 150,000 characters.
MAX_IMAGE_BYTES = 90_000
IMAGE_TYPE = "image/webp"


@dataclass
class Job:
    suffix: str
    title: str = ""
    # From 1. With it, the job is to draw that page.
    page: int | None = None


async def prepare_document(path: Path, suffix: str, title: str) -> str:
    """Returns the suffix that it has now."""
    return await run_worker(f"{__package__}.worker", path.parent, Job(suffix, title), str)


async def draw_page(path: Path, page: int) -> None:
    await run_worker(f"{__package__}.worker", path.parent, Job(".pdf", page=page), str)
