import pytest

from deeptutor_mcp.material.decks.jobs import ReadJob, join_parts
from deeptutor_mcp.material.decks.worker import read_file


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    """Reads a file's content as the worker does, but in this process."""
    path = tmp_path_factory.mktemp("deck") / "file"

    def read(content, suffix=".csv", **options):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return join_parts(read_file(path, ReadJob(suffix, **options)))

    return read
