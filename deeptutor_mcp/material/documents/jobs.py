"""The two jobs of the document worker, which runs this module. A job's result takes the place of the learner's file."""

from dataclasses import dataclass
from pathlib import Path

from deeptutor_mcp.material.running import run_worker
from deeptutor_mcp.material.serving import serve_one_job

# A page and its text must fit into one result, which Claude limits to about 150,000 characters.
MAX_IMAGE_BYTES = 90_000
IMAGE_TYPE = "image/webp"


@dataclass
class Job:
    suffix: str
    title: str = ""
    # The page to draw, counted from 1. With no page, the job is to prepare the document.
    page: int | None = None


async def prepare_document(path: Path, suffix: str, title: str) -> str:
    """Rewrite a document so that DeepTutor reads it rightly, and return its new suffix."""
    (new_suffix,) = await run_worker(__name__, path.parent, Job(suffix, title), str)
    return new_suffix


async def draw_page(path: Path, page: int) -> None:
    """Replace a PDF with a picture of one of its pages."""
    await run_worker(__name__, path.parent, Job(".pdf", page=page), str)


def _do_job(job: Job, path: Path) -> list[str]:
    """Do the job in the worker, loading only the libraries for that kind of file. The outcome is the new suffix."""
    if job.suffix != ".pdf":
        from deeptutor_mcp.material.documents.texts import rewrite_as_utf_8

        return [rewrite_as_utf_8(path, job.suffix)]
    from deeptutor_mcp.material.documents.pdfs import page_as_image, set_title

    if job.page is None:
        set_title(path, job.title)
    else:
        path.write_bytes(page_as_image(path, job.page))
    return [job.suffix]


if __name__ == "__main__":
    serve_one_job(_do_job)
