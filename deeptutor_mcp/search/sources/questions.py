from typing import Any

from deeptutor_mcp.catalog.call import Call
from deeptutor_mcp.search.sources.source import Item, SourceResults, labelled, link

PER_TERM = 100


class Questions:
    kind = "question"
    tool = "list_question_entries"

    async def search(self, call: Call, results: SourceResults) -> None:
        seen = set()
        for needle in results.query.needles:
            listing = await call.api.get("/api/question-notebook/entries", search=needle, limit=PER_TERM)
            if listing["total"] > PER_TERM:
                results.note_gap(f"For a common word, only its latest {PER_TERM} questions were searched.")
            for entry in listing["items"]:
                if entry["id"] not in seen:
                    seen.add(entry["id"])
                    await results.consider(_item(entry))

    async def fetch(self, call: Call, entry_id: str) -> Item:
        return _item(await call.api.get("/api/question-notebook/entries/{}", entry_id))


def _item(entry: dict[str, Any]) -> Item:
    details = labelled(
        options="; ".join(f"{letter}. {text}" for letter, text in entry["options"].items()),
        learner_answered=entry["user_answer"],
        correct_answer=entry["correct_answer"],
        explanation=entry["explanation"],
    )
    return Item(
        (str(entry["id"]),),
        entry["question"],
        f"{entry['question']}\n\n{details}".strip(),
        link("/learning/practice?question={}", entry["id"]),
        {"entry_id": str(entry["id"]), "result": entry["result"]},
    )
