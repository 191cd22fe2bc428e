"""Upload and download links: how many are kept, and those that an earlier release made."""

import sqlite3
import time
from contextlib import closing

import pytest

from deeptutor_mcp.files import digest_of
from deeptutor_mcp.state.links import MAX_TRANSFER_LINKS, TRANSFER_SECONDS, Links, TransferLink
from deeptutor_mcp.upgrade.state_folder import upgrade_state_folder


def test_a_client_keeps_only_its_newest_links(state):
    links = Links(state)
    secrets = [links.new_transfer_secret("upload", "ana", "scope", {}) for _ in range(MAX_TRANSFER_LINKS + 2)]
    assert [secret for secret in secrets if links.find(TransferLink, secret)] == secrets[2:]


def test_a_new_link_deletes_the_expired_links_of_every_client(state, wait):
    links = Links(state)
    expired = links.new_transfer_secret("upload", "ana", "scope", {})
    wait(TRANSFER_SECONDS)
    links.new_transfer_secret("download", "ben", "scope", {})
    assert links.find(TransferLink, expired) is None


@pytest.fixture
def earlier_link(state):
    state.mkdir()
    with closing(sqlite3.connect(state / "transfers.sqlite3")) as db, db:
        db.execute("CREATE TABLE links (digest, purpose, client, scope, made_at, details)")
        row = (digest_of("secret"), "upload", "owner", "scope", time.time(), '{"subject": "Spanish"}')
        db.execute("INSERT INTO links VALUES (?, ?, ?, ?, ?, ?)", row)


def test_a_rotation_before_the_upgrade_ends_an_earlier_releases_link(state, make_settings, earlier_link, manage):
    manage("rotate")
    assert upgrade_state_folder(make_settings()) == []
    assert Links(state).find(TransferLink, "secret") is None


def test_a_link_from_an_earlier_release_is_kept(state, make_settings, earlier_link):
    assert upgrade_state_folder(make_settings()) == []
    assert Links(state).find(TransferLink, "secret").details == {"subject": "Spanish"}
