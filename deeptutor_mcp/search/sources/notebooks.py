from typing import Any

from deeptutor_mcp.catalog.call import Call
from deeptutor_mcp.search.sources.source import Item, SourceResults, gone, labelled, link
from deeptutor_mcp.study.store.formats import parse_record
from deeptutor_mcp.upstream.verbatim import as_written


class Notebooks:
    kind = "note"
    tool = "get_notebook"

    async def search(self, call: Call, results: SourceResults) -> None:
        async def read(listed: dict[str, Any]) -> None:
            for item in await _records(call, listed["id"]):
                if item.metadata.get("study_record") not in ("bookkeeping", "activity"):
                    await results.consider(item)

        await results.read_each((await call.api.get("/api/notebooks"))["notebooks"], read)

    async def fetch(self, call: Call, notebook_id: str, record_id: str) -> Item:
        for item in await _records(call, notebook_id):
            if item.key[1] == record_id:
                return item
        raise gone()


async def _records(call: Call, notebook_id: str) -> list[Item]:
    notebook = await call.api.get("/api/notebooks/{}", notebook_id)
    return [
        Item(
            (notebook_id, record["id"]),
            f"{record['title']} ({notebook['name']})",
            _text_of(record),
            link("/notebooks/{}#{}", notebook_id, record["id"]),
            {"notebook_id": notebook_id, "record_id": record["id"]}
            | ({"study_record": ours.kind} if (ours := parse_record(record)) else {}),
        )
        for record in reversed(notebook["records"])
    ]


def _text_of(record: dict[str, Any]) -> str:
    heading = labelled(asked=record["user_query"], summary=as_written(record.get("summary") or ""))
    return f"{heading}\n\n{record['output']}".strip()
