"""Parameter types that toolsets share. Where DeepTutor would cut a text silently, its limit is the limit here."""

import re
from typing import Annotated

from pydantic import AfterValidator, Field

from deeptutor_mcp.catalog.constraints import NotBlank, Stripped, about, clamped
from deeptutor_mcp.settings.values import check_timezone
from deeptutor_mcp.upstream.api import check_id

MAX_OFFSET = 10**9


def _row_number(text: str) -> str:
    if not (text.isascii() and text.isdigit()):
        raise ValueError("must be the row's numeric id, such as 12")
    return text


def _entry_id(text: str) -> str:
    """DeepTutor's number for an entry, or an id that a study tool has given out."""
    if not re.fullmatch(r"[0-9]+|(c|m|q|local)-[0-9a-f]+", text):
        raise ValueError("must be the row's numeric id, such as 12, or a card's id")
    return text


Id = Annotated[str, Field(max_length=200), Stripped, AfterValidator(check_id)]
RowId = Annotated[str, Field(max_length=18), Stripped, AfterValidator(_row_number)]
Label = Annotated[str, Field(max_length=200)]
Text = Annotated[str, Field(max_length=20_000)]
SearchText = Annotated[str, Field(max_length=1000), NotBlank]
Revision = Annotated[int, Field(ge=0, le=10**9)]

CourseId = Annotated[Id, about("From list_courses")]
NotebookId = Annotated[Id, about("From list_notebooks")]
PathId = Annotated[Id, about("From list_mastery_paths")]
PointId = Annotated[Label, NotBlank, Stripped, about("From get_mastery_path; id or name")]
EntryId = Annotated[str, Field(max_length=18), Stripped, AfterValidator(_entry_id), about("From list_question_entries")]

TimeZone = Annotated[str, Field(max_length=64), Stripped, AfterValidator(check_timezone), about("IANA name")]
Limit = Annotated[int, clamped(1, 100), about("1-100")]
Offset = Annotated[int, clamped(0, MAX_OFFSET)]
MaxChars = Annotated[int, clamped(1, 24_000), about("1-24000")]
