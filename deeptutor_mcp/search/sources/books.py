from functools import partial

from deeptutor_mcp.catalog.call import Call
from deeptutor_mcp.search.attachments import NOT_ATTACHED, attached
from deeptutor_mcp.search.sources.indexed import Container, search_containers
from deeptutor_mcp.search.sources.source import Item, SourceResults, link, not_ours


class Books:
    kind = "book"
    tool = "get_book_page"

    async def search(self, call: Call, results: SourceResults) -> None:
        async def read(book_id: str) -> list[Item]:
            return [await _book(call, book_id)]

        books = (await call.api.get("/api/books"))["books"]
        stamps = {each["id"]: [each.get(name) for name in ("updated_at", "revision", "title")] for each in books}
        shown = stamps.keys() if call.may_use(self.tool) or not books else await attached(call, "book")
        if stamps.keys() - shown:
            results.note_gap(NOT_ATTACHED.format("Books"))
        containers = [Container(each, stamp, partial(read, each), each in shown) for each, stamp in stamps.items()]
        await search_containers(call, results, containers)

    async def fetch(self, call: Call, book_id: str) -> Item:
        if not (call.may_use(self.tool) or book_id in await attached(call, "book")):
            raise not_ours(self.kind)
        return await _book(call, book_id)


async def _book(call: Call, book_id: str) -> Item:
    # Opening the book itself would resume its generation, which calls the model.
    text = await call.api.get_text("/api/books/{}/export", book_id)
    title = text.partition("\n")[0].removeprefix("# ")
    return Item((book_id,), title, text, link("/learning/books/{}", book_id), {"book_id": book_id})
