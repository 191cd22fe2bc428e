"""The ASGI entry: `uvicorn remote_mcp:app`."""

from deeptutor_mcp.web.app import app_from_environment

app = app_from_environment()
