"""Sending files as a learner does."""

import html
import re

from tests.support.service import http_client, path_of, wait_for


def linked(client, url, method="GET", **options):
    """The link names the configured address, and the test's service listens elsewhere."""
    with http_client(client.url.removesuffix("/mcp")) as http:
        return http.request(method, path_of(url), timeout=300, **options)


def upload(client, content, name, link=None, **arguments):
    link = link or client.write("add_material", **arguments)["upload_url"]
    return linked(client, link, "POST", files={"file": (name, content)})


def words_of(response):
    return " ".join(html.unescape(re.sub(r"(?s)<style.*?</style>|<[^>]*>", " ", response.text)).split())


def imported(client, content, name, **arguments):
    """The page's words, once the import has ended."""
    link = client.write("add_material", **arguments)["upload_url"]
    assert upload(client, content, name, link).status_code == 200
    wait_for(lambda: "refresh" not in linked(client, link).text, 300)
    return words_of(linked(client, link))


def rows(count, start=0):
    return "".join(f"word {n},meaning {n}\n" for n in range(start, start + count)).encode()


def exported(client):
    """The subject's cards as an Anki package."""
    return linked(client, client.call("export_cards")["url"]).content
