from typing import Any

from deeptutor_mcp.catalog.call import Call
from deeptutor_mcp.search.sources.source import Item, SourceResults, link


class Books:
    kind = "book"
    tool = "get_book_page"

    async def search(self, call: Call, results: SourceResults) -> None:
        async def read(book: dict[str, Any]) -> None:
            await results.consider(await self.fetch(call, book["id"]))

        await results.read_each((await call.api.get("/api/books"))["books"], read)

    async def fetch(self, call: Call, book_id: str) -> Item:
        # Opening the book itself would resume its generation, which calls the model.
        text = await call.api.get_text("/api/books/{}/export", book_id)
        title = text.partition("\n")[0].removeprefix("# ")
        return Item((book_id,), title, text, link("/learning/books/{}", book_id), {"book_id": book_id})
