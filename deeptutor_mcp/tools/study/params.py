"""Parameter types that the study tools share."""

from typing import Annotated, Literal

from pydantic import Field

from deeptutor_mcp.catalog.constraints import NotBlank, about
from deeptutor_mcp.study.inputs import MAX_SUBJECT_CHARS, CardName, NewCard, OneLine

SubjectName = Annotated[str, Field(max_length=MAX_SUBJECT_CHARS), OneLine]
SessionId = Annotated[str, Field(max_length=100), NotBlank, OneLine]
Ahead = Annotated[bool, about("After the due cards, add ones not yet due, weakest first")]
Cards = Annotated[list[NewCard], Field(max_length=100)]
CardNames = Annotated[list[CardName], Field(max_length=20)]
GoalField = Literal[
    "goal", "deadline", "mission", "phases", "milestones", "benchmark_weekday", "rules", "end_words", "course_id",
    "path_id", "new_cards_per_day", "minutes_per_day", "days_off", "topic_weights", "timezone", "retention",
    "target_score",
]  # fmt: skip
