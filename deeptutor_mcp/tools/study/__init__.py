"""The study toolset, in the order in which a chat needs it."""

from deeptutor_mcp.catalog.tool import Toolset
from deeptutor_mcp.tools.study.cards import card_tools
from deeptutor_mcp.tools.study.checks import check_tools
from deeptutor_mcp.tools.study.goals import goal_tools
from deeptutor_mcp.tools.study.material import material_tools
from deeptutor_mcp.tools.study.mending import mending_tools
from deeptutor_mcp.tools.study.sessions import session_tools
from deeptutor_mcp.tools.study.showing import showing_tools

study_loop = Toolset("study", is_verbatim=True)
for part in (session_tools, card_tools, check_tools, goal_tools, showing_tools, material_tools, mending_tools):
    study_loop.tools += part.tools
