from typing import Annotated, Literal

from deeptutor_mcp.catalog.call import Call
from deeptutor_mcp.catalog.constraints import about
from deeptutor_mcp.catalog.tool import JsonObject, Toolset
from deeptutor_mcp.tools.support.params import Id

books = Toolset("books")

BookId = Annotated[Id, about("From list_books")]
CaptureStatus = Literal["captured", "drafted", "pending_confirmation", "approved", "delivered", "imported", "rejected"]


@books.read("List books")
async def list_books(call: Call) -> JsonObject:
    """List the books made in DeepTutor. Uploads are in list_reading_materials."""
    return await call.api.get("/api/books")


@books.read("Get a book's contents")
async def get_book_spine(call: Call, book_id: BookId) -> JsonObject:
    """Read a book's chapters, with their objectives and page_ids."""
    return await call.api.get("/api/books/{}/spine", book_id)


@books.read("Get a book page")
async def get_book_page(
    call: Call, book_id: BookId, page_id: Annotated[Id, about("From get_book_spine")]
) -> JsonObject:
    """Read one page of a book, to teach from it."""
    return await call.api.get("/api/books/{}/pages/{}", book_id, page_id)


@books.read("List a book's captures")
async def list_book_learning_captures(call: Call, book_id: BookId, status: CaptureStatus | None = None) -> JsonObject:
    """List what the learner saved from a book."""
    return await call.api.get("/api/books/{}/learning-captures", book_id, status=status)
