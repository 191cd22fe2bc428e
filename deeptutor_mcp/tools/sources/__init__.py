"""What `search` looks through and `fetch` reads, one file for each kind of item."""

from deeptutor_mcp.tools.sources.books import Books
from deeptutor_mcp.tools.sources.conversations import Conversations
from deeptutor_mcp.tools.sources.knowledge import Knowledge
from deeptutor_mcp.tools.sources.notebooks import Notebooks
from deeptutor_mcp.tools.sources.paths import Paths
from deeptutor_mcp.tools.sources.questions import Questions
from deeptutor_mcp.tools.sources.readings import Readings
from deeptutor_mcp.tools.sources.source import Source

SOURCES: tuple[Source, ...] = (Knowledge(), Notebooks(), Questions(), Readings(), Books(), Paths(), Conversations())
