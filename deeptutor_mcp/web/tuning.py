"""Process-wide settings for a service that runs for months on a small machine. Only its entry points apply them."""

import contextlib
import ctypes
import gc
import sys

YOUNG_OBJECTS = 5000
# Above asyncio's 256 KiB read buffer, which is allocated for every read.
LARGE_BLOCK_BYTES = 1024 * 1024

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def tune_process() -> None:
    # By default the collector walks the objects of every call in flight again and again, and at times the whole SDK.
    gc.collect()
    gc.freeze()
    gc.set_threshold(YOUNG_OBJECTS)
    if sys.platform == "linux":
        # Left to itself, glibc keeps blocks as large as the largest it has freed: a key's hash, or a long reply.
        with contextlib.suppress(AttributeError, OSError):
            libc = ctypes.CDLL(None)
            libc.mallopt(_M_MMAP_THRESHOLD, LARGE_BLOCK_BYTES)
            libc.mallopt(_M_TRIM_THRESHOLD, LARGE_BLOCK_BYTES)
            libc.malloc_trim(0)
