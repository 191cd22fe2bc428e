import pytest

from tests.support.gateway import FakeGateway
from tests.support.service import in_thread


@pytest.fixture
def gateway():
    fake = FakeGateway()
    with in_thread(fake.app) as fake.url:
        yield fake
