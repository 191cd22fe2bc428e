"""The catalog: one file per toolset."""

from deeptutor_mcp.catalog.rights import Catalog
from deeptutor_mcp.tools.books import books
from deeptutor_mcp.tools.conversation import conversation
from deeptutor_mcp.tools.courses import courses
from deeptutor_mcp.tools.history import history
from deeptutor_mcp.tools.knowledge import knowledge
from deeptutor_mcp.tools.mastery import mastery
from deeptutor_mcp.tools.memory import memory
from deeptutor_mcp.tools.notebooks import notebooks
from deeptutor_mcp.tools.planning import planning
from deeptutor_mcp.tools.practice import practice
from deeptutor_mcp.tools.questions import questions
from deeptutor_mcp.tools.reading import reading
from deeptutor_mcp.tools.search import searching
from deeptutor_mcp.tools.status import status
from deeptutor_mcp.tools.study import study_loop

TOOLSETS = (
    study_loop,
    planning,
    status,
    searching,
    courses,
    mastery,
    questions,
    practice,
    books,
    reading,
    notebooks,
    knowledge,
    history,
    memory,
    conversation,
)
TOOLS = tuple(tool for toolset in TOOLSETS for tool in toolset.tools)

# For clients that do better with a short list. At most 35 tools, with the toolset of the same name.
STUDY_PRESET = (
    *(tool.name for tool in planning.tools),
    "search",
    "fetch",
    "list_mastery_paths",
    "get_mastery_path",
    "create_mastery_path",
    "list_question_entries",
    "practice_queue",
    "record_practice_review",
    "list_knowledge_bases",
    "search_vector_knowledge",
)

CATALOG = Catalog(TOOLS, {"study": STUDY_PRESET})
