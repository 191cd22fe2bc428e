"""Ends a command that runs until it is stopped, so that its children end too."""

import os
import signal
import sys
import threading

AGAIN_SECONDS = 0.1


def exit_on_sigterm() -> None:
    report = sys.unraisablehook

    def signal_again(lost: "sys.UnraisableHookArgs") -> None:
        """Python drops an exception that a signal raises within a finalizer, as during a garbage collection."""
        if lost.exc_type is SystemExit:
            threading.Timer(AGAIN_SECONDS, os.kill, (os.getpid(), signal.SIGTERM)).start()
        else:
            report(lost)

    sys.unraisablehook = signal_again
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
