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


def leads_somewhere(target, anchor):
    """Whether the file exists and, if an anchor is given, has that heading."""
    if not target.exists():
        return False
    if not anchor:
        return True
    headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
    return anchor in {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_in_the_docs_leads_somewhere():
    broken = [
        (page.name, path, anchor)
        for page in (*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"))
        for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text())
        if not leads_somewhere(page.parent / path if path else page, anchor)
    ]
    assert broken == []


def test_every_page_that_a_message_names_exists():
    patterns = (".env.example", "deeptutor_mcp/**/*.py", "deeptutor_mcp/*/templates/*", "benchmarks/*.py", "scripts/*")
    sources = [source for pattern in patterns for source in ROOT.glob(pattern) if source.is_file()]
    named = {link for source in sources for link in re.findall(r"(docs/[\w/-]+\.md)#?([\w-]*)", source.read_text())}
    assert named
    assert [(page, anchor) for page, anchor in named if not leads_somewhere(ROOT / page, anchor)] == []
