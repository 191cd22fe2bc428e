"""What `search` looks through and `fetch` reads: a source for each kind of item."""

from deeptutor_mcp.search.sources import conversations, knowledge, library, notebooks, questions
from deeptutor_mcp.search.sources.source import Source

SOURCES = (
    Source("knowledge", "search_vector_knowledge", knowledge.search_in, knowledge.fetch),
    Source("note", "get_notebook", notebooks.search_in, notebooks.fetch, has_study_items=True),
    Source(questions.KIND, "list_question_entries", questions.search_in, questions.fetch),
    Source("reading", "get_reading_unit", library.search_readings, library.fetch_reading, has_study_items=True),
    Source("book", "get_book_page", library.search_books, library.fetch_book, has_study_items=True),
    Source("path", "get_mastery_path", library.search_paths, library.fetch_path),
    Source("conversation", "get_deeptutor_session", conversations.search_in, conversations.fetch, has_study_items=True),
)
