"""Runs the owner's command line, and notes its SQLite transactions and the source files whose functions run.

On SIGUSR1 it prints `traced` and what it has noted as JSON, and begins anew.
"""

import json
import signal
import sqlite3
import sys
import threading
from collections import Counter
from pathlib import Path
from types import FrameType
from typing import Any

PACKAGE = f"{Path(__file__).parents[1] / 'deeptutor_mcp'}/"

transactions: Counter[str] = Counter()
files: set[str] = set()
plain_connect = sqlite3.connect


def counting_connect(database: Any, *arguments: Any, **options: Any) -> sqlite3.Connection:
    connection = plain_connect(database, *arguments, **options)
    name = Path(str(database).partition("?")[0]).name

    def note_statement(statement: str) -> None:
        # Outside a transaction, a statement either begins one or is one. A PRAGMA is taken for a setting.
        if not connection.in_transaction and not statement.lstrip().upper().startswith("PRAGMA"):
            transactions[name] += 1

    connection.set_trace_callback(note_statement)
    return connection


def note_file(frame: FrameType, event: str, _: object) -> None:
    if event == "call":
        files.add(frame.f_code.co_filename)


def report(*_: object) -> None:
    ours = sorted(file.removeprefix(PACKAGE) for file in files.copy() if file.startswith(PACKAGE))
    print("traced", json.dumps({"transactions": transactions, "files": ours}), flush=True)
    transactions.clear()
    files.clear()


if __name__ == "__main__":
    sqlite3.connect = counting_connect
    from deeptutor_mcp.cli.main import main

    signal.signal(signal.SIGUSR1, report)
    threading.setprofile(note_file)
    sys.setprofile(note_file)
    main()
