import pytest

from deeptutor_mcp.catalog.cleaning import clean_message, clean_result


@pytest.mark.parametrize(
    ("stored", "sent"),
    [
        ({"storage_path": "/srv/my tutor/kb/version-1"}, {"storage_path": "version-1"}),
        ({"import": {"source_cwd": "C:\\Users\\jo\\project"}}, {"import": {"source_cwd": "project"}}),
        ({"sources": [{"source": "/mnt/docs/a.pdf"}]}, {"sources": [{"source": "a.pdf"}]}),
        ({"error": "Cannot open '/mnt/docs/a.pdf'"}, {"error": "Cannot open '[host path]/a.pdf'"}),
        ({"content": "Saved to /app/data/user/plot.png."}, {"content": "Saved to [host path]/plot.png."}),
        ({"events": [{"text": "/a/.deeptutor/x"}]}, {"events": [{"text": "[host path]/x"}]}),
        ({"name": "cut \ud83d"}, {"name": "cut \ufffd"}),
    ],
)
def test_host_paths_and_broken_unicode_are_removed(stored, sent):
    assert clean_result(stored)[0] == sent


@pytest.mark.parametrize(
    "result",
    [
        {"output": "/app/data/user/list.json", "options": {"path": "/etc/hosts"}},
        {"content": "Edit /etc/hosts, then 1/2/3.", "name": "/usr/bin"},
        {"url": "/files/attachments/a/b.png", "source_url": "https://example.org/data/user/a"},
        {"role": "user", "content": "What is in /srv/app/data/user/x?"},
        {"role": "assistant", "content": "See /srv/app/data/user/x.", "metadata": {"deeptutor_mcp": {}}},
        {"name": "/data/user/0/app"},
        {"mastery_path_id": "topic_1", "source": "import", "path": "notes/a.md"},
    ],
)
def test_the_learners_text_and_links_stay(result):
    assert clean_result(result)[0] == result


def test_messages_lose_paths_but_keep_routes():
    assert clean_message("No GET /api/books/{} in /srv/dt/a.json") == "No GET /api/books/{} in [host path]/a.json"
