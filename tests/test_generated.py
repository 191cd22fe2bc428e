"""The tool reference, .env.example, the schema snapshots and the locks follow the code."""

import re
import subprocess
import sys
import tomllib

from packaging.requirements import Requirement

from deeptutor_mcp.errors import Code
from tests.support.service import ROOT


def test_generated_files_are_current(tmp_path):
    subprocess.run([sys.executable, ROOT / "scripts/generate", tmp_path], check=True)
    fresh = {file.relative_to(tmp_path): file.read_text() for file in tmp_path.rglob("*") if file.is_file()}
    kept = {*fresh, *(file.relative_to(ROOT) for file in (ROOT / "tests/snapshots").iterdir())}
    stale = [str(name) for name in kept if not (ROOT / name).exists() or (ROOT / name).read_text() != fresh.get(name)]
    assert stale == [], "Run scripts/generate and review the difference."


def test_every_error_code_is_documented():
    manual = (ROOT / "docs/reference/calling-tools.md").read_text()
    assert [code for code in Code if f"`{code}`" not in manual] == []


def test_the_locks_cover_the_project_with_hashes_and_no_urls():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    wanted = [Requirement(line) for line in project["dependencies"] + project["optional-dependencies"]["http"]]
    for name in ("requirements.lock", "requirements-dev.lock"):
        lock = (ROOT / name).read_text()
        hashed = dict(re.findall(r"^([\w.-]+)==(\S+).*\\\n +--hash=sha256:", lock, re.MULTILINE))
        assert all(hashed[requirement.name] in requirement.specifier for requirement in wanted)
        assert "://" not in lock


def test_every_link_in_the_docs_leads_somewhere():
    def anchors_in(page):
        headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}

    for page in (*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")):
        for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), (page.name, path)
            assert not anchor or anchor in anchors_in(target), (page.name, path, anchor)


def test_every_page_that_a_message_names_exists():
    sources = (ROOT / ".env.example", *ROOT.glob("deeptutor_mcp/**/*.py"))
    named = {page for source in sources for page in re.findall(r"docs/[\w/-]+\.md", source.read_text())}
    assert named
    assert [page for page in named if not (ROOT / page).exists()] == []
