"""What a user would otherwise build, at its cheapest: stateless, in JSON, with no key, limit or log."""

import json
import os
import sys
from pathlib import Path

os.environ |= {"FASTMCP_CHECK_FOR_UPDATES": "off", "FASTMCP_LOG_LEVEL": "WARNING"}

import httpx2
from fastmcp import FastMCP

document, upstream, *port = sys.argv[1:]
client = httpx2.AsyncClient(base_url=upstream, trust_env=False)
server = FastMCP.from_openapi(json.loads(Path(document).read_text()), client)
if port:
    import uvicorn

    app = server.http_app(json_response=True, stateless_http=True)
    uvicorn.run(app, port=int(port[0]), log_level="warning", timeout_keep_alive=600)
else:
    server.run(show_banner=False)
