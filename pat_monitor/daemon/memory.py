"""Keep the process small, and its collections of garbage rare and short."""

import ctypes
import gc


def release_memory() -> None:
    """Give back what loading calibrations and learning have left in glibc's heap."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)


def settle_memory() -> None:
    """Call once all is loaded."""
    gc.collect()
    gc.freeze()  # or each full collection walks all that was imported, and holds up a reading
    release_memory()
