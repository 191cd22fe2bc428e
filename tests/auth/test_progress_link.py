"""DeepTutor is down here, so a link that works gives its helpful 503."""

import pytest

from deeptutor_mcp.web.pages import language_for, words_in
from tests.support.service import path_of, status


def test_a_link_opens_the_page_and_nothing_else(serve, manage, state):
    http, key, link = serve(), manage("add", "a", "--url-key"), path_of(manage("progress-link", "a"))
    secret = link.removeprefix("/progress/")
    page = http.get(link)
    assert (page.status_code, "DeepTutor is not answering" in page.text) == (503, True)
    assert "没有响应" in http.get(link, headers={"Accept-Language": "zh-CN,en;q=0.8"}).text
    assert page.headers["content-security-policy"].startswith("default-src 'none'; style-src 'nonce-")
    assert [page.headers[name] for name in ("x-robots-tag", "cache-control", "referrer-policy")] == [
        "noindex",
        "no-store",
        "no-referrer",
    ]
    assert (status(http, secret), status(http, path=f"/mcp/{secret}")) == (401, 404)
    assert {http.get(f"/progress/{wrong}").status_code for wrong in (key, secret[:-1], "%00", "汉", "")} == {404}
    assert not any(secret[-20:] in f"{file}{file.read_bytes()}" for file in state.rglob("*") if file.is_file())


@pytest.mark.parametrize(
    "commands",
    [
        ["progress-link a"],
        ["progress-link a --revoke"],
        ["revoke a"],
        ["revoke a", "add a"],
        ["set a --expires 2020-01-01"],
    ],
)
def test_what_ends_a_link(serve, manage, commands):
    manage("add", "a")
    http, link, owners = serve(), path_of(manage("progress-link", "a")), path_of(manage("progress-link"))
    for command in commands:
        manage(*command.split())
    assert (http.get(link).status_code, http.get(owners).status_code) == (404, 503)


@pytest.mark.parametrize(
    ("header", "language"),
    [
        ("", "en"),
        ("zh-TW", "zh"),
        ("fr, zh;q=0.5", "zh"),
        ("en;q=0.4,zh-CN;q=0.9", "zh"),
        ("zh;q=0", "en"),
        ("en,zh", "en"),
    ],
)
def test_the_language(header, language):
    assert language_for(header) == language


def test_both_languages_say_everything():
    def shape(words):
        return {name: shape(each) if isinstance(each, dict) else each.count("{}") for name, each in words.items()}

    assert shape(words_in("en")) == shape(words_in("zh"))
