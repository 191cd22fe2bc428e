"""A server on loopback between the service and DeepTutor, where a test decides what becomes of each request."""

import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.service import FAKE_DEEPTUTOR, http_client


class Exchange(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle_one_request(self):
        self.close_connection = True
        with suppress(OSError):
            self.raw_requestline = self.rfile.readline()
            if self.raw_requestline and self.parse_request():
                self.body = self.rfile.read(int(self.headers.get("content-length", 0)))
                self.server.behave(self)

    def forward(self, **changed_headers):
        """DeepTutor's real answer, not yet sent on."""
        headers = {name.lower(): value for name, value in self.headers.items()} | changed_headers
        # An explicit header keeps the client from adding the cookie of an earlier sign-in.
        return self.server.deeptutor.request(
            self.command, self.path, headers=headers | {"cookie": ""}, content=self.body
        )

    def pass_on(self, answer=None):
        answer = answer or self.forward()
        cookies = "".join(f"set-cookie: {each}\r\n" for each in answer.headers.get_list("set-cookie"))
        self.answer(answer.content, answer.status_code, f"{cookies}content-length: {len(answer.content)}\r\n")

    def answer(self, body, status=200, headers=None):
        headers = f"content-length: {len(body)}\r\n" if headers is None else headers
        self.wfile.write(f"HTTP/1.1 {status} -\r\n{headers}\r\n".encode() + body)

    def hang_up(self):
        self.close_connection = True

    def wait_until_abandoned(self):
        self.rfile.read(1)
        self.hang_up()


def down(exchange):
    """A behaviour for a relay: DeepTutor is away."""
    exchange.answer(b"", 503)


class Relay(ThreadingHTTPServer):
    request_queue_size = 128
    behave = staticmethod(Exchange.pass_on)


@contextmanager
def relay_to(url=FAKE_DEEPTUTOR):
    """Set `behave` to a function of an Exchange."""
    with (
        Relay(("127.0.0.1", 0), Exchange) as relay,
        http_client(url, headers={"connection": "close"}) as relay.deeptutor,
    ):
        relay.url = f"http://127.0.0.1:{relay.server_port}"
        threading.Thread(target=relay.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield relay
        finally:
            relay.shutdown()
