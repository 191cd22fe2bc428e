"""How much each knowledge point counts in the exam."""

from collections.abc import Mapping, Sequence

from deeptutor_mcp.courses.model import MasteryPath
from deeptutor_mcp.study.model import PointKey
from deeptutor_mcp.text.likeness import normal


def points_named(topic: str, paths: Sequence[MasteryPath]) -> list[PointKey]:
    """A topic is a module, a point or a whole path, by its name or id."""

    def is_it(*names: str) -> bool:
        return normal(topic) in map(normal, names)

    modules = [(path, module) for path in paths for module in path.modules]
    return (
        [(path.id, point.id) for path, module in modules if is_it(module.name, module.id) for point in module.points]
        or [(path.id, point.id) for path in paths for point in path.points if is_it(point.name, point.id)]
        or [(path.id, point.id) for path in paths if is_it(path.name, path.id) for point in path.points]
    )


def shares_of(paths: Sequence[MasteryPath], topic_weights: Mapping[str, float] | None) -> dict[PointKey, float]:
    """Each point's share, adding up to 1. Points that the weights leave out share what is left."""
    keys = [(path.id, point.id) for path in paths for point in path.points]
    topics = [
        (points, weight) for topic, weight in (topic_weights or {}).items() if (points := points_named(topic, paths))
    ]
    total = sum(weight for _, weight in topics)
    weights: dict[PointKey, float] = {}
    # A point's own weight comes before its module's.
    for points, weight in sorted(topics, key=lambda topic: -len(topic[0])):
        weights |= dict.fromkeys(points, weight / len(points))
    others = [key for key in keys if key not in weights]
    # They may have been given as shares of 1.
    left = max(0, (1 if total <= 1 else 100) - total)
    weights |= {key: left / len(others) for key in others}
    whole = sum(weights.values())
    return {key: weights[key] / whole if whole else 1 / len(keys) for key in keys}
