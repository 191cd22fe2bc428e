"""The least that a bridge can do: take a request, forward one with httpx, and return the answer. No MCP, no key."""

import json
import sys

import httpx
import uvicorn

upstream, port = sys.argv[1:]
client = httpx.AsyncClient(base_url=upstream, trust_env=False)


async def app(scope, receive, send):
    body = b""
    while (message := await receive()).get("more_body"):
        body += message["body"]
    arguments = json.loads(body + message["body"])["params"]["arguments"]
    reply = await client.get(f"/api/notebooks/{arguments['notebook_id']}")
    headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(reply.content))]
    await send({"type": "http.response.start", "status": reply.status_code, "headers": headers})
    await send({"type": "http.response.body", "body": reply.content})


uvicorn.run(app, port=int(port), lifespan="off", log_level="warning", timeout_keep_alive=600)
