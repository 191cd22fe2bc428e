"""Changes mistakes in place, so that their reviews stay with them."""

from collections.abc import Sequence
from dataclasses import replace

from deeptutor_mcp.errors import Code, ToolError, shown
from deeptutor_mcp.study.mistakes.labels import Labels
from deeptutor_mcp.study.mistakes.links import Links
from deeptutor_mcp.study.store import bank
from deeptutor_mcp.study.store.entries import Mistake
from deeptutor_mcp.study.store.subject import Study
from deeptutor_mcp.text.likeness import distinct, is_alike

MAX_LABELS_LISTED = 15


async def relabel(study: Study, mistakes: list[Mistake], label: str) -> list[Mistake]:
    """Give mistakes that share a label another, or none."""
    labels, saved = Labels(study), []
    await labels.unfile(mistakes)
    for mistake in mistakes:
        changed = replace(mistake, notes=replace(mistake.notes, misconception=label))
        saved.append(await bank.save_mistake(study, changed))
    return saved


async def file_all(study: Study, mistakes: Sequence[Mistake]) -> None:
    labels = Labels(study)
    for mistake in mistakes:
        if mistake.notes.misconception:
            await labels.file(replace(mistake, category_ids=()), [])


async def rename_misconception(study: Study, old: str, new: str, *, is_retry: bool) -> dict[str, object]:
    """A label that exists already takes these mistakes in, and keeps its spelling."""
    mistakes = await bank.mistakes(study)
    moving = [each for each in mistakes if is_alike(each.notes.misconception, old)]
    staying = [each for each in mistakes if each not in moving and is_alike(each.notes.misconception, new)]
    if not (moving or (is_retry and staying)):
        known = distinct(filter(None, (each.notes.misconception for each in mistakes)))[:MAX_LABELS_LISTED]
        message = f"There is no misconception {shown(old)}. The labels are: {', '.join(map(shown, known)) or 'none'}."
        raise ToolError(Code.NOT_FOUND, message, "rename_misconception")
    label = staying[0].notes.misconception if staying else new
    moved = await relabel(study, moving, label) if moving else []
    # An attempt that was cut off may have relabelled some and not filed them.
    await file_all(study, [*moved, *(staying if is_retry else ())])
    return {"label": label, "renamed": len(moved), "merged_with": len(staying)}


async def move_mistakes(mistakes: Sequence[Mistake], target: Study) -> list[Mistake]:
    """They count for the target's course from now on."""
    links, moved = Links(target), []
    await target.ensure_notebook()
    for mistake in mistakes:
        conversation = await links.conversation_for(mistake.point[0])
        moved.append(await bank.save_mistake(target, replace(mistake, conversation_id=conversation), target.subject))
    return moved
