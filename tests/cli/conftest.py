import re
from contextlib import ExitStack

import pytest

from tests.support.checks import grader_of
from tests.support.client import over_http
from tests.support.deeptutor import unique


@pytest.fixture
def household(serve, owner, manage, deeptutor):
    """The owner's client, with `add(name)`, which makes a learner and gives theirs, and `run` for a command."""
    key, http = manage("rotate"), serve(**owner, **grader_of(deeptutor), DEEPTUTOR_MCP_RATE_LIMIT=0)
    with ExitStack() as stack:

        def connect(key):
            client = stack.enter_context(over_http(f"{http.base_url}/mcp", key))
            client.url, client.key = f"{http.base_url}/mcp", key
            return client

        def add(name, *flags):
            handed = dict(
                re.findall(r"(Key|Progress page|Review page): +(\S+)", manage("learner", "add", name, *flags, **owner))
            )
            client = connect(handed["Key"])
            client.name, client.page = name, handed["Progress page"]
            client.review_page = handed["Review page"]
            return client

        teacher = connect(key)
        teacher.add, teacher.http, teacher.subject = add, http, unique("Analysis")
        teacher.run = lambda *arguments, **options: manage("learner", *arguments, **owner, **options)
        yield teacher
