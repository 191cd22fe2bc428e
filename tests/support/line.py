"""The line from a service in this process to DeepTutor, which a test can cut."""

from deeptutor_mcp.errors import Code
from deeptutor_mcp.upstream.http import Connection, UnansweredError


class Line:
    """The request numbered `cut_at` arrives, but its answer is lost. With `stays_down`, no later one arrives."""

    def __init__(self, monkeypatch):
        self.methods, self.cut_at, self.stays_down = [], None, False
        exchange = Connection.exchange

        async def through(connection, method, *rest, **content):
            number = len(self.methods)
            self.methods.append(method)
            # This is decided now, since the test may mend the line while the request is under way.
            is_answer_lost = number == self.cut_at
            is_down = self.stays_down and self.cut_at is not None and number > self.cut_at
            if not is_down:
                reply = await exchange(connection, method, *rest, **content)
                if not is_answer_lost:
                    return reply
            raise UnansweredError(Code.DEEPTUTOR_TIMEOUT, "Cut.", "")

        monkeypatch.setattr(Connection, "exchange", through)
