"""Standard output carries only what a script would capture; remarks go to standard error."""

import sys


def remark(text: str) -> None:
    print(text, file=sys.stderr, flush=True)
