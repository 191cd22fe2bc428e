"""What the service asks of the document worker. The result takes the place of the file."""

from dataclasses import dataclass
from pathlib import Path

from deeptutor_mcp.material.running import run_worker
from deeptutor_mcp.material.serving import serve_one_job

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
    return await run_worker(f"{__package__}.jobs", path.parent, Job(suffix, title), str)


async def draw_page(path: Path, page: int) -> None:
    await run_worker(f"{__package__}.jobs", path.parent, Job(".pdf", page=page), str)


def outcome_of(job: Job, path: Path) -> str:
    """The file's suffix afterwards. Each kind's libraries are loaded only for it."""
    if job.suffix != ".pdf":
        from deeptutor_mcp.material.documents.texts import rewrite_as_utf_8

        return rewrite_as_utf_8(path, job.suffix)
    from deeptutor_mcp.material.documents.pdfs import give_title, page_as_image

    if job.page is None:
        give_title(path, job.title)
    else:
        path.write_bytes(page_as_image(path, job.page))
    return job.suffix


if __name__ == "__main__":
    serve_one_job(Job, outcome_of)
