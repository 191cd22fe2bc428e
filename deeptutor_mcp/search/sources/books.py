from functools import partial

from deeptutor_mcp.catalog.call import Call
from deeptutor_mcp.search.sources.indexed import Container, search_containers
from deeptutor_mcp.search.sources.source import Item, SourceResults, link


class Books:
    kind = "book"
    tool = "get_book_page"

    async def search(self, call: Call, results: SourceResults) -> None:
        async def read(book_id: str) -> list[Item]:
            return [await self.fetch(call, book_id)]

        books = (await call.api.get("/api/books"))["books"]
        stamps = {each["id"]: [each.get(name) for name in ("updated_at", "revision", "title")] for each in books}
        await search_containers(call, results, [Container(*each, partial(read, each[0])) for each in stamps.items()])

    async def fetch(self, call: Call, book_id: str) -> Item:
        # Opening the book itself would resume its generation, which calls the model.
        text = await call.api.get_text("/api/books/{}/export", book_id)
        title = text.partition("\n")[0].removeprefix("# ")
        return Item((book_id,), title, text, link("/learning/books/{}", book_id), {"book_id": book_id})
