"""Serves the catalog over stdio, as the owner."""

import argparse
import asyncio
import contextlib
import sys

from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

from deeptutor_mcp import __version__
from deeptutor_mcp.auth.directory import Directory
from deeptutor_mcp.embedded.home import with_configured_deeptutor
from deeptutor_mcp.errors import SetupError
from deeptutor_mcp.processes import configure_logging
from deeptutor_mcp.server import create_runner, create_server
from deeptutor_mcp.settings import load_settings
from deeptutor_mcp.state.locks import serving_from


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="deeptutor-mcp",
        description="Serve DeepTutor's tools over stdio. Settings come from the environment and from the file that "
        "DEEPTUTOR_MCP_ENV_FILE names.",
    )
    parser.add_argument("--version", action="version", version=__version__)
    parser.parse_args()
    configure_logging()
    try:
        # Coding clients start this inside other people's repositories, whose .env must not steer it.
        settings = with_configured_deeptutor(load_settings(use_working_directory=False))
        directory = Directory(settings)
        server = create_server(create_runner(settings), lambda _: directory.owner_as_caller())
        with serving_from(settings.state_dir), contextlib.suppress(KeyboardInterrupt):
            asyncio.run(_serve(server))
    except SetupError as error:
        sys.exit(str(error))


async def _serve(server: Server[None]) -> None:
    async with stdio_server() as (incoming, outgoing):
        await server.run(incoming, outgoing, server.create_initialization_options())


if __name__ == "__main__":
    main()
