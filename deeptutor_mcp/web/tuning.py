"""Process-wide settings for a service that runs for months on a small machine. Only its entry points apply them."""

import gc

YOUNG_OBJECTS = 5000


def tune_process() -> None:
    # By default the collector walks the objects of every call in flight again and again, and at times the whole SDK.
    gc.collect()
    gc.freeze()
    gc.set_threshold(YOUNG_OBJECTS)
