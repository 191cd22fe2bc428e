import subprocess
import sys

PROGRAM = """
import signal, time
from deeptutor_mcp.cli.serve import exit_on_sigterm

class Collected:
    def __del__(self):
        signal.raise_signal(signal.SIGTERM)

exit_on_sigterm()
Collected()
time.sleep(30)
print("still running")
"""


def test_a_sigterm_during_a_finalizer_is_not_lost():
    done = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True, check=True)
    assert (done.stdout, done.stderr) == ("", "")
