"""The worker that prepares one document, or draws one page."""

from pathlib import Path

from deeptutor_mcp.material.documents.jobs import Job
from deeptutor_mcp.material.serving import serve_one_job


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
