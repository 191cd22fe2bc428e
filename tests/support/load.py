"""Bounded load on the service, and what must hold after any fault."""

import json
import socket
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from tests.support.service import bearer, call_of, http_client, wait_for

PROTOCOLS = ("2025-11-25", "2026-07-28")
MAX_CALLS_EACH = 2000


def outcome_of(response):
    """`ok` or the error's code, and the result or the message."""
    body = response.json()
    if response.status_code == 200:
        result = body["result"]
        if not result["isError"]:
            return "ok", result["structuredContent"].get("result", result["structuredContent"])
        body = json.loads(result["content"][0]["text"])
    return body["error"]["code"], body["error"]["message"]


def call(http, tool, /, **arguments):
    return outcome_of(http.post("/mcp", json=call_of(tool, **arguments)))


def record_for(notebook_id, title):
    return {
        "notebook_id": notebook_id,
        "title": title,
        "user_query": "Q",
        "output": "O",
        "summary": "S",
        "confirm": True,
    }


def raw_request(key, message, protocol=PROTOCOLS[0]):
    headers = {"Host": "127.0.0.1", "Accept": "application/json, text/event-stream", "Content-Type": "application/json"}
    headers |= bearer(key) | {"MCP-Protocol-Version": protocol}
    if protocol == PROTOCOLS[-1]:
        params = message.get("params", {})
        headers |= {"Mcp-Method": message["method"]} | ({"Mcp-Name": params["name"]} if "name" in params else {})
        envelope = {"protocolVersion": protocol, "clientCapabilities": {}, "clientInfo": {"name": "b", "version": "1"}}
        meta = {f"io.modelcontextprotocol/{name}": value for name, value in envelope.items()}
        message = message | {"params": params | {"_meta": meta}}
    body, head = json.dumps(message), "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    return f"POST /mcp HTTP/1.1\r\n{head}Content-Length: {len(body)}\r\n\r\n{body}".encode()


def socket_to(url):
    return socket.create_connection(("127.0.0.1", int(str(url).rpartition(":")[2])), timeout=60)


class Load:
    def __init__(self, notebook_id):
        self.notebook_id = notebook_id
        # By title, each write's outcome.
        self.writes = {}
        self.reads = []

    def wait_for(self, count, outcome="ok"):
        """Until that many more writes have ended so."""

        def seen():
            return [code for code, _ in list(self.writes.values())].count(outcome)

        wanted = seen() + count
        wait_for(lambda: seen() >= wanted, 180)

    @property
    def errors(self):
        return {each for each in (*self.writes.values(), *self.reads) if each[0] != "ok"}

    def check_against(self, api):
        stored = Counter(record["title"] for record in api.records(self.notebook_id))
        allowed = {"ok": {1}, "WRITE_OUTCOME_UNKNOWN": {0, 1}}
        assert {
            title: each for title, each in self.writes.items() if stored[title] not in allowed.get(each[0], {0})
        } == {}
        assert stored.keys() <= self.writes.keys()


@contextmanager
def under_load(url, key, notebook_id, clients=6):
    """Each client adds records and reads, by turns."""
    load, stop = Load(notebook_id), threading.Event()

    def work(client):
        with http_client(url, headers=bearer(key)) as http:
            for number in range(MAX_CALLS_EACH):
                title = f"{client}-{number}"
                load.writes[title] = call(http, "add_notebook_record", **record_for(notebook_id, title))
                code, result = call(http, "list_courses")
                load.reads.append((code, result if code != "ok" else ""))
                if stop.wait(0.01 if code == "ok" else 0.1):
                    return

    with ThreadPoolExecutor(clients) as pool:
        workers = [pool.submit(work, client) for client in range(clients)]
        try:
            yield load
        finally:
            stop.set()
        for worker in workers:
            worker.result()
