"""Reads and writes Anki's formats with Anki's own package, which is under the AGPL. Only the worker imports this."""

import sys
from types import SimpleNamespace

# Anki's HTTP client is never used here, and loading it would take half of a worker's start.
sys.modules["anki.httpclient"] = SimpleNamespace(HttpClient=None)  # type: ignore[assignment]
