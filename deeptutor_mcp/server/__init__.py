"""The catalog as an MCP server, whatever the transport."""

from deeptutor_mcp.server.assembly import INSTRUCTIONS, Context, create_runner, create_server, definition_of

__all__ = ["INSTRUCTIONS", "Context", "create_runner", "create_server", "definition_of"]
