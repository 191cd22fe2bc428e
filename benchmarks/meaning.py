"""How often a question finds its note, by words alone and with the local model, and what that model costs."""

import os
import subprocess
import tempfile
import time
import tomllib
from collections import Counter
from pathlib import Path

import psutil

from benchmarks.rig import megabytes
from tests.support.client import SyncClient, over_http
from tests.support.deeptutor import installed_deeptutor
from tests.support.service import MANAGE, environment, run, serving, wait_for

NOTES = tomllib.loads(Path(__file__).with_name("meaning.toml").read_text())
KINDS = ("same_words", "reworded", "other_language")
TOP = 5
# About fifty passages, so that the helper's peak is that of full-length ones.
LONG_TEXT = "\n\n".join(
    f"Invoice {number} lists {number * 7} crates that left dock {number % 9} before noon." for number in range(1500)
)


def found_in_the_top(chat: SyncClient) -> Counter[str]:
    found = Counter[str]()
    for title, note in NOTES.items():
        for kind in KINDS:
            results = chat.bare("search", query=note[kind])["results"][:TOP]
            found[kind] += any(each["title"].partition(",")[0] == title for each in results)
    return found


def wait_until_indexed(chat: SyncClient, documents: int) -> None:
    def is_done() -> bool:
        time.sleep(1)
        return chat.call("start_session")["documents_by_search_state"] == {"ready": documents}

    wait_for(is_done, 1200)


def main() -> None:
    """LOCAL_MODEL names another model than the default, as `model --local --embedding` takes it."""
    other_model = ["--embedding", os.environ["LOCAL_MODEL"]] if "LOCAL_MODEL" in os.environ else []
    program = installed_deeptutor().parents[1]
    with tempfile.TemporaryDirectory() as folder:
        (state := Path(folder, "state")).mkdir(mode=0o700)
        (state / "deeptutor").mkdir(mode=0o700)
        (state / "deeptutor" / program.name).symlink_to(program)
        key = run([*MANAGE, "rotate"], state).stdout.strip()
        with (
            serving(state, "--embedded", DEEPTUTOR_MCP_RATE_LIMIT=1_000_000) as service,
            over_http(f"{service.url}/mcp", key) as chat,
        ):
            for title, note in NOTES.items():
                chat.write("add_material", subject="Notes", title=title, text=note["text"])
            by_words = found_in_the_top(chat)
            subprocess.run([*MANAGE, "model", "--local", *other_model], cwd=folder, env=environment(state), check=True)
            wait_until_indexed(chat, len(NOTES))
            with_model = found_in_the_top(chat)
            began = time.monotonic()
            chat.write("add_material", subject="Notes", title="Invoices", text=LONG_TEXT)
            wait_until_indexed(chat, len(NOTES) + 1)
            seconds = time.monotonic() - began
            children = psutil.Process(service.popen.pid).children(recursive=True)
            (helper,) = (each for each in children if "local_model" in " ".join(each.cmdline()))
            helper_peak = megabytes(helper.pid, peak=True)
            all_peaks = sum(megabytes(pid, peak=True) for pid in (service.popen.pid, *(each.pid for each in children)))
    print(f"{f'in the top {TOP}, of {len(NOTES)}':<24}{'words':>8}{'model':>8}")
    for kind in KINDS:
        print(f"{kind:<24}{by_words[kind]:>8}{with_model[kind]:>8}")
    print(f"indexing {len(LONG_TEXT):,} characters  {seconds:.0f} s")
    print(f"the helper's peak  {helper_peak:.0f} MB; the peaks of all processes together  {all_peaks:.0f} MB")


if __name__ == "__main__":
    main()
