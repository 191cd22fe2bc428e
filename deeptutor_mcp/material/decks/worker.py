"""The worker that reads or writes one deck."""

from pathlib import Path

from deeptutor_mcp.material.decks.jobs import Job, Outcome
from deeptutor_mcp.material.decks.reading import read_file, require_anki
from deeptutor_mcp.material.serving import serve_one_job


def outcome_of(job: Job, path: Path) -> Outcome:
    if job.read:
        return read_file(path, job.read)
    assert job.write
    require_anki()
    from deeptutor_mcp.material.decks.anki_engine.writing import write_package

    write_package(path, job.write)
    return Outcome()


if __name__ == "__main__":
    serve_one_job(Job, outcome_of)
