from deeptutor_mcp.catalog.call import Call
from deeptutor_mcp.search.sources.source import MAX_READS, Item, SourceResults, link
from deeptutor_mcp.upstream.api import paged_through

PER_TERM = 30


class Conversations:
    kind = "conversation"
    tool = "get_deeptutor_session"

    async def search(self, call: Call, results: SourceResults) -> None:
        async def read(session_id: str) -> None:
            await results.consider(await self.fetch(call, session_id))

        candidates: dict[str, None] = {}
        for needle in results.query.needles:
            found = await call.api.get("/api/sessions/search", q=needle, limit=PER_TERM)
            if found["total"] > PER_TERM:
                results.note_gap(f"For a common word, only its latest {PER_TERM} conversations were searched.")
            candidates |= dict.fromkeys(session["session_id"] for session in found["sessions"])
        await results.read_each([*candidates], read)
        # DeepTutor's own search leaves imported conversations out.
        imported = await paged_through(
            lambda **page: call.api.get("/api/imports/chat-history", **page), "sessions", MAX_READS + 1
        )
        await results.read_each([session["session_id"] for session in imported["sessions"]], read)

    async def fetch(self, call: Call, session_id: str) -> Item:
        session = await call.api.get("/api/sessions/{}", session_id)
        spoken = (each for each in session["messages"] if each["role"] in ("user", "assistant"))
        text = "\n\n".join(f"{message['role']}: {message['content']}" for message in spoken)
        return Item((session_id,), session["title"], text, link("/chat/{}", session_id), {"session_id": session_id})
