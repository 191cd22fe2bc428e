"""A tool that uses another toolset's data is named in the manual."""

import json
import re

from deeptutor_mcp.tools import TOOLS
from tests.support.service import ROOT

# The toolset that each family of DeepTutor's routes belongs to. The first match counts.
OWNERS = {
    "question-notebook/practice": "practice",
    "question-notebook": "questions",
    "mastery-paths": "mastery",
    "courses": "courses",
    "books": "books",
    "reading": "reading",
    "notebooks": "notebooks",
    "knowledge-bases": "knowledge",
    "sessions": "history",
    "imports": "history",
    "memory": "memory",
}
# Its toolset is history, as in the existing adapter.
AT_HOME = {"get_deeptutor_memory_doc"}


def test_the_manual_names_every_reach_across_toolsets():
    routes = json.loads((ROOT / "deeptutor_mcp/doctor/routes.json").read_text())
    section = (
        (ROOT / "docs/reference/access.md")
        .read_text()
        .partition("## Tools that reach across toolsets")[2]
        .split("\n## ")[0]
    )
    rows = [line.split("|")[1:3] for line in section.splitlines() if line.startswith("| ")]
    study_record = re.search(r"The study record exchanges data with these toolsets: (.*)", section)[1]
    missing = {}
    for tool in TOOLS:
        paths = [route.partition(" /api/")[2] for route in routes.get(tool.name, ())]
        reached = {next((owner for start, owner in OWNERS.items() if path.startswith(start)), None) for path in paths}
        named = " ".join(
            sets for tools, sets in rows if f"`{tool.name}`" in tools or f"`{tool.toolset}` tools" in tools
        ).replace("the study record", study_record)
        if unnamed := reached - {None, tool.toolset, *re.findall(r"\w+", named)}:
            missing[tool.name] = unnamed
    assert missing.keys() == AT_HOME, missing
