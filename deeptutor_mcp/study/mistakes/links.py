"""A mistake whose knowledge point cannot be looked up yet."""

from deeptutor_mcp.study.context import Study
from deeptutor_mcp.study.inputs import NewMistake
from deeptutor_mcp.study.ledger.outbox import Lane, enqueue
from deeptutor_mcp.study.model import Item


def link_later(study: Study, mistake: Item, sent: NewMistake) -> None:
    """Queue the mistake's link to a point while DeepTutor is away. The mistake is saved either way."""
    if (sent.path_id or sent.knowledge_point_id) and not mistake.point_id:
        names = {"path": sent.path_id, "point": sent.knowledge_point_id}
        enqueue(study.book, "find_points", f"points of item {mistake.id}", Lane.PROMPT, item=mistake.id, **names)
