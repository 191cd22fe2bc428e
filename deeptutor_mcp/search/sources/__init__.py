"""What `search` looks through and `fetch` reads: a source for each kind of item."""

from deeptutor_mcp.search.sources.conversations import Conversations
from deeptutor_mcp.search.sources.knowledge import Knowledge
from deeptutor_mcp.search.sources.library import Books, Paths, Readings
from deeptutor_mcp.search.sources.notebooks import Notebooks
from deeptutor_mcp.search.sources.questions import Questions
from deeptutor_mcp.search.sources.source import Source

SOURCES: tuple[Source, ...] = (Knowledge(), Notebooks(), Questions(), Readings(), Books(), Paths(), Conversations())
