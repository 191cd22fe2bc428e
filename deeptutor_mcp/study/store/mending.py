"""Changes a subject's notebook as a whole: its name, its aliases, and moving its records into another."""

from collections.abc import Sequence

from deeptutor_mcp.study.store.formats import Bookkeeping, with_aliases, without_marks
from deeptutor_mcp.study.store.notebooks import Notebook, read_contents
from deeptutor_mcp.study.store.subject import Study


async def save_names(study: Study, name: str, aliases: Sequence[str]) -> None:
    subject, notebook = study.subject, study.subject.notebook
    assert notebook
    description = with_aliases(notebook.description, aliases)
    if (name, description) != (notebook.name, notebook.description):
        await study.api.put_unread("/api/notebooks/{}", notebook.id, body={"name": name, "description": description})
        subject.name = notebook.name = name
        notebook.description, subject.confirmed_at, subject.is_latest = description, None, True


async def move_records(source: Notebook, target: Study) -> int:
    """Move ours, and return how many. Each is the target's before it moves, so that a second attempt finds it."""
    api, home = target.api, target.subject.notebook
    assert home
    target.subject.confirmed_at, moved = None, 0
    for record in (await read_contents(api, source)).records:
        if isinstance(record.data, Bookkeeping):
            await api.delete("/api/notebooks/{}/records/{}", source.id, record.id)
            continue
        origin = record.data.first_subject or record.data.subject
        data = record.data.model_copy(update={"subject": target.subject.id, "first_subject": origin})
        await api.put("/api/notebooks/{}/records/{}", source.id, record.id, body={"metadata": data.as_metadata()})
        body = {"target_notebook_id": home.id}
        await api.post("/api/notebooks/{}/records/{}/actions/move", source.id, record.id, body=body)
        moved += 1
    return moved


async def retire(study: Study, notebook_id: str) -> bool:
    """Delete a merged subject's notebook. True if it stays, as a plain one, because the learner has notes in it."""
    notebook = await study.api.get("/api/notebooks/{}", notebook_id)
    if notebook["records"]:
        body = {"description": without_marks(notebook["description"])}
        await study.api.put_unread("/api/notebooks/{}", notebook_id, body=body)
    else:
        await study.api.delete("/api/notebooks/{}", notebook_id)
    return bool(notebook["records"])
