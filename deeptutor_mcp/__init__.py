"""An MCP service for a learner's own DeepTutor."""

from deeptutor_mcp.released import serve_old_places

__version__ = "0.2.0"

serve_old_places()
