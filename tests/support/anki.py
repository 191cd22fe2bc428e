"""Anki's own package as a peer, in an environment of its own."""

import hashlib
import json
import subprocess
import sys
from pathlib import Path

import platformdirs
from filelock import FileLock

LOCK = Path(__file__).with_name("anki.lock")
_START = """
import json, os, sys, tempfile
from anki.collection import Collection, ExportAnkiPackageOptions, ImportAnkiPackageRequest
sent = json.load(sys.stdin)
col = Collection(os.path.join(sent["folder"], "collection.anki2"))
"""


def in_anki(program, folder, **sent):
    """Runs a program with a new collection `col` and `sent`. Returns the JSON that it prints."""
    folder.mkdir(exist_ok=True)
    data = json.dumps(sent | {"folder": folder}, default=str)
    ran = subprocess.run([_python(), "-I", "-c", _START + program], input=data, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    return json.loads(ran.stdout.splitlines()[-1])


def _python():
    digest = hashlib.sha256(LOCK.read_bytes() + sys.version.encode()).hexdigest()[:12]
    folder = platformdirs.user_cache_path("deeptutor-mcp-tests", ensure_exists=True) / f"anki-{digest}"
    with FileLock(f"{folder}.lock"):
        if not (folder / "installed").exists():
            subprocess.run([sys.executable, "-m", "venv", "--clear", folder], check=True)
            subprocess.run([folder / "bin/pip", "install", "-q", "--require-hashes", "-r", LOCK], check=True)
            (folder / "installed").touch()
    return folder / "bin/python"
